/*
 * The arithmetic of atomics, where it goes beyond MPI's reductions. They are atomic because one
 * thread at a time is in an endpoint.
 */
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

size_t atomic_vectors(uint32_t operation)
{
    return operation >= WEIR_SWAP_IF_EQUAL ? 2 : 1;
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
        return operation == WEIR_REPLACE;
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

void atomic_apply(uint32_t operation, uint32_t type, char *target, const char *operands,
                  size_t bytes)
{
    static applier *const floating[] = {
        [WEIR_FLOAT] = apply_float,
        [WEIR_DOUBLE] = apply_double,
        [WEIR_FLOAT_COMPLEX] = apply_float_complex,
        [WEIR_DOUBLE_COMPLEX] = apply_double_complex,
        [WEIR_LONG_DOUBLE] = apply_long_double,
        [WEIR_LONG_DOUBLE_COMPLEX] = apply_long_double_complex,
    };
    if (reduction_element(operation, type)) {
        reduction_apply(operation, type, target, target, operands, bytes);
        return;
    }
    applier *apply = floating[type] ? floating[type] : apply_integer;
    const char *compares = operands + (atomic_vectors(operation) - 1) * bytes;
    for (size_t at = 0; at < bytes; at += element_sizes[type])
        apply(operation, type, target + at, operands + at, compares + at);
}
