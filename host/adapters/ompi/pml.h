/*
 * Weir as Open MPI's point-to-point layer (PML): a thin adapter, with no matching of its own.
 * Calls return MPI's error codes.
 */
#ifndef WEIR_OMPI_PML_H
#define WEIR_OMPI_PML_H

#include <weir.h>

#include "host/adapters/common/leniency.h"
#include "host/adapters/ompi/versions.h"
#include "host/base/base.h"

/* Weir's other components. They share the PML's endpoint. */
enum component { COMPONENT_COLL = 0x01, COMPONENT_OSC = 0x02 };

struct pml {
    weir_endpoint *endpoint;
    bool threaded;                         /* MPI_THREAD_MULTIPLE */
    bool closing;                          /* the last session has ended */
    uint8_t components;                    /* a bit for each that is open */
    const mca_base_component_t *component; /* names the address that each rank publishes */
};

extern struct pml pml;

/* Reached without a call. The few bytes come from what the C library reserves for plug-ins. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

static inline void *this_thread(void)
{
    return __builtin_thread_pointer();
}

/*
 * Weir's tag is the communicator's context above MPI's tag, and its data is the sender's rank.
 * MPI_ANY_TAG keeps the sign bit, since Open MPI's collectives use negative tags.
 */
static inline uint64_t tag_of(const ompi_communicator_t *communicator, int tag)
{
    return (uint64_t)context_of(communicator) << 32 | (uint32_t)tag;
}

static inline uint64_t ignore_of(int tag)
{
    return tag == MPI_ANY_TAG ? INT32_MAX : 0;
}

static inline uint64_t wanted_tag_of(const ompi_communicator_t *communicator, int tag)
{
    return tag_of(communicator, tag == MPI_ANY_TAG ? 0 : tag);
}

/* A session may outlive MPI_Finalize, or do without it. */
static inline bool is_finalizing(void)
{
    return pml.closing || (ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_STARTED &&
                           ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_COMPLETED);
}

/* Whether Open MPI is freeing the handles that the program has forgotten. */
static inline bool is_cleaning_up(void)
{
    return OMPI_MAJOR_VERSION < 5
               ? ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT
               : pml.closing;
}

/* Weir's user flags. */
#define TO_WAITER (UINT32_C(1) << 16)  /* the context is a waiter, not a request */
#define UNWANTED (UINT32_C(1) << 17)   /* the receive discards its message, and has no context */
#define TO_HANDLER (UINT32_C(1) << 24) /* the context is a handler */

/* How another component on the PML's endpoint gets a completion. */
struct handler {
    void (*complete)(struct handler *handler, const struct weir_completion *completion);
};

/* communicator.c. These return one of Open MPI's own codes. */
int pml_add_communicator(ompi_communicator_t *communicator);
int pml_remove_communicator(ompi_communicator_t *communicator);

/* errors.c. They print the cause, for which an MPI error code has no room. */
__attribute__((cold)) int error_of_call(int status);
__attribute__((cold)) int error_of_completion(const struct weir_completion *completion);
__attribute__((cold)) int error_out_of_memory(const char *what);
/* MPI lets no program cancel a collective, or an access to a window. */
int error_of_cancel(ompi_request_t *request, int complete);

/* send.c */
int pml_send(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
             mca_pml_base_send_mode_t mode, ompi_communicator_t *communicator);
int pml_start_send(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                   mca_pml_base_send_mode_t mode, ompi_communicator_t *communicator,
                   ompi_request_t **result);
int pml_prepare_send(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                     mca_pml_base_send_mode_t mode, ompi_communicator_t *communicator,
                     ompi_request_t **result);

/* receive.c */
int pml_receive(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                ompi_communicator_t *communicator, ompi_status_public_t *status);
int pml_start_receive(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                      ompi_communicator_t *communicator, ompi_request_t **result);
int pml_prepare_receive(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                        ompi_communicator_t *communicator, ompi_request_t **result);
int pml_receive_claimed(void *buffer, size_t count, ompi_datatype_t *type, ompi_message_t **message,
                        ompi_status_public_t *status);
int pml_start_receive_claimed(void *buffer, size_t count, ompi_datatype_t *type,
                              ompi_message_t **message, ompi_request_t **result);

/* probe.c */
int pml_try_probe(int rank, int tag, ompi_communicator_t *communicator, int *matched,
                  ompi_status_public_t *status);
int pml_probe(int rank, int tag, ompi_communicator_t *communicator, ompi_status_public_t *status);
int pml_try_claim(int rank, int tag, ompi_communicator_t *communicator, int *matched,
                  ompi_message_t **message, ompi_status_public_t *status);
int pml_claim(int rank, int tag, ompi_communicator_t *communicator, ompi_message_t **message,
              ompi_status_public_t *status);

#endif
