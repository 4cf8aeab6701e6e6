/* Where the interfaces of Open MPI 4.1 and 5.0 differ. */
#ifndef WEIR_OMPI_VERSIONS_H
#define WEIR_OMPI_VERSIONS_H

#include "host/adapters/ompi/open_mpi.h"

enum { CONTEXT_BITS = 30 }; /* of a communicator; a team's number has two more */

#if OMPI_MAJOR_VERSION < 5

#include <opal/mca/pmix/pmix.h>

#define PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#define COLL_VERSION MCA_COLL_BASE_VERSION_2_0_0
#define PML_FLAGS 0
#define MODEX_SCOPE OPAL_PMIX_GLOBAL
#define MODEX_BOOL OPAL_BOOL

enum { LAST_CONTEXT = (1 << CONTEXT_BITS) - 1 };

typedef char *info_text;

static inline bool is_from_group(const ompi_communicator_t *communicator)
{
    (void)communicator;
    return false;
}

static inline uint32_t context_of(const ompi_communicator_t *communicator)
{
    return communicator->c_contextid;
}

static inline opal_vpid_t ranks_in_job(void)
{
    return (opal_vpid_t)ompi_proc_world_size();
}

static inline void modex_exchange(void)
{
    opal_pmix.commit();
    opal_pmix.fence(NULL, true);
}

static inline bool is_built_for_gpus(void)
{
    return OPAL_CUDA_SUPPORT;
}

static inline bool tolerates_faults(void)
{
    return false;
}

#else

#include <ompi/instance/instance.h>
#include <opal/mca/pmix/pmix-internal.h>

#define PML_VERSION MCA_PML_BASE_VERSION_2_1_0
#define COLL_VERSION MCA_COLL_BASE_VERSION_2_4_0
#define PML_FLAGS MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID
#define MODEX_SCOPE PMIX_GLOBAL
#define MODEX_BOOL PMIX_BOOL

/* The contexts above it belong to communicators that are made from a group. */
enum { LAST_CONTEXT = (1 << (CONTEXT_BITS - 1)) - 1 };

typedef const char *info_text;

/* Such a communicator has no parent on which its members could agree on a free context. */
static inline bool is_from_group(const ompi_communicator_t *communicator)
{
    return communicator->c_contextid.cid_base != 0;
}

/*
 * It has a serial number from the launcher instead. In some releases, an intercommunicator shares
 * that with the communicator of its leaders.
 */
static inline uint32_t context_of(const ompi_communicator_t *communicator)
{
    if (__builtin_expect(!is_from_group(communicator), true))
        return communicator->c_index;
    const ompi_comm_extended_cid_t id = communicator->c_contextid;
    return (LAST_CONTEXT + 1) | ((id.cid_base << 1 | (id.cid_sub.u64 != 0)) & LAST_CONTEXT);
}

static inline opal_vpid_t ranks_in_job(void)
{
    return opal_process_info.num_procs;
}

static inline void modex_exchange(void)
{
    const bool collects = true;
    pmix_info_t info;
    PMIX_INFO_LOAD(&info, PMIX_COLLECT_DATA, &collects, PMIX_BOOL);
    PMIx_Commit();
    PMIx_Fence(NULL, 0, &info, 1);
    PMIX_INFO_DESTRUCT(&info);
}

static inline bool is_built_for_gpus(void)
{
    return OPAL_CUDA_SUPPORT || OPAL_ROCM_SUPPORT;
}

/* mpirun --with-ft ulfm */
static inline bool tolerates_faults(void)
{
#if OPAL_ENABLE_FT_MPI
    return ompi_ftmpi_enabled;
#else
    return false;
#endif
}

#endif

#endif
