/*
 * A window's first fence is the library's too, and leaves an epoch open there. A call that goes to
 * the library raises a flag in the next native fence, and then all ranks call the library's fence
 * after it. That one ends in a barrier, so no access of either kind is still in flight.
 *
 * A native fence alone can end while a put is on its way to another rank. Weir holds back its own
 * later accesses until that put has landed; settle() does the same for the library's.
 */
#include "host/adapters/pmpi/epoch.h"

#include <inttypes.h>
#include <stdio.h>

#include "host/adapters/common/log.h"
#include "host/base/base.h"

/* settle() may wait a millisecond for a busy rank. This many library fences cost less. */
enum { MIXED_FENCES = 256 };

/* A quick fence hardly pays for the library's progress, and a slow one gives it plenty. */
enum { QUICK_POLLS = 128, POLLS_PER_TURN = 4, QUICK_POLLS_PER_TURN = 4096 };

static inline void enter(struct window *window)
{
    if (window->threaded)
        pthread_mutex_lock(&window->lock);
}

static inline int leave(struct window *window, int code)
{
    if (window->threaded)
        pthread_mutex_unlock(&window->lock);
    return code;
}

__attribute__((cold)) static int raise_error(const struct window *window, int code,
                                             const char *cause)
{
    plugin_log(WEIR_LOG_ERROR, "in a window: %s", cause);
    library.Win_call_errhandler(window->handle, code);
    return code;
}

static int raise_native_error(const struct window *window)
{
    return raise_error(window, library.abi.error_other, weir_last_error());
}

static inline bool has_rank(const struct window *window, int rank)
{
    return rank >= 0 && rank < window->ranks;
}

/* A native get ends only after its target has completed the last fence. */
static int settle(struct window *window, int rank)
{
    struct target *target = &window->targets[rank];
    if (window->all_settled == window->fences || target->settled == window->fences || !target->size)
        return FORWARD;
    char unused;
    if (weir_get(window->native, (uint32_t)rank, 0, &unused, sizeof unused) < 0 ||
        weir_flush(window->native, (uint32_t)rank) < 0)
        return raise_native_error(window);
    target->settled = window->fences;
    return FORWARD;
}

static int before_access(struct window *window, int rank)
{
    window->forwarded = true;
    if (!has_rank(window, rank))
        return FORWARD;
    if (window->epoch == EPOCH_NONE && !(window->allocated && library.abi.lax_when_allocated))
        return raise_error(window, library.abi.error_sync,
                           "an access follows MPI_MODE_NOSUCCEED; start an epoch first");
    return settle(window, rank);
}

int epoch_before_access(struct window *window, int rank)
{
    enter(window);
    return leave(window, before_access(window, rank));
}

__attribute__((cold)) static int out_of_range(const struct window *window,
                                              const struct transfer_call *call, size_t element)
{
    char cause[200];
    const struct target *target = &window->targets[call->rank];
    snprintf(cause, sizeof cause,
             "%" PRId64 " x %zu bytes at displacement %" PRIdPTR " x %" PRIu64
             " lie outside rank %d's %" PRIu64 " bytes; check the count and the displacement",
             call->count, element, call->displacement, target->unit, call->rank, target->size);
    return raise_error(window, library.abi.error_range, cause);
}

