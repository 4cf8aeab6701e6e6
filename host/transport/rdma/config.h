/* What the settings ask of an RDMA transport. */
#ifndef WEIR_TRANSPORT_RDMA_CONFIG_H
#define WEIR_TRANSPORT_RDMA_CONFIG_H

#include "host/settings/settings.h"
#include "host/transport/rdma/rdma.h"

/* The result points into `settings`. */
static inline struct rdma_config rdma_config_from(const struct settings *settings)
{
    struct rdma_config config = {
        .device = settings->device,
        .port = (int)settings->device_port,
        .gid_index = (int)settings->gid_index,
        .interface = settings->interface,
        .pkey = (int)settings->pkey,
        .service_level = (int)settings->service_level,
        .traffic_class = (int)settings->traffic_class,
        .retry_timeout = (int)settings->retry_timeout,
        .slots = (int)settings->tuple_slots,
    };
    if (settings->transport == CHOOSE_VERBS)
        config.kind = RDMA_VERBS;
    else if (settings->transport == CHOOSE_MLX5)
        config.kind = RDMA_MLX5;
    return config;
}

#endif
