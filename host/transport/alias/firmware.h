/* The firmware's commands for alias keys, sent through DEVX. Each waits for the firmware. */
#ifndef WEIR_TRANSPORT_ALIAS_FIRMWARE_H
#define WEIR_TRANSPORT_ALIAS_FIRMWARE_H

#include "host/transport/alias/alias.h"
#include "host/transport/rdma/libmlx5.h"

/* One protection domain, on a function whose firmware says that it has alias keys. */
struct firmware {
    struct ibv_pd *protection;
    uint32_t protection_number;
    uint16_t function;
    bool wraps_pages; /* it has refused to export an indirect key, as a BlueField-2 does */
    bool has_exported;
    __typeof__(mlx5dv_devx_general_cmd) *command;
    __typeof__(mlx5dv_devx_obj_create) *create;
    __typeof__(mlx5dv_devx_obj_destroy) *destroy;
    __typeof__(mlx5dv_devx_umem_reg_ex) *pin;
    __typeof__(mlx5dv_devx_umem_dereg) *unpin;
};

struct firmware_key {
    struct mlx5dv_devx_obj *object;
    struct mlx5dv_devx_umem *pages; /* pinned a second time, if the firmware wraps pages */
    uint32_t key;
};

/* WEIR_ENOTFOUND, with the cause and the remedy. */
int firmware_open(struct firmware *firmware, struct ibv_pd *protection);

/* WEIR_ENOTFOUND if the firmware refuses and has never agreed; else WEIR_ELIMIT. */
int firmware_export(struct firmware *firmware, const struct transport_region *region, bool writable,
                    struct firmware_key *made, struct alias_grant *grant);
int firmware_import(const struct firmware *firmware, const struct alias_grant *grant,
                    struct firmware_key *made);
/* False if the firmware keeps it. */
bool firmware_destroy(const struct firmware *firmware, struct firmware_key *key);

#endif
