/* Puts, gets, accumulates and atomics. */
#include <stdlib.h>

#include "host/adapters/common/log.h"
#include "host/adapters/layer/data.h"
#include "host/adapters/layer/progress.h"
#include "host/adapters/layer/window.h"

struct operand {
    const void *buffer;
    MPI_Count count;
    MPI_Datatype type;
};

/* As the program gives it. */
struct access {
    enum weir_access kind;
    MPI_Op op;
    bool has_origin, has_result, has_request;
    struct operand origin, result, target;
    const void *compare;
    int rank;
    MPI_Aint displacement;
    MPI_Request *request;
};

/* Checked. A side that is not there is all zero. */
struct sides {
    struct data origin, result;
    struct type *target; /* NULL if it is contiguous from the displacement on */
    size_t target_length;
};

static inline int bind_operand(struct data *data, struct operand given)
{
    const int code = data_bind(data, given.buffer, given.count, given.type);
    if (LIKELY(code != FORWARD))
        return code;
    return given.count < 0 ? MPI_ERR_COUNT : type_known(given.type) ? MPI_ERR_BUFFER : MPI_ERR_TYPE;
}

/* Any type can be fetched and replaced, as integers of its size or else as bytes. */
static uint8_t type_to_copy(size_t size)
{
    return size % 8 == 0   ? WEIR_UINT64
           : size % 4 == 0 ? WEIR_UINT32
           : size % 2      ? WEIR_UINT8
                           : WEIR_UINT16;
}

static inline int bind_operation(struct weir_transfer *transfer, const struct access *given,
                                 const struct type *type)
{
    const uint8_t operation = given->compare ? WEIR_SWAP_IF_EQUAL : operation_of(given->op);
    transfer->operation = operation;
    transfer->type = type->element.type;
    if (UNLIKELY(!operation))
        return MPI_ERR_OP;
    if (LIKELY(transfer->type))
        return MPI_SUCCESS;
    transfer->type = type_to_copy(type->element_size);
    if (operation == WEIR_FETCH || operation == WEIR_REPLACE)
        return MPI_SUCCESS;
    plugin_log(WEIR_LOG_ERROR,
               "in a window: Weir cannot compute with this datatype; if it is made of "
               "one predefined type, run this program with --pmpi off");
    return MPI_ERR_TYPE;
}

/* What moves is what the source has, and the destination must have room for it. */
static inline int bind(struct weir_transfer *transfer, struct sides *sides,
                       const struct access *given)
{
    struct type *type = NULL;
    size_t length = 0;
    int code = given->has_origin ? bind_operand(&sides->origin, given->origin) : MPI_SUCCESS;
    if (UNLIKELY(code ||
                 (given->has_result && (code = bind_operand(&sides->result, given->result)))))
        return code;
    if (UNLIKELY(given->target.count <= 0))
        return given->target.count ? MPI_ERR_COUNT : MPI_SUCCESS;
    if (UNLIKELY(code = type_find(given->target.type, &type)))
        return code == FORWARD ? MPI_ERR_TYPE : code;
    if (UNLIKELY(__builtin_mul_overflow(given->target.count, type->size, &length)))
        return MPI_ERR_COUNT;
    sides->target_length = length;
    transfer->length = given->has_origin ? sides->origin.length : length;
    if (UNLIKELY(transfer->length > length ||
                 (given->has_result && transfer->length > sides->result.length)))
        return MPI_ERR_TYPE;
    if (UNLIKELY((uint64_t)given->target.count > type->contiguous_count || type->start))
        sides->target = type;
    return given->kind == WEIR_ATOMIC && length ? bind_operation(transfer, given, type)
                                                : MPI_SUCCESS;
}

ASIDE static int access_without_epoch(const struct window *window, struct weir_transfer transfer)
{
    int status = weir_lock(window->weir, transfer.rank, WEIR_NOCHECK);
    if (status)
        return status;
    status = weir_window_access(window->weir, &transfer);
    const int ending = weir_unlock(window->weir, transfer.rank);
    return status ? status : ending;
}

/* Starts inside the gate, and leaves it. `request` may be NULL. Returns one of Weir's codes. */
static inline int issue(const struct window *window, struct weir_transfer *transfer,
                        struct request *request)
{
    transfer->flags = request ? WEIR_REQUEST : 0;
    transfer->context = request;
    layer_leave();
    const int status = weir_window_access(window->weir, transfer);
    return window_forgives(window, status) ? access_without_epoch(window, *transfer) : status;
}

