#include "host/adapters/common/gpu.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>

#include "host/adapters/common/log.h"
#include "host/adapters/common/settings.h"
#include "host/base/base.h"
#include "host/settings/parse.h"

struct sign {
    const char *name;
    unsigned kinds;
};

static const struct sign DEVICES[] = {
    {"/dev/nvidiactl", GPU_CUDA},
    {"/proc/driver/nvidia/gpus/*", GPU_CUDA}, /* the first user of CUDA may have to make /dev's */
    {"/dev/nvmap", GPU_CUDA},                 /* Tegra */
    {"/dev/kfd", GPU_ROCM},
    {"/sys/bus/pci/drivers/i915/*:*", GPU_LEVEL_ZERO},
    {"/sys/bus/pci/drivers/xe/*:*", GPU_LEVEL_ZERO},
    {"/dev/dxg", GPU_ANY}, /* WSL */
};

static const struct sign QUERIES[] = {
    {"MPIX_Query_cuda_support", GPU_CUDA},
    {"MPIX_Query_rocm_support", GPU_ROCM},
    {"MPIX_Query_hip_support", GPU_ROCM},
    {"MPIX_Query_ze_support", GPU_LEVEL_ZERO},
};

/*
 * MPIX_GPU_query_support() numbers the kinds so. It aborts on one that it does not know, and the
 * releases that know ROCm also have MPIX_Query_hip_support().
 */
static const unsigned NUMBERED[] = {GPU_CUDA, GPU_LEVEL_ZERO};

static const struct sign VARIABLES[] = {
    {"MPICH_GPU_SUPPORT_ENABLED", GPU_ANY},
    {"MPICH_RDMA_ENABLED_CUDA", GPU_CUDA},
    {"MV2_USE_CUDA", GPU_CUDA},
    {"MV2_USE_ROCM", GPU_ROCM},
    {"MVP_ENABLE_GPU", GPU_ANY},
    {"I_MPI_OFFLOAD", GPU_CUDA | GPU_LEVEL_ZERO},
};

/* A search that fails counts as a find. */
static bool may_exist(const char *pattern)
{
    glob_t found = {0};
    const int status = glob(pattern, GLOB_NOSORT, NULL, &found);
    globfree(&found);
    return status != GLOB_NOMATCH;
}

unsigned gpu_kinds_present(unsigned kinds)
{
    unsigned present = 0;
    for (size_t i = 0; i < COUNT_OF(DEVICES); i++)
        if ((kinds & DEVICES[i].kinds) && may_exist(DEVICES[i].name))
            present |= DEVICES[i].kinds;
    return present & kinds;
}

static void *look_up(const char *name, void *(*find)(const char *name))
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    if (!symbol && find)
        symbol = find(name);
    dlerror(); /* the application must not find our failed look-ups there */
    return symbol;
}

unsigned gpu_kinds_of_library(unsigned kinds, void *(*find)(const char *name))
{
    if (!kinds)
        return 0;
    const bool *cuda = look_up("opal_cuda_support", find);
    unsigned accepted = cuda && *cuda ? GPU_CUDA : 0;
    for (size_t i = 0; i < COUNT_OF(QUERIES); i++) {
        int (*query)(void) = kinds & QUERIES[i].kinds ? look_up(QUERIES[i].name, find) : NULL;
        if (query && query())
            accepted |= QUERIES[i].kinds;
    }
    int (*query)(int number, int *supported) = look_up("MPIX_GPU_query_support", find);
    for (size_t i = 0; query && i < COUNT_OF(NUMBERED); i++) {
        int supported = false;
        if ((kinds & NUMBERED[i]) && query((int)i, &supported) == 0 && supported)
            accepted |= NUMBERED[i];
    }
    return accepted & kinds;
}

unsigned gpu_kinds_of_environment(void)
{
    unsigned accepted = 0;
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++) {
        const char *value = getenv(VARIABLES[i].name);
        if (value && *value && parse_choice(value, "0|no|off|false|disable") < 0)
            accepted |= VARIABLES[i].kinds;
    }
    return accepted;
}

void gpu_say_declined(void)
{
    plugin_log(WEIR_LOG_WARNING,
               "this job is left to the MPI library, since its buffers may be in GPU memory: %s. "
               "If they are all in host memory, pass --buffers host",
               plugin_settings().buffers == BUFFERS_DEVICE
                   ? "the setting `buffers` says so"
                   : "the library is GPU-aware, and a rank has a GPU");
}
