/* fi_atomic(), fi_fetch_atomic(), fi_compare_atomic() and their variants. */
#include "one_sided.h"

enum family { PLAIN = 1, FETCHING = 2, COMPARING = 4 };

static const uint8_t TYPES[] = {
    [FI_INT8] = WEIR_INT8,
    [FI_UINT8] = WEIR_UINT8,
    [FI_INT16] = WEIR_INT16,
    [FI_UINT16] = WEIR_UINT16,
    [FI_INT32] = WEIR_INT32,
    [FI_UINT32] = WEIR_UINT32,
    [FI_INT64] = WEIR_INT64,
    [FI_UINT64] = WEIR_UINT64,
    [FI_FLOAT] = WEIR_FLOAT,
    [FI_DOUBLE] = WEIR_DOUBLE,
    [FI_FLOAT_COMPLEX] = WEIR_FLOAT_COMPLEX,
    [FI_DOUBLE_COMPLEX] = WEIR_DOUBLE_COMPLEX,
    [FI_LONG_DOUBLE] = WEIR_LONG_DOUBLE,
    [FI_LONG_DOUBLE_COMPLEX] = WEIR_LONG_DOUBLE_COMPLEX,
};

static const struct {
    uint8_t operation, families;
} OPERATIONS[] = {
    [FI_MIN] = {WEIR_MIN, PLAIN | FETCHING},
    [FI_MAX] = {WEIR_MAX, PLAIN | FETCHING},
    [FI_SUM] = {WEIR_SUM, PLAIN | FETCHING},
    [FI_PROD] = {WEIR_PRODUCT, PLAIN | FETCHING},
    [FI_LOR] = {WEIR_LOGICAL_OR, PLAIN | FETCHING},
    [FI_LAND] = {WEIR_LOGICAL_AND, PLAIN | FETCHING},
    [FI_BOR] = {WEIR_BIT_OR, PLAIN | FETCHING},
    [FI_BAND] = {WEIR_BIT_AND, PLAIN | FETCHING},
    [FI_LXOR] = {WEIR_LOGICAL_XOR, PLAIN | FETCHING},
    [FI_BXOR] = {WEIR_BIT_XOR, PLAIN | FETCHING},
    [FI_ATOMIC_READ] = {WEIR_FETCH, FETCHING},
    [FI_ATOMIC_WRITE] = {WEIR_REPLACE, PLAIN | FETCHING},
    [FI_CSWAP] = {WEIR_SWAP_IF_EQUAL, COMPARING},
    [FI_CSWAP_NE] = {WEIR_SWAP_IF_UNEQUAL, COMPARING},
    [FI_CSWAP_LE] = {WEIR_SWAP_IF_AT_MOST, COMPARING},
    [FI_CSWAP_LT] = {WEIR_SWAP_IF_LESS, COMPARING},
    [FI_CSWAP_GE] = {WEIR_SWAP_IF_AT_LEAST, COMPARING},
    [FI_CSWAP_GT] = {WEIR_SWAP_IF_GREATER, COMPARING},
    [FI_MSWAP] = {WEIR_SWAP_MASKED, COMPARING},
};

/* One of libfabric's vectors of elements. */
struct elements {
    const struct fi_ioc *pieces;
    size_t count;
};

struct call {
    enum family family;
    enum fi_datatype type;
    enum fi_op operation;
    struct elements operand, compare, result;
    struct target target;
    void *context;
};

#define ONE_PIECE(buffer, count) ((struct elements){&(struct fi_ioc){(void *)(buffer), (count)}, 1})

/* Zero if the combination is not served. */
static size_t element_size(enum family family, enum fi_datatype type, enum fi_op operation)
{
    if ((size_t)type >= COUNT_OF(TYPES) || (size_t)operation >= COUNT_OF(OPERATIONS) ||
        !(OPERATIONS[operation].families & family))
        return 0;
    return weir_atomic_element(OPERATIONS[operation].operation, TYPES[type]);
}

static bool holds(struct elements elements, size_t count)
{
    return elements.count == 1 && elements.pieces && elements.pieces->count >= count;
}

