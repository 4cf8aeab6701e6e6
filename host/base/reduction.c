#include "host/base/reduction.h"

#include <float.h>
#include <stdbool.h>
#include <string.h>
#include <weir_coll.h>

#define SAME(ours, public) _Static_assert((int)(ours) == (int)(public), #public)
SAME(REDUCE_LONG_DOUBLE_COMPLEX, WEIR_LONG_DOUBLE_COMPLEX);
SAME(REDUCE_INT16_INT32, WEIR_INT16_PAIR);
SAME(REDUCE_LONG_DOUBLE_INT32, WEIR_LONG_DOUBLE_PAIR);
SAME(REDUCE_BIT_XOR, WEIR_BIT_XOR);
SAME(REDUCE_MAX_LOCATION, WEIR_MAX_LOCATION);

struct located {
    long double value;
    int32_t location;
};

size_t reduction_element(uint32_t operation, uint32_t type)
{
    switch (type) {
    case REDUCE_LONG_DOUBLE:
        return reduce_element(operation, REDUCE_DOUBLE) ? sizeof(long double) : 0;
    case REDUCE_LONG_DOUBLE_COMPLEX:
        return reduce_element(operation, REDUCE_DOUBLE_COMPLEX) ? 2 * sizeof(long double) : 0;
    case REDUCE_LONG_DOUBLE_INT32:
        return reduce_element(operation, REDUCE_DOUBLE_INT32) ? sizeof(struct located) : 0;
    default:
        return reduce_element(operation, type);
    }
}

/* The x87 format fills 10 bytes. The rest is cleared, so that equal results have equal bits. */
static void store(char *to, long double value)
{
    memset(to, 0, sizeof value);
    memcpy(to, &value, LDBL_MANT_DIG == 64 ? 10 : sizeof value);
}

static void apply_real(uint32_t operation, char *to, const char *a, const char *b)
{
    long double x, y;
    memcpy(&x, a, sizeof x);
    memcpy(&y, b, sizeof y);
    if (operation == REDUCE_SUM || operation == REDUCE_PRODUCT)
        store(to, operation == REDUCE_SUM ? x + y : x * y);
    else
        store(to, (operation == REDUCE_MIN ? y < x : y > x) ? y : x);
}

static void apply_complex(uint32_t operation, char *to, const char *a, const char *b)
{
    long double _Complex x, y;
    memcpy(&x, a, sizeof x);
    memcpy(&y, b, sizeof y);
    x = operation == REDUCE_SUM ? x + y : x * y;
    store(to, __real__ x);
    store(to + sizeof(long double), __imag__ x);
}

static void apply_located(uint32_t operation, char *to, const char *a, const char *b)
{
    struct located x, y;
    memcpy(&x, a, sizeof x);
    memcpy(&y, b, sizeof y);
    const bool better = operation == REDUCE_MIN_LOCATION ? y.value < x.value : y.value > x.value;
    memmove(to, better || (y.value == x.value && y.location < x.location) ? b : a, sizeof x);
}

void reduction_apply(uint32_t operation, uint32_t type, void *to, const void *a, const void *b,
                     size_t bytes)
{
    void (*apply)(uint32_t, char *, const char *, const char *) =
        type == REDUCE_LONG_DOUBLE           ? apply_real
        : type == REDUCE_LONG_DOUBLE_COMPLEX ? apply_complex
        : type == REDUCE_LONG_DOUBLE_INT32   ? apply_located
                                             : NULL;
    if (!apply) {
        reduce_apply(operation, type, to, a, b, bytes);
        return;
    }
    const size_t element = reduction_element(operation, type);
    for (size_t at = 0; at < bytes; at += element)
        apply(operation, (char *)to + at, (const char *)a + at, (const char *)b + at);
}
