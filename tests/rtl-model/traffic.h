/* Seeded operations on one list, and the C table's answer to each. */
#ifndef WEIR_TESTS_RTL_TRAFFIC_H
#define WEIR_TESTS_RTL_TRAFFIC_H

#include "engine/table.h"

enum step_kind { STEP_INSERT, STEP_TAKE, STEP_PEEK, STEP_CANCEL, STEP_EVICT, STEP_KINDS };

struct step {
    enum step_kind kind;
    struct match_entry request;
    bool found;
    struct match_entry answer; /* zeros unless found */
};

struct traffic;

struct traffic *traffic_open(bool posted, uint32_t capacity, uint64_t seed);

/* Drifts between an empty and a full list, and never inserts into a full one. */
struct step traffic_next(struct traffic *traffic);

/* Whether the list has been full, and every kind of search has both hit and missed. */
bool traffic_was_thorough(const struct traffic *traffic);

void traffic_close(struct traffic *traffic);

/* Does what `step` asks of `list`, and returns the step with that list's answer. */
struct step step_apply(struct match_list list, struct step step);

bool steps_agree(const struct step *a, const struct step *b);

#endif