static int translate(const struct call *call, struct weir_atomic_request *atomic)
{
    size_t element = element_size(call->family, call->type, call->operation);
    if (element == 0)
        return -FI_EOPNOTSUPP;
    /* A read has no operand to give the count. */
    bool reading = call->operation == FI_ATOMIC_READ;
    struct elements measure = reading ? call->result : call->operand;
    if (!holds(measure, 0))
        return -FI_EINVAL;
    size_t count = measure.pieces->count;
    if ((call->family != PLAIN && !holds(call->result, count)) ||
        (call->family == COMPARING && !holds(call->compare, count)))
        return -FI_EINVAL;
    if (count > WEIR_ATOMIC_SIZE / element)
        return -FI_EMSGSIZE;
    *atomic = (struct weir_atomic_request){
        .size = sizeof *atomic,
        .operation = OPERATIONS[call->operation].operation,
        .type = TYPES[call->type],
        .count = count,
        .operand = reading ? NULL : call->operand.pieces->addr,
        .compare = call->family == COMPARING ? call->compare.pieces->addr : NULL,
        .result = call->family == PLAIN ? NULL : call->result.pieces->addr};
    return 0;
}

static ssize_t post(struct fid_ep *handle, const struct call *call, uint32_t flags)
{
    struct endpoint *endpoint = endpoint_of(handle);
    struct weir_atomic_request atomic;
    weir_peer peer;
    int error = translate(call, &atomic);
    if (!error)
        error = access_begin(endpoint, call->target.address, &peer);
    if (error)
        return error;
    /* Weir always copies the operands, so FI_INJECT adds nothing. */
    flags = (flags | STATE(FI_ATOMIC)) & ~(WEIR_INJECT | WEIR_SYNCHRONOUS);
    return access_end(endpoint, weir_atomic(endpoint->weir, peer, call->target.key,
                                            call->target.offset, &atomic, flags, call->context));
}

static const struct side *side_for(struct fid_ep *handle, enum family family)
{
    return family == PLAIN ? &endpoint_of(handle)->write : &endpoint_of(handle)->read;
}

static ssize_t post_usual(struct fid_ep *handle, const struct call *call)
{
    return post(handle, call, side_for(handle, call->family)->usual_flags);
}

/* `call` has its family, and what the message lacks. */
static ssize_t post_message(struct fid_ep *handle, const struct fi_msg_atomic *message,
                            struct call call, uint64_t flags)
{
    if (flags & ~ACCESS_FLAGS)
        return -FI_EBADFLAGS;
    if (message->rma_iov_count != 1)
        return -FI_EINVAL;
    call.type = message->datatype;
    call.operation = message->op;
    call.operand = (struct elements){message->msg_iov, message->iov_count};
    call.target = (struct target){message->addr, message->rma_iov->key, message->rma_iov->addr};
    call.context = message->context;
    return post(handle, &call, side_flags(side_for(handle, call.family), flags));
}

static ssize_t plain_vector(struct fid_ep *handle, const struct fi_ioc *operands, void **regions,
                            size_t count, fi_addr_t address, uint64_t offset, uint64_t key,
                            enum fi_datatype type, enum fi_op operation, void *context)
{
    (void)regions;
    return post_usual(handle, &(struct call){PLAIN, type, operation, .operand = {operands, count},
                                             .target = {address, key, offset}, context});
}

static ssize_t plain(struct fid_ep *handle, const void *operand, size_t count, void *region,
                     fi_addr_t address, uint64_t offset, uint64_t key, enum fi_datatype type,
                     enum fi_op operation, void *context)
{
    return plain_vector(handle, ONE_PIECE(operand, count).pieces, &region, 1, address, offset, key,
                        type, operation, context);
}

static ssize_t plain_message(struct fid_ep *handle, const struct fi_msg_atomic *message,
                             uint64_t flags)
{
    return post_message(handle, message, (struct call){.family = PLAIN}, flags);
}

static ssize_t inject(struct fid_ep *handle, const void *operand, size_t count, fi_addr_t address,
                      uint64_t offset, uint64_t key, enum fi_datatype type, enum fi_op operation)
{
    struct call call = {PLAIN, type, operation, .operand = ONE_PIECE(operand, count),
                        .target = {address, key, offset}};
    return post(handle, &call, injected_flags(endpoint_of(handle)));
}

static ssize_t fetch_vector(struct fid_ep *handle, const struct fi_ioc *operands, void **regions,
                            size_t count, struct fi_ioc *results, void **result_regions,
                            size_t result_count, fi_addr_t address, uint64_t offset, uint64_t key,
                            enum fi_datatype type, enum fi_op operation, void *context)
{
    (void)regions, (void)result_regions;
    return post_usual(handle,
                      &(struct call){FETCHING, type, operation, .operand = {operands, count},
                                     .result = {results, result_count},
                                     .target = {address, key, offset}, context});
}

