/* A side that Weir cannot reach in the program's memory, and gets a copy of. */
#ifndef WEIR_MPI_COLLECTIVE_STAGE_H
#define WEIR_MPI_COLLECTIVE_STAGE_H

#include "host/adapters/collective/side.h"
#include "host/base/copy.h"

struct pairs {
    size_t count, extent, value; /* the last two in bytes */
};

/* Touches no padding. */
static inline void pairs_copy(struct pairs pairs, char *to, const char *from)
{
    const size_t index = round_up(pairs.value, sizeof(int));
    for (size_t i = 0; i < pairs.count; i++, to += pairs.extent, from += pairs.extent) {
        copy_bytes(to, from, pairs.value);
        copy_bytes(to + index, from + index, sizeof(int));
    }
}

struct stage;

/* Those of one collective. Most have none. */
struct stages {
    struct stage *input, *output;
};

/* Describes the copy in `blocks`, and holds the side's types. NULL if memory has run out. */
struct stage *stage_open(const struct side *side, const struct datatypes *datatypes,
                         struct weir_blocks *blocks);

/* These three accept NULL. */
void stage_fill(const struct stage *stage);
void stage_drain(const struct stage *stage);
void stage_close(struct stage *stage);

static inline void stages_fill(struct stages stages)
{
    if (UNLIKELY(stages.input || stages.output)) {
        stage_fill(stages.input);
        stage_fill(stages.output);
    }
}

static inline void stages_drain(struct stages stages)
{
    if (UNLIKELY(stages.input || stages.output)) {
        stage_drain(stages.input);
        stage_drain(stages.output);
    }
}

static inline void stages_close(struct stages stages)
{
    if (UNLIKELY(stages.input || stages.output)) {
        stage_close(stages.input);
        stage_close(stages.output);
    }
}

#endif
