#include "host/adapters/layer/elements.h"

#include <stdbool.h>

#include "host/base/base.h"

enum {
    ORDERING = 1 << WEIR_MIN | 1 << WEIR_MAX,
    ARITHMETIC = 1 << WEIR_SUM | 1 << WEIR_PRODUCT,
    LOGICAL = 1 << WEIR_LOGICAL_OR | 1 << WEIR_LOGICAL_AND | 1 << WEIR_LOGICAL_XOR,
    BITWISE = 1 << WEIR_BIT_OR | 1 << WEIR_BIT_AND | 1 << WEIR_BIT_XOR,
    LOCATING = 1 << WEIR_MIN_LOCATION | 1 << WEIR_MAX_LOCATION,
    NUMERIC = ORDERING | ARITHMETIC,
};

/* A Fortran type's size depends on how the library was built. */
static struct element integer(size_t size, bool is_signed, uint32_t reductions)
{
    const uint8_t type = size == 1   ? WEIR_INT8
                         : size == 2 ? WEIR_INT16
                         : size == 4 ? WEIR_INT32
                         : size == 8 ? WEIR_INT64
                                     : 0;
    _Static_assert(WEIR_UINT8 == WEIR_INT8 + 1 && WEIR_UINT64 == WEIR_INT64 + 1, "they alternate");
    return type ? (struct element){(uint8_t)(type + !is_signed), 0, reductions}
                : (struct element){0};
}

static struct element by_precision(size_t size, uint8_t single, uint8_t twice, uint32_t reductions)
{
    const uint8_t type = size == sizeof(float) ? single : size == sizeof(double) ? twice : 0;
    return (struct element){type, 0, type ? reductions : 0};
}

static struct element pair(uint8_t type, size_t value)
{
    return (struct element){type, value == sizeof(int) ? 0 : (uint8_t)value, LOCATING};
}

static bool is_among(MPI_Datatype type, const MPI_Datatype *types, size_t count)
{
    while (count && types[count - 1] != type)
        count--;
    return count;
}

#define IS(...)                                                                                    \
    is_among(type, (const MPI_Datatype[]){__VA_ARGS__}, COUNT_OF(((MPI_Datatype[]){__VA_ARGS__})))

static struct element pair_of(MPI_Datatype type, size_t size)
{
    if (IS(MPI_2REAL, MPI_2DOUBLE_PRECISION))
        return by_precision(size / 2, WEIR_TWO_FLOATS, WEIR_TWO_DOUBLES, LOCATING);
    const size_t value = size - sizeof(int);
    if (IS(MPI_2INT, MPI_2INTEGER) && value == sizeof(int))
        return pair(WEIR_INT32_PAIR, value);
    const uint8_t ours = type == MPI_SHORT_INT         ? WEIR_INT16_PAIR
                         : type == MPI_LONG_INT        ? WEIR_INT64_PAIR
                         : type == MPI_FLOAT_INT       ? WEIR_FLOAT_PAIR
                         : type == MPI_DOUBLE_INT      ? WEIR_DOUBLE_PAIR
                         : type == MPI_LONG_DOUBLE_INT ? WEIR_LONG_DOUBLE_PAIR
                                                       : 0;
    return ours ? pair(ours, value) : (struct element){0};
}

struct element element_of(MPI_Datatype type, int combiner, size_t size)
{
    if (IS(MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INT8_T, MPI_INT16_T,
           MPI_INT32_T, MPI_INT64_T))
        return integer(size, true, NUMERIC | LOGICAL | BITWISE);
    if (IS(MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
           MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T))
        return integer(size, false, NUMERIC | LOGICAL | BITWISE);
    if (IS(MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4,
           MPI_INTEGER8) ||
        combiner == MPI_COMBINER_F90_INTEGER)
        return integer(size, true, NUMERIC | BITWISE);
    if (IS(MPI_C_BOOL, MPI_CXX_BOOL, MPI_BYTE))
        return integer(size, false, type == MPI_BYTE ? BITWISE : LOGICAL);
    /* What these reduce to is up to the library, or to the Fortran compiler. */
    if (IS(MPI_CHAR, MPI_WCHAR, MPI_CHARACTER, MPI_LOGICAL))
        return integer(size, true, 0);
    if (IS(MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_REAL4, MPI_REAL8) ||
        combiner == MPI_COMBINER_F90_REAL)
        return by_precision(size, WEIR_FLOAT, WEIR_DOUBLE, NUMERIC);
    if (IS(MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX,
           MPI_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX8, MPI_COMPLEX16) ||
        combiner == MPI_COMBINER_F90_COMPLEX)
        return by_precision(size / 2, WEIR_FLOAT_COMPLEX, WEIR_DOUBLE_COMPLEX, ARITHMETIC);
    if (type == MPI_LONG_DOUBLE && size == sizeof(long double))
        return (struct element){WEIR_LONG_DOUBLE, 0, NUMERIC};
    if (IS(MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX) &&
        size == 2 * sizeof(long double))
        return (struct element){WEIR_LONG_DOUBLE_COMPLEX, 0, ARITHMETIC};
    return pair_of(type, size);
}
