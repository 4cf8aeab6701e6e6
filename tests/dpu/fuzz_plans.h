/* The fuzzer's moves with schedules. Player i has the identity i + 1, and is rank i of all teams.
 */
#ifndef WEIR_TESTS_DPU_FUZZ_PLANS_H
#define WEIR_TESTS_DPU_FUZZ_PLANS_H

#include "host/wire/schedules.h"

enum { FUZZ_RANKS = 3, FUZZ_DAEMON = 9 /* the service's own identity */ };

struct fuzz_stage {
    uint8_t (*take)(void);
    /* Does nothing for a player that is not there. */
    void (*say)(unsigned player, union wire_header header, const void *payload, size_t length);
    void (*open_route)(unsigned player, unsigned other);
};

void fuzz_plans_move(const struct fuzz_stage *stage, unsigned player);

/* Whether the operation stays within the buffer that the moves have given its key to, if any. */
bool fuzz_plans_allow(const struct transport_operation *operation);

#endif
