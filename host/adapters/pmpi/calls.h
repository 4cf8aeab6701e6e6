/*
 * The calls that the layer intercepts, declared without any library's mpi.h. A handle is a pointer
 * in Open MPI and an int in MPICH. On 64-bit Linux either travels in one register or stack slot, so
 * one declaration passes on the calls of any library.
 */
#ifndef WEIR_MPI_CALLS_H
#define WEIR_MPI_CALLS_H

#include <stdbool.h>
#include <stdint.h>

typedef uintptr_t mpi_handle; /* as an argument, its upper half is undefined in MPICH */
typedef intptr_t mpi_aint;
typedef int64_t mpi_count;

/* clang-format off */
#define ORIGIN(count_type) void *origin, count_type origin_count, mpi_handle origin_type
#define RESULT(count_type) void *result, count_type result_count, mpi_handle result_type
#define TARGET(count_type) int rank, mpi_aint displacement, count_type count, mpi_handle type
#define ORIGIN_NAMES origin, origin_count, origin_type
#define RESULT_NAMES result, result_count, result_type
#define TARGET_NAMES rank, displacement, count, type

/* Each list calls X(name, (parameters), (arguments)). Names that end in _c take large counts. */
#define MAPPED_IN_WIDTH(X, suffix, count_type, unit_type) \
    X(Win_create##suffix, \
      (void *base, mpi_aint size, unit_type unit, mpi_handle info, mpi_handle comm, void *win), \
      (base, size, unit, info, comm, win)) \
    X(Win_allocate##suffix, \
      (mpi_aint size, unit_type unit, mpi_handle info, mpi_handle comm, void **base, void *win), \
      (size, unit, info, comm, base, win)) \
    X(Put##suffix, (ORIGIN(count_type), TARGET(count_type), mpi_handle win), \
      (ORIGIN_NAMES, TARGET_NAMES, win)) \
    X(Get##suffix, (ORIGIN(count_type), TARGET(count_type), mpi_handle win), \
      (ORIGIN_NAMES, TARGET_NAMES, win))

#define MAPPED_CALLS(X) \
    MAPPED_IN_WIDTH(X, , int, int) \
    MAPPED_IN_WIDTH(X, _c, mpi_count, mpi_aint) \
    X(Win_fence, (int modes, mpi_handle win), (modes, win)) \
    X(Win_free, (void *win), (win))

#define ACCESSES_IN_WIDTH(X, suffix, count_type) \
    X(Accumulate##suffix, \
      (ORIGIN(count_type), TARGET(count_type), mpi_handle op, mpi_handle win), \
      (ORIGIN_NAMES, TARGET_NAMES, op, win)) \
    X(Get_accumulate##suffix, \
      (ORIGIN(count_type), RESULT(count_type), TARGET(count_type), mpi_handle op, mpi_handle win), \
      (ORIGIN_NAMES, RESULT_NAMES, TARGET_NAMES, op, win)) \
    X(Rput##suffix, (ORIGIN(count_type), TARGET(count_type), mpi_handle win, void *request), \
      (ORIGIN_NAMES, TARGET_NAMES, win, request)) \
    X(Rget##suffix, (ORIGIN(count_type), TARGET(count_type), mpi_handle win, void *request), \
      (ORIGIN_NAMES, TARGET_NAMES, win, request)) \
    X(Raccumulate##suffix, \
      (ORIGIN(count_type), TARGET(count_type), mpi_handle op, mpi_handle win, void *request), \
      (ORIGIN_NAMES, TARGET_NAMES, op, win, request)) \
    X(Rget_accumulate##suffix, \
      (ORIGIN(count_type), RESULT(count_type), TARGET(count_type), mpi_handle op, mpi_handle win, \
       void *request), \
      (ORIGIN_NAMES, RESULT_NAMES, TARGET_NAMES, op, win, request))

/* Accesses that the library makes. Each has a `rank` and a `win`. */
#define FORWARDED_ACCESSES(X) \
    ACCESSES_IN_WIDTH(X, , int) \
    ACCESSES_IN_WIDTH(X, _c, mpi_count) \
    X(Fetch_and_op, \
      (void *origin, void *result, mpi_handle type, int rank, mpi_aint displacement, \
       mpi_handle op, mpi_handle win), \
      (origin, result, type, rank, displacement, op, win)) \
    X(Compare_and_swap, \
      (void *origin, void *compare, void *result, mpi_handle type, int rank, \
       mpi_aint displacement, mpi_handle win), \
      (origin, compare, result, type, rank, displacement, win))

/* The other ways to synchronise, which are the library's. Each has a `win`. */
#define FORWARDED_SYNCHRONISATIONS(X) \
    X(Win_lock, (int kind, int rank, int modes, mpi_handle win), (kind, rank, modes, win)) \
    X(Win_lock_all, (int modes, mpi_handle win), (modes, win)) \
    X(Win_unlock, (int rank, mpi_handle win), (rank, win)) \
    X(Win_unlock_all, (mpi_handle win), (win)) \
    X(Win_flush, (int rank, mpi_handle win), (rank, win)) \
    X(Win_flush_all, (mpi_handle win), (win)) \
    X(Win_flush_local, (int rank, mpi_handle win), (rank, win)) \
    X(Win_flush_local_all, (mpi_handle win), (win)) \
    X(Win_post, (mpi_handle group, int modes, mpi_handle win), (group, modes, win)) \
    X(Win_start, (mpi_handle group, int modes, mpi_handle win), (group, modes, win))

#define INTERCEPTED_CALLS(X) MAPPED_CALLS(X) FORWARDED_ACCESSES(X) FORWARDED_SYNCHRONISATIONS(X)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define CALL_FIELD(name, parameters, arguments) int(*name) parameters;

struct calls {
    INTERCEPTED_CALLS(CALL_FIELD)
};

/* What the shim hands to the back end. Both come from one build, so this may change freely. */
struct introduction {
    void *(*find)(const char *name); /* a symbol of the MPI library */
    bool bypassed;                   /* a tool may take some calls past the layer */
    struct calls calls;              /* in: the library's; out: the layer's */
};

/* The back end's one symbol. False, with `calls` unchanged, if it does not know the library. */
#define BACK_END_START "weir_mpi_start"
__attribute__((visibility("default"))) bool weir_mpi_start(struct introduction *introduction);

#endif
