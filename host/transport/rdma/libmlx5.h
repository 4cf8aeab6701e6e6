/*
 * libmlx5, as libibverbs has loaded it for a card. It is not linked, because it works only with the
 * libibverbs of its own release, and an MPI library may bring another than the system's.
 */
#ifndef WEIR_TRANSPORT_RDMA_LIBMLX5_H
#define WEIR_TRANSPORT_RDMA_LIBMLX5_H

#include <infiniband/mlx5dv.h>

/* One of its functions, or NULL. */
void *mlx5_find(const char *name);

bool mlx5_drives(struct ibv_device *device);

/* mlx5dv_init_obj(): finds the memory of a queue. Returns an errno. */
int mlx5_lay_open(struct mlx5dv_obj *object, uint64_t type);

#endif
