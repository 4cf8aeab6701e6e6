/* The calls that access a window. */
#include "host/core/one_sided.h"

static inline int leave_after_access(weir_window *window, int status)
{
    window_transfer(window)->counters.window_accesses += !status;
    return leave_window(window, status);
}

FLAT ASIDE static int carry_out(weir_window *window, const struct weir_transfer *call)
{
    struct transfer transfer;
    int status = transfer_begin(window, call, &transfer);
    if (UNLIKELY(status))
        return status;
    status = transfer_step(&transfer);
    AWAIT(status, window, "an access", call->rank, transfer_step(&transfer));
    transfer_end(&transfer, status);
    return status;
}

FLAT int weir_window_access(weir_window *window, const struct weir_transfer *transfer)
{
    int status = check_struct(transfer, sizeof *transfer, "weir_transfer");
    if (UNLIKELY(status || (status = enter_team_window(window))))
        return status;
    status = transfer_word_now(window, transfer);
    return leave_after_access(window, status == WEIR_EAGAIN ? carry_out(window, transfer) : status);
}

ASIDE static int copy_otherwise(weir_window *window, enum weir_access kind, uint32_t rank,
                                uint64_t offset, void *buffer, size_t length)
{
    const struct weir_transfer call = {.kind = kind,
                                       .rank = rank,
                                       .offset = offset,
                                       .length = length,
                                       .origin = buffer,
                                       .result = buffer};
    return carry_out(window, &call);
}

FLAT int weir_put(weir_window *window, uint32_t rank, uint64_t offset, const void *buffer,
                  size_t length)
{
    int status = enter_window(window);
    if (UNLIKELY(status))
        return status;
    if (UNLIKELY(!window->flavor))
        status = window_put(window, rank, offset, buffer, length);
    else if (UNLIKELY((status = transfer_put_now(window, rank, offset, buffer, length)) ==
                      WEIR_EAGAIN))
        status = copy_otherwise(window, WEIR_WRITE, rank, offset, (void *)buffer, length);
    return leave_after_access(window, status);
}

FLAT int weir_get(weir_window *window, uint32_t rank, uint64_t offset, void *buffer, size_t length)
{
    int status = enter_window(window);
    if (UNLIKELY(status))
        return status;
    if (UNLIKELY(!window->flavor))
        status = window_get(window, rank, offset, buffer, length);
    else if (UNLIKELY((status = transfer_get_now(window, rank, offset, buffer, length)) ==
                      WEIR_EAGAIN))
        status = copy_otherwise(window, WEIR_READ, rank, offset, buffer, length);
    return leave_after_access(window, status);
}

int weir_accumulate(weir_window *window, uint32_t rank, uint64_t offset,
                    const struct weir_atomic_request *atomic)
{
    if (!window || !window->flavor) {
        const int status = enter_window(window);
        return status ? status
                      : leave_after_access(window, window_accumulate(window, rank, offset, atomic));
    }
    struct weir_transfer call = {
        .size = sizeof call, .kind = WEIR_ATOMIC, .rank = rank, .offset = offset};
    const int status = atomic_check(atomic, &call.length);
    if (status)
        return status;
    call.operation = (uint8_t)atomic->operation;
    call.type = (uint8_t)atomic->type;
    call.origin = atomic->operand;
    call.compare = atomic->compare;
    call.result = atomic->result;
    return weir_window_access(window, &call);
}
