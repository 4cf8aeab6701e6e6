#include "host/adapters/layer/contexts.h"

#include "host/adapters/common/log.h"
#include "host/base/base.h"

static int64_t next, step;
static int32_t spares[64];
static size_t spare_count;

void contexts_start(int world_rank, int world_size)
{
    next = (int64_t)CONTEXTS_IN_BLOCK * (1 + world_rank);
    step = (int64_t)CONTEXTS_IN_BLOCK * world_size;
}

int32_t context_propose(void)
{
    if (spare_count)
        return spares[--spare_count];
    if (next > CONTEXTS_SPENT - CONTEXTS_IN_BLOCK)
        return CONTEXTS_SPENT;
    next += step;
    return (int32_t)(next - step);
}

static bool is_context(int32_t number)
{
    return number != CONTEXT_REFUSED && number != CONTEXTS_SPENT;
}

bool context_settle(int32_t proposal, int32_t least)
{
    if (proposal != least && is_context(proposal) && spare_count < COUNT_OF(spares))
        spares[spare_count++] = proposal;
    if (!is_context(least))
        plugin_log(WEIR_LOG_WARNING, "a new communicator is left to the MPI library: %s",
                   least == CONTEXT_REFUSED ? "a rank is out of memory"
                                            : "its ranks have used all of their contexts");
    return is_context(least);
}
