#include "host/adapters/osc/accesses.h"

#include "host/adapters/ompi/layouts.h"
#include "host/adapters/ompi/reductions.h"
#include "host/adapters/osc/pieces.h"
#include "host/adapters/osc/request.h"

/* Any of MPI's accesses. A side that it lacks has no type, and the target has no buffer. */
struct access {
    struct data sides[SIDES];
    int rank;
    ptrdiff_t offset;
    MPI_Op operation;         /* NULL in a put or a get */
    ompi_request_t **request; /* may be NULL */
    bool has_origin, has_result;
};

/* For operations that do no arithmetic. It is a byte if no type has that size. */
static inline uint8_t type_of_size(size_t size)
{
    switch (size) {
    case sizeof(uint16_t):
        return WEIR_UINT16;
    case sizeof(uint32_t):
        return WEIR_UINT32;
    case sizeof(uint64_t):
        return WEIR_UINT64;
    default:
        return WEIR_UINT8;
    }
}

/* What Weir lacks it can still fetch and replace, as bits. */
ASIDE static int describe_foreign(const ompi_datatype_t *element, struct weir_transfer *transfer)
{
    if (transfer->operation == WEIR_FETCH || transfer->operation == WEIR_REPLACE) {
        transfer->type = element ? type_of_size(element->super.size) : WEIR_UINT8;
        return MPI_SUCCESS;
    }
    plugin_log(WEIR_LOG_ERROR,
               "in a window: the operation is not defined on %s; use one that MPI allows for it",
               element ? element->name : "a datatype of mixed elements");
    return MPI_ERR_OP;
}

/* `element` is NULL for a datatype of mixed elements. */
static inline int describe_operation(MPI_Op operation, const ompi_datatype_t *element,
                                     struct weir_transfer *transfer)
{
    const struct atomic_type known = element ? atomic_type_of(element) : (struct atomic_type){0};
    transfer->kind = WEIR_ATOMIC;
    transfer->operation = atomic_operation_of(operation);
    transfer->type = known.type;
    return LIKELY(known.operations >> transfer->operation & 1)
               ? MPI_SUCCESS
               : describe_foreign(element, transfer);
}

/* Whether any number of them lie end to end from the buffer's start. */
static inline bool is_plain(const ompi_datatype_t *type)
{
    return LIKELY(type->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS && !type->super.true_lb);
}

/* False if the side needs a layout, and its type has none. */
static inline bool find_layout(const struct data *side, weir_layout **layout)
{
    return is_plain(side->type) || (*layout = layout_of(side->type));
}

ASIDE static int refuse_lengths(size_t length)
{
    plugin_log(WEIR_LOG_ERROR,
               "in a window: %zu bytes are more than their destination's count and datatype hold; "
               "make the sides of the access agree",
               length);
    return MPI_ERR_TRUNCATE;
}

/* As in a message, the source decides. Open MPI's own get also forgives a shorter destination. */
static inline int measure(const struct access *access, size_t *length)
{
    const struct data *origin = &access->sides[SIDE_ORIGIN], *result = &access->sides[SIDE_RESULT];
    const size_t target = data_length(&access->sides[SIDE_TARGET]);
    const size_t room = access->has_result ? data_length(result) : SIZE_MAX;
    *length = access->has_origin  ? data_length(origin)
              : access->operation ? target
                                  : smaller(target, room);
    return LIKELY(*length <= target && *length <= room) ? MPI_SUCCESS : refuse_lengths(*length);
}

/* Returns an error code, and counts the transfers that have started. */
static inline int start(const struct access *access, ompi_win_t *win,
                        struct weir_transfer *transfer, size_t *started)
{
    const struct data *sides = access->sides;
    const ompi_datatype_t *element = NULL;
    int code = measure(access, &transfer->length);
    if (access->operation && transfer->length && !code) {
        element = ompi_datatype_is_predefined(sides[SIDE_TARGET].type)
                      ? sides[SIDE_TARGET].type
                      : ompi_datatype_get_single_predefined_type_from_args(sides[SIDE_TARGET].type);
        code = describe_operation(access->operation, element, transfer);
    }
    if (UNLIKELY(code))
        return code;
    if (UNLIKELY(
            transfer->length &&
            !(find_layout(&sides[SIDE_TARGET], &transfer->target_layout) &&
              (!access->has_origin || find_layout(&sides[SIDE_ORIGIN], &transfer->origin_layout)) &&
              (!access->has_result || find_layout(&sides[SIDE_RESULT], &transfer->result_layout)))))
        return pieces_start(win, *transfer, sides,
                            element && transfer->type != WEIR_UINT8 ? element->super.size : 1,
                            started);
    code = window_result(weir_window_access(window_of(win), transfer));
    *started = !code;
    return code;
}