/* An access that is made piece by piece, from and to the layer's memory. */
struct pieces {
    const struct window *window;
    struct weir_transfer transfer;
    size_t left;
    int code;
};

static void access_piece(struct pieces *pieces, weir_layout *layout, size_t length)
{
    struct weir_transfer *transfer = &pieces->transfer;
    struct request request = request_on_stack();
    transfer->target_layout = layout;
    transfer->length = smaller(length, pieces->left);
    struct weir_transfer piece = *transfer;
    const int status = issue(pieces->window, &piece, &request);
    layer_enter();
    if (!status)
        progress_until(&request);
    pieces->code = status ? error_of_call(status) : request.code;
    pieces->left -= transfer->length;
    if (transfer->origin)
        transfer->origin = (const char *)transfer->origin + transfer->length;
    if (transfer->result)
        transfer->result = (char *)transfer->result + transfer->length;
}

/* Makes one piece of the first items that are no loops, and returns their number. */
static size_t access_row(struct pieces *pieces, const struct weir_layout_item *items, size_t count,
                         int64_t base)
{
    struct weir_layout_item row[256];
    size_t used = 0, length = 0;
    for (; used < smaller(count, COUNT_OF(row)) && !items[used].items; used++) {
        row[used] = items[used];
        row[used].displacement += base;
        length += row[used].count * row[used].length;
    }
    weir_layout *layout;
    const int status = weir_layout_create(row, used, 0, &layout);
    if (status) {
        pieces->code = error_of_call(status);
        return used;
    }
    access_piece(pieces, layout, length);
    weir_layout_free(layout);
    return used;
}

static void access_items(struct pieces *pieces, const struct weir_layout_item *items, size_t count,
                         int64_t base)
{
    for (size_t i = 0; i < count && pieces->left && !pieces->code;) {
        const struct weir_layout_item *item = &items[i];
        for (uint64_t turn = 0; item->items && turn < item->count && pieces->left; turn++)
            access_items(pieces, item + 1, item->items,
                         base + item->displacement + (int64_t)turn * item->stride);
        i += item->items ? 1 + (size_t)item->items : access_row(pieces, item, count - i, base);
    }
}

/* Whether all blocks lie from zero to `limit`. A loop's first and last turns are its extremes. */
static bool lie_within(const struct weir_layout_item *items, size_t count, __int128 low,
                       __int128 high, size_t limit)
{
    for (size_t i = 0; i < count; i += 1 + (size_t)items[i].items) {
        const __int128 last = (__int128)(items[i].count - 1) * items[i].stride;
        const __int128 from = low + items[i].displacement + (last < 0 ? last : 0);
        const __int128 to = high + items[i].displacement + (last > 0 ? last : 0);
        if (items[i].items ? !lie_within(&items[i + 1], items[i].items, from, to, limit)
                           : from < 0 || to + items[i].length > limit)
            return false;
    }
    return true;
}

/* No piece may start if a later one would be refused. Only a dynamic window's target can tell. */
static int check_range(const struct window *window, const struct weir_transfer *transfer,
                       const struct type *target)
{
    struct weir_window_part part = {.size = sizeof part};
    if (!target || target->layout || window->flavor == MPI_WIN_FLAVOR_DYNAMIC ||
        weir_window_query(window->weir, transfer->rank, &part))
        return MPI_SUCCESS;
    const __int128 start = (__int128)transfer->offset * part.unit;
    const __int128 last = (__int128)((transfer->length - 1) / target->size) * target->extent;
    if (lie_within(target->outline.items, target->outline.count, start + (last < 0 ? last : 0),
                   start + (last > 0 ? last : 0), part.length))
        return MPI_SUCCESS;
    plugin_log(
        WEIR_LOG_ERROR,
        "in a window: %zu bytes, by their datatype, do not lie within the %zu bytes of rank %u",
        transfer->length, part.length, transfer->rank);
    return MPI_ERR_RMA_RANGE;
}

