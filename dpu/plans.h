/* A host's commands about collectives, which are checked here before they have any effect. */
#ifndef WEIR_DPU_PLANS_H
#define WEIR_DPU_PLANS_H

#include "dpu/service.h"
#include "host/wire/schedules.h"

static inline bool plans_take_type(uint8_t type)
{
    return type >= PLAN_DEFINE && type <= PLAN_ABORT;
}

/* NULL, or what is wrong with the command. */
const char *plans_execute(struct client *client, const union wire_header *header,
                          const void *payload, size_t length);

/* For a client that has attached, once its runs are over. */
void plans_close(struct client *client);

#endif