static inline bool fetches_beyond_origin(const struct access *access)
{
    const size_t target = data_length(&access->sides[SIDE_TARGET]);
    return access->has_origin && access->has_result &&
           data_length(&access->sides[SIDE_ORIGIN]) < target &&
           target <= data_length(&access->sides[SIDE_RESULT]);
}

/* Atomics keep their order, so the operation that follows overwrites its own share of the result.
 */
ASIDE static int fetch_whole(struct access access, ompi_win_t *win, struct weir_transfer transfer,
                             size_t *started)
{
    access.operation = MPI_NO_OP;
    access.has_origin = false;
    access.sides[SIDE_ORIGIN] = (struct data){0};
    return start(&access, win, &transfer, started);
}

FLAT ASIDE static int carry_out(const struct access *access, ompi_win_t *win)
{
    struct weir_transfer transfer = {
        .size = sizeof transfer,
        .kind = access->has_origin ? WEIR_WRITE : WEIR_READ,
        .rank = (uint32_t)access->rank,
        .offset = (uint64_t)access->offset,
        .origin = access->sides[SIDE_ORIGIN].buffer,
        .result = access->sides[SIDE_RESULT].buffer,
    };
    ompi_request_t *request = NULL;
    if (access->request && !(request = access_request_open(win, &transfer)))
        return error_out_of_memory("a request");
    size_t fetches = 0, started = 0;
    int code = MPI_SUCCESS;
    if (UNLIKELY(fetches_beyond_origin(access)))
        code = fetch_whole(*access, win, transfer, &fetches);
    if (LIKELY(!code))
        code = start(access, win, &transfer, &started);
    return request ? access_request_issue(request, fetches + started, code, access->request) : code;
}

static int start_put(const void *origin, int count, ompi_datatype_t *type, int rank,
                     ptrdiff_t offset, int target_count, ompi_datatype_t *target_type,
                     ompi_win_t *win, ompi_request_t **request)
{
    const struct access access = {{[SIDE_TARGET] = {NULL, (size_t)target_count, target_type},
                                   [SIDE_ORIGIN] = {(void *)origin, (size_t)count, type}},
                                  rank,
                                  offset,
                                  .request = request,
                                  .has_origin = true};
    return carry_out(&access, win);
}

static int start_get(void *result, int count, ompi_datatype_t *type, int rank, ptrdiff_t offset,
                     int target_count, ompi_datatype_t *target_type, ompi_win_t *win,
                     ompi_request_t **request)
{
    const struct access access = {{[SIDE_TARGET] = {NULL, (size_t)target_count, target_type},
                                   [SIDE_RESULT] = {result, (size_t)count, type}},
                                  rank,
                                  offset,
                                  .request = request,
                                  .has_result = true};
    return carry_out(&access, win);
}

static int start_get_accumulate(const void *origin, int count, ompi_datatype_t *type, void *result,
                                int result_count, ompi_datatype_t *result_type, int rank,
                                ptrdiff_t offset, int target_count, ompi_datatype_t *target_type,
                                MPI_Op operation, ompi_win_t *win, ompi_request_t **request)
{
    struct access access = {{[SIDE_TARGET] = {NULL, (size_t)target_count, target_type},
                             [SIDE_RESULT] = {result, (size_t)result_count, result_type}},
                            rank,
                            offset,
                            operation,
                            request,
                            .has_result = result_type};
    if (operation != MPI_NO_OP) {
        access.sides[SIDE_ORIGIN] = (struct data){(void *)origin, (size_t)count, type};
        access.has_origin = true;
    }
    return carry_out(&access, win);
}

static int start_accumulate(const void *origin, int count, ompi_datatype_t *type, int rank,
                            ptrdiff_t offset, int target_count, ompi_datatype_t *target_type,
                            MPI_Op operation, ompi_win_t *win, ompi_request_t **request)
{
    if (UNLIKELY(operation == MPI_NO_OP))
        return MPI_ERR_OP;
    return start_get_accumulate(origin, count, type, NULL, 0, NULL, rank, offset, target_count,
                                target_type, operation, win, request);
}

/* Most accesses have the same count of one plain type on all sides, and take these short ways. */
static inline bool are_alike(int count, const ompi_datatype_t *type, int target_count,
                             const ompi_datatype_t *target_type)
{
    return LIKELY(type == target_type && count == target_count) && is_plain(type);
}