/* For types that are past the limits of a layout. It has completed here when it returns. */
ASIDE static int access_in_pieces(const struct window *window, struct weir_transfer transfer,
                                  struct sides sides)
{
    const size_t length = sides.origin.length = transfer.length;
    const bool sends = sides.origin.start || sides.origin.type;
    const bool fetches = sides.result.start || sides.result.type;
    char *out = sends ? malloc(length) : NULL, *in = fetches ? malloc(length) : NULL;
    struct pieces pieces = {window, transfer, length, check_range(window, &transfer, sides.target)};
    pieces.transfer.origin = out;
    pieces.transfer.result = in;
    pieces.transfer.origin_layout = pieces.transfer.result_layout = NULL;
    if ((sends && !out) || (fetches && !in))
        pieces.code = error_out_of_memory("a copy of an access");
    else if (sends)
        data_pack(&sides.origin, out);
    const struct type *target = sides.target;
    if (!pieces.code && (!target || target->layout))
        access_piece(&pieces, transfer.target_layout, length);
    for (int64_t base = 0; target && pieces.left && !pieces.code; base += target->extent)
        access_items(&pieces, target->outline.items, target->outline.count, base);
    if (in && !pieces.code)
        data_unpack(&sides.result, in, length);
    free(out);
    free(in);
    return pieces.code;
}

static inline bool describe(const struct type *type, weir_layout **layout)
{
    *layout = type ? type->layout : NULL;
    return !type || type->layout;
}

/* The result takes all of the target, even where the origin is shorter. */
ASIDE static int fetch_whole(const struct window *window, struct weir_transfer transfer,
                             struct sides sides)
{
    transfer.operation = WEIR_FETCH;
    transfer.length = sides.target_length;
    sides.origin = (struct data){0};
    describe(sides.target, &transfer.target_layout);
    return access_in_pieces(window, transfer, sides);
}

static inline int leave_window(const struct window *window, int code)
{
    layer_leave();
    return UNLIKELY(code) ? window_raise(window, code) : MPI_SUCCESS;
}

static inline int access(MPI_Win handle, struct access given)
{
    layer_enter();
    const struct window *window = window_known(handle);
    if (UNLIKELY(!window))
        return comm_leave(NULL, FORWARD);
    if (given.has_request && !given.request)
        return leave_window(window, MPI_ERR_ARG);
    if (given.has_request)
        *given.request = handle_at_index(SENT_AT_ONCE);
    if (UNLIKELY((uint32_t)given.rank >= window->comm->size))
        return leave_window(window, given.rank == MPI_PROC_NULL ? MPI_SUCCESS : MPI_ERR_RANK);
    if (UNLIKELY(given.displacement < 0 && window->flavor != MPI_WIN_FLAVOR_DYNAMIC))
        return leave_window(window, MPI_ERR_DISP);
    struct sides sides = {0};
    struct weir_transfer transfer = {.size = sizeof transfer,
                                     .kind = given.kind,
                                     .rank = (uint32_t)given.rank,
                                     .offset = (uint64_t)given.displacement,
                                     .compare = given.compare};
    int code = bind(&transfer, &sides, &given);
    if (UNLIKELY(!code && given.has_result && transfer.length < sides.target_length &&
                 sides.target_length <= sides.result.length))
        code = fetch_whole(window, transfer, sides);
    if (UNLIKELY(code || !transfer.length))
        return leave_window(window, code);
    transfer.origin = sides.origin.start;
    transfer.result = sides.result.start;
    if (UNLIKELY(!(describe(sides.origin.type, &transfer.origin_layout) &
                   describe(sides.result.type, &transfer.result_layout) &
                   describe(sides.target, &transfer.target_layout))))
        return leave_window(window, access_in_pieces(window, transfer, sides));
    if (!given.has_request)
        return window_result(window, issue(window, &transfer, NULL));
    struct request *request = request_new(window->comm, false);
    if (UNLIKELY(!request))
        return leave_window(window, MPI_ERR_NO_MEM);
    const int status = issue(window, &transfer, request);
    layer_enter();
    request_issue(request, status ? MPI_ERR_OTHER : MPI_SUCCESS, given.request);
    layer_leave();
    return window_result(window, status);
}

/* For all but the shortest calls, which each have a copy of access(). */
ASIDE FLAT static int access_aside(MPI_Win handle, struct access given)
{
    return access(handle, given);
}

ASIDE static int copy_aside(MPI_Win handle, enum weir_access kind, struct operand local,
                            struct operand target, int rank, MPI_Aint displacement)
{
    return access_aside(handle,
                        (struct access){kind, 0, kind == WEIR_WRITE, kind == WEIR_READ, false,
                                        local, local, target, NULL, rank, displacement, NULL});
}

