#include "host/transport/rdma/libmlx5.h"

#include <dlfcn.h>
#include <errno.h>

/* libibverbs never unloads a provider, so the function outlives the handle. */
void *mlx5_find(const char *name)
{
    void *library = dlopen("libmlx5.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return NULL;
    void *function = dlsym(library, name);
    dlclose(library);
    return function;
}

bool mlx5_drives(struct ibv_device *device)
{
    __typeof__(mlx5dv_is_supported) *is_supported = mlx5_find("mlx5dv_is_supported");
    return is_supported && is_supported(device);
}

int mlx5_lay_open(struct mlx5dv_obj *object, uint64_t type)
{
    __typeof__(mlx5dv_init_obj) *init_obj = mlx5_find("mlx5dv_init_obj");
    return init_obj ? init_obj(object, type) : EOPNOTSUPP;
}
