/* Telling the ranks whose daemons have asked that this one runs a call on the host. */
#ifndef WEIR_COLLECTIVE_INQUIRY_H
#define WEIR_COLLECTIVE_INQUIRY_H

#include "host/collective/state.h"

/* Before a team's first plan. Teams that reuse a number have the same tags, and are counted. */
bool inquiry_enrol(struct weir_team *team);

/* From the daemon. The answer waits until the call has been started. */
void inquiry_take(struct collectives *collectives, const union wire_header *header,
                  uint64_t identity);

/* At each start. Returns whether anyone has asked for this run. */
bool inquiry_end(const struct weir_plan *plan);
/* To every rank that the plan deals with. */
void inquiry_answer_all(const struct weir_plan *plan);

/* The run with the header's tag and serial number, or NULL. */
struct weir_plan *inquiry_find_run(const struct collectives *collectives,
                                   const union wire_header *header);

void inquiries_destroy(struct collectives *collectives);

#endif