/* Most puts and gets have the same count of one gapless type on both sides. */
static inline int copy(MPI_Win handle, struct access given)
{
    const struct operand local = given.kind == WEIR_WRITE ? given.origin : given.result;
    const uint32_t rank = (uint32_t)given.rank;
    const uint64_t offset = (uint64_t)given.displacement;
    struct data data;
    layer_enter();
    const struct window *window = window_known(handle);
    struct type *type = type_known(local.type);
    const bool is_plain = window && type && local.type == given.target.type && local.count > 0 &&
                          local.count == given.target.count && !type->start &&
                          rank < window->comm->size && given.displacement >= 0 &&
                          !data_of(&data, local.buffer, local.count, type) && !data.type;
    layer_leave();
    if (LIKELY(is_plain)) {
        const int status = given.kind == WEIR_WRITE
                               ? weir_put(window->weir, rank, offset, data.start, data.length)
                               : weir_get(window->weir, rank, offset, data.start, data.length);
        if (LIKELY(!window_forgives(window, status)))
            return window_result(window, status);
    }
    return copy_aside(handle, given.kind, local, given.target, given.rank, given.displacement);
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators and lists */
#define BARE(...) __VA_ARGS__
#define SIDE(x, C) void *x, C x##_count, MPI_Datatype x##_type
#define NAMES(x) x, x##_count, x##_type
#define TARGET(C) int rank, MPI_Aint displacement, C count, MPI_Datatype type
#define TARGET_NAMES rank, displacement, count, type
#define AT .rank = rank, .displacement = displacement
#define ORIGIN .has_origin = true, .origin = {NAMES(local)}

#define FORMS(call, plain, with_request, width, parameters, arguments, fields) \
    SERVE(plain##width, (BARE parameters, MPI_Win win), (BARE arguments, win), \
          call(win, (struct access){BARE fields, AT, .target = {NULL, count, type}})) \
    SERVE(with_request##width, (BARE parameters, MPI_Win win, MPI_Request *request), \
          (BARE arguments, win, request), \
          access_aside(win, (struct access){BARE fields, AT, .target = {NULL, count, type}, \
                                            .has_request = true, .request = request}))

#define IN_WIDTH(call, width, C) \
    FORMS(copy, Put, Rput, width, (SIDE(local, C), TARGET(C)), (NAMES(local), TARGET_NAMES), \
          (WEIR_WRITE, ORIGIN)) \
    FORMS(copy, Get, Rget, width, (SIDE(local, C), TARGET(C)), (NAMES(local), TARGET_NAMES), \
          (WEIR_READ, .has_result = true, .result = {NAMES(local)})) \
    FORMS(call, Accumulate, Raccumulate, width, (SIDE(local, C), TARGET(C), MPI_Op op), \
          (NAMES(local), TARGET_NAMES, op), (WEIR_ATOMIC, op, ORIGIN)) \
    FORMS(access_aside, Get_accumulate, Rget_accumulate, width, \
          (SIDE(local, C), SIDE(old, C), TARGET(C), MPI_Op op), \
          (NAMES(local), NAMES(old), TARGET_NAMES, op), \
          (WEIR_ATOMIC, op, op != MPI_NO_OP, true, .origin = {NAMES(local)}, .result = {NAMES(old)}))
/* NOLINTEND(bugprone-macro-parentheses) */

#define ONE_ELEMENT .origin = {local, 1, type}, .result = {old, 1, type}, .target = {NULL, 1, type}, AT

IN_WIDTH(access, , int)
IN_WIDTH(access_aside, _c, MPI_Count)
SERVE(Fetch_and_op,
      (void *local, void *old, MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Op op, MPI_Win win),
      (local, old, type, rank, displacement, op, win),
      access(win, (struct access){WEIR_ATOMIC, op, op != MPI_NO_OP, true, ONE_ELEMENT}))
SERVE(Compare_and_swap,
      (void *local, void *compare, void *old, MPI_Datatype type, int rank, MPI_Aint displacement,
       MPI_Win win),
      (local, compare, old, type, rank, displacement, win),
      access(win, (struct access){WEIR_ATOMIC, 0, true, true, ONE_ELEMENT, .compare = compare}))
/* clang-format on */