static int put(const void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t offset,
               int target_count, ompi_datatype_t *target_type, ompi_win_t *win)
{
    if (!are_alike(count, type, target_count, target_type))
        return start_put(origin, count, type, rank, offset, target_count, target_type, win, NULL);
    return window_result(weir_put(window_of(win), (uint32_t)rank, (uint64_t)offset, origin,
                                  (size_t)count * type->super.size));
}

static int get(void *result, int count, ompi_datatype_t *type, int rank, ptrdiff_t offset,
               int target_count, ompi_datatype_t *target_type, ompi_win_t *win)
{
    if (!are_alike(count, type, target_count, target_type))
        return start_get(result, count, type, rank, offset, target_count, target_type, win, NULL);
    return window_result(weir_get(window_of(win), (uint32_t)rank, (uint64_t)offset, result,
                                  (size_t)count * type->super.size));
}

static inline int operate(const void *origin, void *result, int count, const ompi_datatype_t *type,
                          int rank, ptrdiff_t offset, MPI_Op operation, ompi_win_t *win)
{
    struct weir_transfer transfer = {.size = sizeof transfer,
                                     .rank = (uint32_t)rank,
                                     .offset = (uint64_t)offset,
                                     .length = (size_t)count * type->super.size,
                                     .origin = origin,
                                     .result = result};
    const int code = describe_operation(operation, type, &transfer);
    return UNLIKELY(code) ? code : window_result(weir_window_access(window_of(win), &transfer));
}

static int accumulate(const void *origin, int count, ompi_datatype_t *type, int rank,
                      ptrdiff_t offset, int target_count, ompi_datatype_t *target_type,
                      MPI_Op operation, ompi_win_t *win)
{
    if (are_alike(count, type, target_count, target_type) && ompi_datatype_is_predefined(type))
        return operate(origin, NULL, count, type, rank, offset, operation, win);
    return start_accumulate(origin, count, type, rank, offset, target_count, target_type, operation,
                            win, NULL);
}

static int get_accumulate(const void *origin, int count, ompi_datatype_t *type, void *result,
                          int result_count, ompi_datatype_t *result_type, int rank,
                          ptrdiff_t offset, int target_count, ompi_datatype_t *target_type,
                          MPI_Op operation, ompi_win_t *win)
{
    return start_get_accumulate(origin, count, type, result, result_count, result_type, rank,
                                offset, target_count, target_type, operation, win, NULL);
}

static int fetch_and_operate(const void *origin, void *result, ompi_datatype_t *type, int rank,
                             ptrdiff_t offset, MPI_Op operation, ompi_win_t *win)
{
    if (is_plain(type) && LIKELY(ompi_datatype_is_predefined(type)))
        return operate(origin, result, 1, type, rank, offset, operation, win);
    return get_accumulate(origin, 1, type, result, 1, type, rank, offset, 1, type, operation, win);
}

/* It compares bits, as Open MPI does. */
static int compare_and_swap(const void *origin, const void *compare, void *result,
                            ompi_datatype_t *type, int rank, ptrdiff_t offset, ompi_win_t *win)
{
    const size_t size = type->super.size;
    const struct weir_transfer transfer = {
        .size = sizeof transfer,
        .kind = WEIR_ATOMIC,
        .operation = WEIR_SWAP_IF_EQUAL,
        .type = size <= sizeof(uint64_t) ? type_of_size(size) : atomic_type_of(type).type,
        .rank = (uint32_t)rank,
        .offset = (uint64_t)offset,
        .length = size,
        .origin = origin,
        .compare = compare,
        .result = result,
    };
    if (UNLIKELY(!is_plain(type) || !ompi_datatype_is_predefined(type) ||
                 (size != 1 && transfer.type <= WEIR_UINT8))) {
        plugin_log(WEIR_LOG_ERROR, "in a window: MPI_Compare_and_swap takes one integer, logical "
                                   "or byte; pass such a predefined datatype");
        return MPI_ERR_TYPE;
    }
    return window_result(weir_window_access(window_of(win), &transfer));
}

void accesses_install(ompi_osc_base_module_t *entries)
{
    entries->osc_put = put;
    entries->osc_get = get;
    entries->osc_accumulate = accumulate;
    entries->osc_get_accumulate = get_accumulate;
    entries->osc_fetch_and_op = fetch_and_operate;
    entries->osc_compare_and_swap = compare_and_swap;
    entries->osc_rput = start_put;
    entries->osc_rget = start_get;
    entries->osc_raccumulate = start_accumulate;
    entries->osc_rget_accumulate = start_get_accumulate;
}
