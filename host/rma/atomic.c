/* The arithmetic of atomics, where it goes beyond MPI's reductions. Callers make it atomic. */
#include <weir_coll.h>

#include "host/base/copy.h"
#include "host/base/reduction.h"
#include "host/rma/access.h"

static const uint8_t element_sizes[] = {
    [WEIR_INT8] = 1,
    [WEIR_UINT8] = 1,
    [WEIR_INT16] = 2,
    [WEIR_UINT16] = 2,
    [WEIR_INT32] = 4,
    [WEIR_UINT32] = 4,
    [WEIR_INT64] = 8,
    [WEIR_UINT64] = 8,
    [WEIR_FLOAT] = sizeof(float),
    [WEIR_DOUBLE] = sizeof(double),
    [WEIR_FLOAT_COMPLEX] = 2 * sizeof(float),
    [WEIR_DOUBLE_COMPLEX] = 2 * sizeof(double),
    [WEIR_LONG_DOUBLE] = sizeof(long double),
    [WEIR_LONG_DOUBLE_COMPLEX] = 2 * sizeof(long double),
};

static bool needs_order(uint32_t operation)
{
    return operation == WEIR_MIN || operation == WEIR_MAX ||
           (operation >= WEIR_SWAP_IF_AT_MOST && operation <= WEIR_SWAP_IF_GREATER);
}

static bool needs_bits(uint32_t operation)
{
    return (operation >= WEIR_BIT_OR && operation <= WEIR_BIT_XOR) || operation == WEIR_SWAP_MASKED;
}

size_t weir_atomic_element(uint32_t operation, uint32_t type)
{
    const bool is_complex = type == WEIR_FLOAT_COMPLEX || type == WEIR_DOUBLE_COMPLEX ||
                            type == WEIR_LONG_DOUBLE_COMPLEX;
    if (!operation || operation > WEIR_SWAP_MASKED || type >= COUNT_OF(element_sizes) ||
        (needs_bits(operation) && type > WEIR_UINT64) || (needs_order(operation) && is_complex))
        return 0;
    return element_sizes[type];
}

static const struct pair_shape {
    uint8_t value, index;
} pair_shapes[] = {
    [WEIR_INT16_PAIR] = {2, 4},  [WEIR_INT32_PAIR] = {4, 4},
    [WEIR_INT64_PAIR] = {8, 4},  [WEIR_FLOAT_PAIR] = {4, 4},
    [WEIR_DOUBLE_PAIR] = {8, 4}, [WEIR_TWO_FLOATS] = {4, 4},
    [WEIR_TWO_DOUBLES] = {8, 8}, [WEIR_LONG_DOUBLE_PAIR] = {sizeof(long double), 4},
};

static bool is_pair(uint32_t type)
{
    return type >= WEIR_INT16_PAIR && type < COUNT_OF(pair_shapes);
}

size_t atomic_packed_element(uint32_t operation, uint32_t type)
{
    if (LIKELY(!is_pair(type)))
        return weir_atomic_element(operation, type);
    if (operation != WEIR_FETCH && operation != WEIR_REPLACE && !reduction_element(operation, type))
        return 0;
    return (size_t)pair_shapes[type].value + pair_shapes[type].index;
}

size_t atomic_vectors(uint32_t operation)
{
    return operation >= WEIR_SWAP_IF_EQUAL && operation <= WEIR_SWAP_MASKED ? 2 : 1;
}

int atomic_check(const struct weir_atomic_request *atomic, size_t *bytes)
{
    if (!atomic || atomic->size < sizeof *atomic)
        return FAIL(WEIR_EINVAL, "pass a struct weir_atomic_request, with its size set");
    for (size_t i = sizeof *atomic; i < atomic->size; i++)
        if (((const char *)atomic)[i])
            return FAIL(WEIR_EINVAL, "the atomic asks for something that Weir %s lacks; upgrade it",
                        weir_version());
    const size_t element = weir_atomic_element(atomic->operation, atomic->type);
    if (!element)
        return FAIL(WEIR_EINVAL,
                    "atomic operation %u is not defined on type %u; ask weir_atomic_element()",
                    atomic->operation, atomic->type);
    if (atomic->count > WEIR_ATOMIC_SIZE / element)
        return FAIL(WEIR_EINVAL, "an atomic covers at most %d bytes; split these %zu elements",
                    WEIR_ATOMIC_SIZE, atomic->count);
    const void *needed = atomic->operation == WEIR_FETCH ? atomic->result : atomic->operand;
    if (atomic->count && (!needed || (atomic_vectors(atomic->operation) == 2 && !atomic->compare)))
        return FAIL(WEIR_EINVAL, "a vector that atomic operation %u needs is NULL",
                    atomic->operation);
    *bytes = atomic->count * element;
    return WEIR_OK;
}

size_t atomic_pack(const struct weir_atomic_request *atomic, size_t bytes, char *operands)
{
    if (atomic->operation == WEIR_FETCH)
        memset(operands, 0, bytes);
    else
        copy_bytes(operands, atomic->operand, bytes);
    if (atomic_vectors(atomic->operation) == 2)
        copy_bytes(operands + bytes, atomic->compare, bytes);
    return atomic_vectors(atomic->operation) * bytes;
}

/* How the comparand stands to the target's value. */
struct relation {
    bool less, equal, greater;
};

