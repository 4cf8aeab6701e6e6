/* The calls that access a window. */
#include "host/core/one_sided.h"

ASIDE static int await_transfer(weir_window *window, struct transfer *transfer)
{
    int status = WEIR_EAGAIN;
    AWAIT(status, window, "an access", member_rank(transfer->member), transfer_step(transfer));
    return status;
}

static inline int carry_out(weir_window *window, const struct weir_transfer *call)
{
    struct transfer transfer;
    int status = transfer_begin(window, call, &transfer);
    if (UNLIKELY(status))
        return status;
    if (UNLIKELY((status = transfer_step(&transfer)) == WEIR_EAGAIN))
        status = await_transfer(window, &transfer);
    transfer_end(&transfer, status);
    return status;
}

FLAT int weir_window_access(weir_window *window, const struct weir_transfer *transfer)
{
    int status = check_struct(transfer, sizeof *transfer, "weir_transfer");
    if (UNLIKELY(status || (status = enter_team_window(window))))
        return status;
    return leave_window(window, carry_out(window, transfer));
}

static int counted(weir_window *window, int status)
{
    window_transfer(window)->counters.window_accesses += !status;
    return status;
}

FLAT int weir_put(weir_window *window, uint32_t rank, uint64_t offset, const void *buffer,
                  size_t length)
{
    const int status = enter_window(window);
    if (UNLIKELY(status))
        return status;
    if (!window->flavor)
        return leave_window(window,
                            counted(window, window_put(window, rank, offset, buffer, length)));
    const struct weir_transfer call = {
        .kind = WEIR_WRITE, .rank = rank, .offset = offset, .length = length, .origin = buffer};
    return leave_window(window, carry_out(window, &call));
}

FLAT int weir_get(weir_window *window, uint32_t rank, uint64_t offset, void *buffer, size_t length)
{
    const int status = enter_window(window);
    if (UNLIKELY(status))
        return status;
    if (!window->flavor)
        return leave_window(window,
                            counted(window, window_get(window, rank, offset, buffer, length)));
    const struct weir_transfer call = {
        .kind = WEIR_READ, .rank = rank, .offset = offset, .length = length, .result = buffer};
    return leave_window(window, carry_out(window, &call));
}

int weir_accumulate(weir_window *window, uint32_t rank, uint64_t offset,
                    const struct weir_atomic_request *atomic)
{
    if (!window || !window->flavor) {
        const int status = enter_window(window);
        return status
                   ? status
                   : leave_window(window,
                                  counted(window, window_accumulate(window, rank, offset, atomic)));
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