/* What is not plain and well formed goes to the library, which has the right error for it. */
static inline int transfer(struct window *window, const struct transfer_call *call)
{
    const mpi_handle type = handle_of(call->type);
    const bool alike = handle_of(call->origin_type) == type && call->origin_count == call->count;
    const size_t element = alike && window->epoch == EPOCH_NATIVE ? library_plain_size(type) : 0;
    if (UNLIKELY(!element || call->count < 0 || call->displacement < 0))
        return before_access(window, call->rank);
    if (call->rank == library.abi.proc_null || (!call->count && has_rank(window, call->rank)))
        return ABI_SUCCESS;
    if (UNLIKELY(!has_rank(window, call->rank) || !call->origin))
        return before_access(window, call->rank);

    const struct target *target = &window->targets[call->rank];
    uint64_t offset, length;
    if (UNLIKELY(__builtin_mul_overflow(call->displacement, target->unit, &offset) ||
                 __builtin_mul_overflow(call->count, element, &length) || offset > target->size ||
                 length > target->size - offset))
        return out_of_range(window, call, element);
    const uint32_t rank = (uint32_t)call->rank;
    if (UNLIKELY((call->is_get ? weir_get(window->native, rank, offset, call->origin, length)
                               : weir_put(window->native, rank, offset, call->origin, length)) < 0))
        return raise_native_error(window);
    window->accessed = true;
    window->last_target = call->rank;
    return ABI_SUCCESS;
}

int epoch_transfer(struct window *window, const struct transfer_call *call)
{
    enter(window);
    return leave(window, transfer(window, call));
}

/*
 * The program has left a fence's epoch unfinished, which some libraries refuse and some forgive.
 * An empty put lets the library know of the accesses, so that it judges as it always does.
 */
static int hand_over(struct window *window)
{
    const mpi_handle byte = library.abi.byte.number;
    window->accessed = false;
    if (weir_flush(window->native, WEIR_ALL_RANKS) < 0)
        return raise_native_error(window);
    const int code = library.Put(window, 0, byte, window->last_target, 0, 0, byte, window->handle);
    return code == ABI_SUCCESS ? FORWARD : code;
}

int epoch_before_synchronisation(struct window *window)
{
    enter(window);
    window->epoch = EPOCH_LIBRARY;
    window->forwarded = true;
    return leave(window, window->accessed ? hand_over(window) : FORWARD);
}

/*
 * MPI's assertions stay here: WEIR_NOPRECEDE could not carry the flag that a lock has raised, and
 * after WEIR_NOSUCCEED a lock's accesses could not settle.
 */
static inline int native_fence(struct window *window)
{
    struct pump pump = {0};
    int result = weir_fence_begin(window->native, window->forwarded ? WEIR_RAISE : 0);
    for (unsigned polls = 1; !result; polls++) {
        if (++window->polls % (polls < QUICK_POLLS ? QUICK_POLLS_PER_TURN : POLLS_PER_TURN) == 0)
            pump_turn(&pump);
        result = weir_fence_test(window->native);
    }
    pump_stop(&pump);
    return result;
}

/* The other assertions speak of the time between the program's fences, not the library's. */
static int library_fence(struct window *window, bool last)
{
    window->epoch = last ? EPOCH_LIBRARY : EPOCH_NATIVE;
    window->library_open = !last;
    window->all_settled = window->fences;
    return library.Win_fence(last ? library.abi.mode_nosucceed : 0, window->handle);
}

static inline int fence(struct window *window, int modes)
{
    const int result = native_fence(window);
    window->accessed = window->forwarded = false;
    if (UNLIKELY(result < 0))
        return raise_native_error(window);
    window->fences++;
    if (result == WEIR_FENCE_RAISED)
        window->mixed_fences = MIXED_FENCES;
    else if (window->mixed_fences)
        window->mixed_fences--;
    const bool last = modes & library.abi.mode_nosucceed;
    if (window->mixed_fences || !window->library_open)
        return library_fence(window, last);
    /* An epoch with no access in it hinders nothing, so the library's stays open for the next. */
    window->epoch = last ? EPOCH_NONE : EPOCH_NATIVE;
    return ABI_SUCCESS;
}

int epoch_fence(struct window *window, int modes)
{
    if (UNLIKELY(modes & ~library.abi.fence_modes)) {
        const int refusal = library.Win_fence(modes, window->handle);
        if (refusal != ABI_SUCCESS)
            return refusal;
    }
    enter(window);
    return leave(window, fence(window, modes));
}
