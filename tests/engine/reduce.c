/* Every reduction against C's own operators, one element at a time. */
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#include "host/base/reduction.h"
#include "tests/support/seed.h"

#include <cmocka.h>

#ifndef __clang__
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif

enum { MOST = 70, ROOM = MOST * 32 + 64 };

static uint64_t state;

/* Few values, so that ties are common, and among them all the special ones. */
static long double real(void)
{
    static const long double special[] = {0.0, -0.0,    1,       -1,         INFINITY, -INFINITY,
                                          NAN, FLT_MAX, DBL_MAX, 0x1p-1070L, 0x1p-140L};
    if (random_below(&state, 2))
        return special[random_below(&state, sizeof special / sizeof *special)];
    return (long double)(int64_t)random_next(&state) / 3e17L;
}

static uint64_t integer(void)
{
    return random_below(&state, 2) ? random_next(&state) : random_below(&state, 3) - 1;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define SAME(x, y) (((x) == (y) && !signbit(x) == !signbit(y)) || (isnan(x) && isnan(y)))
#define LOAD(number)                                                                               \
    number x, y, z;                                                                                \
    memcpy(&x, a, sizeof x);                                                                       \
    memcpy(&y, b, sizeof y);                                                                       \
    memcpy(&z, got, sizeof z)
#define FILL(name, number, ...)                                                                    \
    static void fill_##name(char *to)                                                              \
    {                                                                                              \
        const number value = __VA_ARGS__;                                                          \
        memcpy(to, &value, sizeof value);                                                          \
    }
#define RIGHT(name)                                                                                \
    static bool right_##name(uint32_t operation, const char *a, const char *b, const char *got)

#define INTEGER(number)                                                                            \
    FILL(number, number, (number)integer())                                                        \
    RIGHT(number)                                                                                  \
    {                                                                                              \
        LOAD(number);                                                                              \
        const uint64_t p = (uint64_t)(int64_t)x, q = (uint64_t)(int64_t)y;                         \
        const uint64_t results[] = {0,      x < y ? p : q, x > y ? p : q, p + q, p * q, p || q,    \
                                    p && q, !p != !q,      p | q,         p & q, p ^ q};           \
        return z == (number)results[operation];                                                    \
    }

#define REAL(name, number)                                                                         \
    FILL(name, number, (number)real())                                                             \
    RIGHT(name)                                                                                    \
    {                                                                                              \
        LOAD(number);                                                                              \
        const number results[] = {0, y < x ? y : x, y > x ? y : x, x + y, x * y};                  \
        return SAME(z, results[operation]);                                                        \
    }

#define COMPLEX(name, number)                                                                      \
    FILL(name, number _Complex, __builtin_complex((number)real(), (number)real()))                 \
    RIGHT(name)                                                                                    \
    {                                                                                              \
        LOAD(number _Complex);                                                                     \
        x = operation == REDUCE_SUM ? x + y : x * y;                                               \
        return SAME(__real__ x, __real__ z) && SAME(__imag__ x, __imag__ z);                       \
    }

#define PAIR(name, value_type, location_type, source)                                              \
    struct name {                                                                                  \
        value_type value;                                                                          \
        location_type location;                                                                    \
    };                                                                                             \
    FILL(name, struct name, {(value_type)source(), (location_type)random_below(&state, 4)})        \
    RIGHT(name)                                                                                    \
    {                                                                                              \
        LOAD(struct name);                                                                         \
        bool second = operation == REDUCE_MIN_LOCATION ? y.value < x.value : y.value > x.value;    \
        if (x.value == y.value)                                                                    \
            second = y.location < x.location;                                                      \
        return !memcmp(got, second ? b : a, sizeof z);                                             \
    }

INTEGER(int8_t)
INTEGER(uint8_t)
INTEGER(int16_t)
INTEGER(uint16_t)
INTEGER(int32_t)
INTEGER(uint32_t)
INTEGER(int64_t)
INTEGER(uint64_t)
REAL(real4, float)
REAL(real8, double)
REAL(real16, long double)
COMPLEX(complex4, float)
COMPLEX(complex8, double)
COMPLEX(complex16, long double)
PAIR(short_int, int16_t, int32_t, integer)
PAIR(int_int, int32_t, int32_t, integer)
PAIR(long_int, int64_t, int32_t, integer)
PAIR(float_int, float, int32_t, real)
PAIR(double_int, double, int32_t, real)
PAIR(two_floats, float, float, real)
PAIR(two_doubles, double, double, real)
PAIR(long_double_int, long double, int32_t, real)

#define ROW(name, number, first, last)                                                             \
    {                                                                                              \
        sizeof(number), first, last, fill_##name, right_##name                                     \
    }
#define INTEGER_ROW(number) ROW(number, number, REDUCE_MIN, REDUCE_BIT_XOR)
#define REAL_ROW(name, number) ROW(name, number, REDUCE_MIN, REDUCE_PRODUCT)
#define COMPLEX_ROW(name, number) ROW(name, number _Complex, REDUCE_SUM, REDUCE_PRODUCT)
#define PAIR_ROW(name) ROW(name, struct name, REDUCE_MIN_LOCATION, REDUCE_MAX_LOCATION)
// NOLINTEND(bugprone-macro-parentheses)

static const struct type {
    size_t size;
    uint32_t first, last; /* operation */
    void (*fill)(char *to);
    bool (*right)(uint32_t operation, const char *a, const char *b, const char *got);
} types[REDUCE_TYPES] = {
    {0},
    INTEGER_ROW(int8_t),
    INTEGER_ROW(uint8_t),
    INTEGER_ROW(int16_t),
    INTEGER_ROW(uint16_t),
    INTEGER_ROW(int32_t),
    INTEGER_ROW(uint32_t),
    INTEGER_ROW(int64_t),
    INTEGER_ROW(uint64_t),
    REAL_ROW(real4, float),
    REAL_ROW(real8, double),
    COMPLEX_ROW(complex4, float),
    COMPLEX_ROW(complex8, double),
    REAL_ROW(real16, long double),
    COMPLEX_ROW(complex16, long double),
    PAIR_ROW(short_int),
    PAIR_ROW(int_int),
    PAIR_ROW(long_int),
    PAIR_ROW(float_int),
    PAIR_ROW(double_int),
    PAIR_ROW(two_floats),
    PAIR_ROW(two_doubles),
    PAIR_ROW(long_double_int),
};

static void check(uint32_t operation, uint32_t type, size_t count, bool baseline)
{
    static char a[ROOM], b[ROOM], room[ROOM], before[ROOM];
    const size_t size = types[type].size, bytes = count * size;
    char *x = a + random_below(&state, 32), *y = b + random_below(&state, 32);
    const size_t start = random_below(&state, 32);
    char *to = room + start;
    for (size_t at = 0; at < bytes; at += size) {
        types[type].fill(x + at);
        types[type].fill(y + at);
    }
    const uint64_t in_place = random_below(&state, 3);
    memset(room, 0x5a, ROOM);
    if (in_place)
        memcpy(to, in_place == 1 ? x : y, bytes);
    memcpy(before, room, ROOM);
    (baseline ? reduce_apply_baseline : reduction_apply)(
        operation, type, to, in_place == 1 ? to : x, in_place == 2 ? to : y, bytes);
    for (size_t at = 0; at < bytes; at += size)
        if (!types[type].right(operation, x + at, y + at, to + at))
            fail_msg("operation %u, type %u: element %zu of %zu", operation, type, at / size,
                     count);
    memcpy(before + start, to, bytes);
    assert_false(memcmp(before, room, ROOM));
}

static void every_operation_equals_a_plain_loop(void **unused)
{
    (void)unused;
    for (uint32_t type = 1; type < REDUCE_TYPES; type++)
        for (uint32_t operation = types[type].first; operation <= types[type].last; operation++)
            for (size_t count = 0; count <= MOST; count++) {
                check(operation, type, count, false);
                if (reduce_element(operation, type))
                    check(operation, type, count, true);
            }
}

static void only_what_mpi_defines_has_an_element(void **unused)
{
    (void)unused;
    for (uint32_t type = 0; type < 40; type++)
        for (uint32_t operation = 0; operation < 40; operation++) {
            const struct type *row = &types[type < REDUCE_TYPES ? type : 0];
            const size_t size = operation >= row->first && operation <= row->last ? row->size : 0;
            const bool host = type == REDUCE_LONG_DOUBLE || type == REDUCE_LONG_DOUBLE_COMPLEX ||
                              type == REDUCE_LONG_DOUBLE_INT32;
            assert_int_equal(reduction_element(operation, type), size);
            assert_int_equal(reduce_element(operation, type), host ? 0 : size);
        }
    assert_int_equal(reduce_element(UINT32_MAX, UINT32_MAX), 0);
}

static void the_rounding_mode_of_the_thread_changes_nothing(void **unused)
{
    (void)unused;
    static const double one = 1, tiny = 0x1p-80;
    static volatile double own = 1;
    double sum;
    fesetround(FE_UPWARD);
    reduce_apply(REDUCE_SUM, REDUCE_DOUBLE, &sum, &one, &tiny, sizeof sum);
    own += tiny;
    fesetround(FE_TONEAREST);
    assert_true(sum == 1);
    assert_true(own > 1);
}

int main(void)
{
    state = test_seed();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_operation_equals_a_plain_loop),
        cmocka_unit_test(only_what_mpi_defines_has_an_element),
        cmocka_unit_test(the_rounding_mode_of_the_thread_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
