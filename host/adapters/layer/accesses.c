/* Puts, gets, accumulates and atomics. */
#include "host/adapters/common/log.h"
#include "host/adapters/layer/data.h"
#include "host/adapters/layer/pieces.h"
#include "host/adapters/layer/progress.h"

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
    size_t pair_size; /* of the target's elements, if they are pairs */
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
    /* MPI compares only integers. Open MPI takes any type, and programs lean on that. */
    if (OF_THIS_ABI(true, false, true) && given->compare &&
        UNLIKELY(!type->predefined || transfer->type > WEIR_UINT64))
        return MPI_ERR_TYPE;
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
    sides->pair_size = type->element.type >= WEIR_INT16_PAIR ? type->element_size : 0;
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

static inline bool describe(const struct type *type, weir_layout **layout)
{
    *layout = type ? type->layout : NULL;
    return !type || type->layout;
}

/* False if a side has gaps and no layout. */
static inline bool describe_sides(struct weir_transfer *transfer, const struct sides *sides)
{
    transfer->origin = sides->origin.start;
    transfer->result = sides->result.start;
    return describe(sides->origin.type, &transfer->origin_layout) &
           describe(sides->result.type, &transfer->result_layout) &
           describe(sides->target, &transfer->target_layout);
}

/* `request` may be NULL. After an error it may still be pending. */
ASIDE static int issue_in_pieces(const struct window *window, struct weir_transfer transfer,
                                 struct sides sides, struct request *request)
{
    const struct type *types[SIDES] = {sides.target, sides.origin.type, sides.result.type};
    const size_t element = transfer.kind != WEIR_ATOMIC ? 1
                           : sides.pair_size            ? sides.pair_size
                                             : weir_atomic_element(WEIR_FETCH, transfer.type);
    layer_leave();
    const int code = pieces_start(window, transfer, types, element, request);
    layer_enter();
    return code;
}

/* The result takes all of the target, even where the origin is shorter. */
ASIDE static int fetch_whole(const struct window *window, struct weir_transfer transfer,
                             struct sides sides)
{
    struct request request = request_on_stack();
    int code = MPI_SUCCESS;
    transfer.operation = WEIR_FETCH;
    transfer.length = sides.target_length;
    sides.origin = (struct data){0};
    if (describe_sides(&transfer, &sides)) {
        const int status = issue(window, &transfer, &request);
        layer_enter();
        if (status)
            return error_of_call(status);
    } else {
        code = issue_in_pieces(window, transfer, sides, &request);
    }
    progress_until(&request);
    return code ? code : request.code;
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
    struct request *request = given.has_request ? request_new(window->comm, false) : NULL;
    if (UNLIKELY(given.has_request && !request))
        return leave_window(window, MPI_ERR_NO_MEM);
    if (UNLIKELY(!describe_sides(&transfer, &sides))) {
        code = issue_in_pieces(window, transfer, sides, request);
        if (request && code)
            request_abandon(request);
        else if (request)
            *given.request = handle_of(request);
        return leave_window(window, code);
    }
    if (!request)
        return window_result(window, issue(window, &transfer, NULL));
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