static bool takes_operand(uint32_t operation, struct relation relation)
{
    switch (operation) {
    case WEIR_SWAP_IF_LESS:
        return relation.less;
    case WEIR_SWAP_IF_GREATER:
        return relation.greater;
    case WEIR_SWAP_IF_EQUAL:
        return relation.equal;
    case WEIR_SWAP_IF_UNEQUAL:
        return !relation.equal;
    case WEIR_SWAP_IF_AT_MOST:
        return relation.less || relation.equal;
    case WEIR_SWAP_IF_AT_LEAST:
        return relation.greater || relation.equal;
    default:
        return false;
    }
}

static bool is_logical(uint32_t operation)
{
    return operation >= WEIR_LOGICAL_OR && operation <= WEIR_LOGICAL_XOR;
}

static bool logic(uint32_t operation, bool value, bool operand)
{
    if (operation == WEIR_LOGICAL_XOR)
        return value != operand;
    return operation == WEIR_LOGICAL_OR ? value || operand : value && operand;
}

/* Flipping the sign bit gives the order. */
static void apply_integer(uint32_t operation, uint32_t type, char *target, const char *operand_at,
                          const char *compare_at)
{
    const size_t size = element_sizes[type];
    const uint64_t sign = (uint64_t)(type % 2 == WEIR_INT8 % 2) << (8 * size - 1);
    uint64_t value = 0, operand = 0, compare = 0;
    memcpy(&value, target, size);
    memcpy(&operand, operand_at, size);
    memcpy(&compare, compare_at, size);
    const struct relation relation = {(compare ^ sign) < (value ^ sign), compare == value,
                                      (compare ^ sign) > (value ^ sign)};
    if (operation == WEIR_SWAP_MASKED)
        value = (operand & compare) | (value & ~compare);
    else if (takes_operand(operation, relation))
        value = operand;
    else
        return;
    memcpy(target, &value, size);
}

#define DEFINE_APPLY(name, number)                                                                 \
    static void name(uint32_t operation, uint32_t type, char *target, const char *operand_at,      \
                     const char *compare_at)                                                       \
    {                                                                                              \
        (void)type;                                                                                \
        number value, operand, compare;                                                            \
        memcpy(&value, target, sizeof value);                                                      \
        memcpy(&operand, operand_at, sizeof value);                                                \
        memcpy(&compare, compare_at, sizeof value);                                                \
        const struct relation relation = {                                                         \
            (long double)compare<(long double)value, compare == value, (long double)compare>(      \
                long double) value};                                                               \
        if (is_logical(operation))                                                                 \
            value = logic(operation, value != 0, operand != 0);                                    \
        else if (takes_operand(operation, relation))                                               \
            value = operand;                                                                       \
        else                                                                                       \
            return;                                                                                \
        memcpy(target, &value, sizeof value);                                                      \
    }

DEFINE_APPLY(apply_float, float)
DEFINE_APPLY(apply_double, double)
DEFINE_APPLY(apply_long_double, long double)
DEFINE_APPLY(apply_float_complex, float _Complex)
DEFINE_APPLY(apply_double_complex, double _Complex)
DEFINE_APPLY(apply_long_double_complex, long double _Complex)

typedef void applier(uint32_t operation, uint32_t type, char *target, const char *operand_at,
                     const char *compare_at);

static void apply_pairs(uint32_t operation, uint32_t type, char *target, const char *operands,
                        size_t bytes)
{
    const struct pair_shape shape = pair_shapes[type];
    const size_t index_at = larger(shape.value, shape.index);
    char padded[2][2 * sizeof(long double)] = {{0}};
    for (size_t at = 0; at < bytes; at += (size_t)shape.value + shape.index) {
        for (size_t i = 0; i < 2; i++) {
            const char *pair = (i ? operands : target) + at;
            copy_small(padded[i], pair, shape.value);
            copy_small(padded[i] + index_at, pair + shape.value, shape.index);
        }
        reduction_apply(operation, type, padded[0], padded[0], padded[1],
                        reduction_element(operation, type));
        copy_small(target + at, padded[0], shape.value);
        copy_small(target + at + shape.value, padded[0] + index_at, shape.index);
    }
}

ASIDE void atomic_apply(uint32_t operation, uint32_t type, char *target, const char *operands,
                        const char *compares, size_t bytes)
{
    static applier *const floating[] = {
        [WEIR_FLOAT] = apply_float,
        [WEIR_DOUBLE] = apply_double,
        [WEIR_FLOAT_COMPLEX] = apply_float_complex,
        [WEIR_DOUBLE_COMPLEX] = apply_double_complex,
        [WEIR_LONG_DOUBLE] = apply_long_double,
        [WEIR_LONG_DOUBLE_COMPLEX] = apply_long_double_complex,
    };
    if (operation == WEIR_REPLACE)
        memmove(target, operands, bytes);
    if (operation == WEIR_REPLACE || operation == WEIR_FETCH)
        return;
    if (is_pair(type)) {
        apply_pairs(operation, type, target, operands, bytes);
        return;
    }
    if (reduction_element(operation, type)) {
        reduction_apply(operation, type, target, target, operands, bytes);
        return;
    }
    applier *apply = floating[type] ? floating[type] : apply_integer;
    if (atomic_vectors(operation) == 1)
        compares = operands;
    for (size_t at = 0; at < bytes; at += element_sizes[type])
        apply(operation, type, target + at, operands + at, compares + at);
}