static ssize_t fetch(struct fid_ep *handle, const void *operand, size_t count, void *region,
                     void *result, void *result_region, fi_addr_t address, uint64_t offset,
                     uint64_t key, enum fi_datatype type, enum fi_op operation, void *context)
{
    return fetch_vector(handle, ONE_PIECE(operand, count).pieces, &region, 1,
                        &(struct fi_ioc){result, count}, &result_region, 1, address, offset, key,
                        type, operation, context);
}

static ssize_t fetch_message(struct fid_ep *handle, const struct fi_msg_atomic *message,
                             struct fi_ioc *results, void **result_regions, size_t result_count,
                             uint64_t flags)
{
    (void)result_regions;
    struct call call = {.family = FETCHING, .result = {results, result_count}};
    return post_message(handle, message, call, flags);
}

static ssize_t swap_vector(struct fid_ep *handle, const struct fi_ioc *operands, void **regions,
                           size_t count, const struct fi_ioc *compares, void **compare_regions,
                           size_t compare_count, struct fi_ioc *results, void **result_regions,
                           size_t result_count, fi_addr_t address, uint64_t offset, uint64_t key,
                           enum fi_datatype type, enum fi_op operation, void *context)
{
    (void)regions, (void)compare_regions, (void)result_regions;
    return post_usual(handle,
                      &(struct call){COMPARING, type, operation, .operand = {operands, count},
                                     .compare = {compares, compare_count},
                                     .result = {results, result_count},
                                     .target = {address, key, offset}, context});
}

static ssize_t swap(struct fid_ep *handle, const void *operand, size_t count, void *region,
                    const void *compare, void *compare_region, void *result, void *result_region,
                    fi_addr_t address, uint64_t offset, uint64_t key, enum fi_datatype type,
                    enum fi_op operation, void *context)
{
    return swap_vector(handle, ONE_PIECE(operand, count).pieces, &region, 1,
                       ONE_PIECE(compare, count).pieces, &compare_region, 1,
                       &(struct fi_ioc){result, count}, &result_region, 1, address, offset, key,
                       type, operation, context);
}

static ssize_t swap_message(struct fid_ep *handle, const struct fi_msg_atomic *message,
                            const struct fi_ioc *compares, void **compare_regions,
                            size_t compare_count, struct fi_ioc *results, void **result_regions,
                            size_t result_count, uint64_t flags)
{
    (void)compare_regions, (void)result_regions;
    struct call call = {.family = COMPARING,
                        .compare = {compares, compare_count},
                        .result = {results, result_count}};
    return post_message(handle, message, call, flags);
}

static int most_elements(enum family family, enum fi_datatype type, enum fi_op operation,
                         size_t *count)
{
    size_t element = element_size(family, type, operation);
    if (element == 0)
        return -FI_EOPNOTSUPP;
    *count = WEIR_ATOMIC_SIZE / element;
    return 0;
}

static int plain_valid(struct fid_ep *handle, enum fi_datatype type, enum fi_op operation,
                       size_t *count)
{
    (void)handle;
    return most_elements(PLAIN, type, operation, count);
}

static int fetch_valid(struct fid_ep *handle, enum fi_datatype type, enum fi_op operation,
                       size_t *count)
{
    (void)handle;
    return most_elements(FETCHING, type, operation, count);
}

static int swap_valid(struct fid_ep *handle, enum fi_datatype type, enum fi_op operation,
                      size_t *count)
{
    (void)handle;
    return most_elements(COMPARING, type, operation, count);
}

int atomic_query(struct fid_domain *domain, enum fi_datatype type, enum fi_op operation,
                 struct fi_atomic_attr *attributes, uint64_t flags)
{
    (void)domain;
    if (flags != 0 && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
        return flags & FI_TAGGED ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
    enum family family = flags == 0 ? PLAIN : flags == FI_FETCH_ATOMIC ? FETCHING : COMPARING;
    attributes->size = element_size(family, type, operation);
    return most_elements(family, type, operation, &attributes->count);
}

struct fi_ops_atomic atomic_operations = {
    .size = sizeof atomic_operations,
    .write = plain,
    .writev = plain_vector,
    .writemsg = plain_message,
    .inject = inject,
    .readwrite = fetch,
    .readwritev = fetch_vector,
    .readwritemsg = fetch_message,
    .compwrite = swap,
    .compwritev = swap_vector,
    .compwritemsg = swap_message,
    .writevalid = plain_valid,
    .readwritevalid = fetch_valid,
    .compwritevalid = swap_valid,
};
