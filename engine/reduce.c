#include "engine/reduce.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "engine/assert.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* A fused multiply-add rounds once, where a processor without one rounds twice. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off")
#endif

typedef void kernel(char *to, const char *a, const char *b, size_t bytes);

/*
 * Each operation is one expression on vectors, whatever their width, down to a single element.
 * A comparison of vectors gives all ones in the lanes where it holds.
 */
#define PICK(mask, x, y) (((mask) & (__typeof__(mask))(x)) | (~(mask) & (__typeof__(mask))(y)))
#define ON_MIN(x, y) PICK((y) < (x), y, x)
#define ON_MAX(x, y) PICK((y) > (x), y, x)
#define ON_SUM(x, y) ((x) + (y))
#define ON_PRODUCT(x, y) ((x) * (y))
#define ON_LOGICAL_OR(x, y) ((((x) | (y)) != 0) & 1)
#define ON_LOGICAL_AND(x, y) (((x) != 0) & ((y) != 0) & 1)
#define ON_LOGICAL_XOR(x, y) ((((x) != 0) ^ ((y) != 0)) & 1)
#define ON_BIT_OR(x, y) ((x) | (y))
#define ON_BIT_AND(x, y) ((x) & (y))
#define ON_BIT_XOR(x, y) ((x) ^ (y))

#define LOOP(operation, number, width)                                                             \
    for (; bytes - at >= (width); at += (width)) {                                                 \
        typedef number vector __attribute__((vector_size(width), aligned(1), may_alias));          \
        const vector x = *(const vector *)(a + at), y = *(const vector *)(b + at);                 \
        *(vector *)(to + at) = (vector)ON_##operation(x, y);                                       \
    }

#define KERNEL(name, operation, number, width)                                                     \
    static void name(char *to, const char *a, const char *b, size_t bytes)                         \
    {                                                                                              \
        size_t at = 0;                                                                             \
        LOOP(operation, number, width)                                                             \
        LOOP(operation, number, sizeof(number))                                                    \
    }

/* SSE2 and Neon have 16 bytes. AVX-512 is left out, since it slows the application's core down. */
#ifdef __x86_64__
#define LANEWISE(operation, number)                                                                \
    KERNEL(operation##_##number, operation, number, 16)                                            \
    __attribute__((target("avx2"))) KERNEL(operation##_##number##_wide, operation, number, 32)
#define BOTH(name)                                                                                 \
    {                                                                                              \
        name, name##_wide                                                                          \
    }
#else
#define LANEWISE(operation, number) KERNEL(operation##_##number, operation, number, 16)
#define BOTH(name)                                                                                 \
    {                                                                                              \
        name, name                                                                                 \
    }
#endif

// clang-format off
/* Only an order depends on the sign. The rest is done without one, and so wraps. */
#define ANY_SIGN(X, number) X(SUM, number) X(PRODUCT, number)                                      \
    X(LOGICAL_OR, number) X(LOGICAL_AND, number) X(LOGICAL_XOR, number)                            \
    X(BIT_OR, number) X(BIT_AND, number) X(BIT_XOR, number)
#define ORDERED(X, number) X(MIN, number) X(MAX, number)
#define INTEGER(X, number, without_sign) ORDERED(X, number) ANY_SIGN(X, without_sign)
#define REAL(X, number) ORDERED(X, number) X(SUM, number) X(PRODUCT, number)

ORDERED(LANEWISE, int8_t) INTEGER(LANEWISE, uint8_t, uint8_t)
ORDERED(LANEWISE, int16_t) INTEGER(LANEWISE, uint16_t, uint16_t)
ORDERED(LANEWISE, int32_t) INTEGER(LANEWISE, uint32_t, uint32_t)
ORDERED(LANEWISE, int64_t) INTEGER(LANEWISE, uint64_t, uint64_t)
REAL(LANEWISE, float)
REAL(LANEWISE, double)
_Static_assert(__FLT_EVAL_METHOD__ == 0, "a wider intermediate would round twice");
// clang-format on

/* C's rule for a product whose parts are both NaN: an infinity times a non-zero is infinite. */
static void recover_infinity(double x[2], double y[2], bool overflowed, double product[2])
{
    bool infinite = overflowed;
    for (int i = 0; i < 2; i++) {
        double *z = i ? y : x;
        const bool is_infinite = __builtin_isinf(z[0]) || __builtin_isinf(z[1]);
        for (int part = 0; part < 2; part++)
            if (is_infinite || __builtin_isnan(z[part]))
                z[part] = __builtin_copysign(__builtin_isinf(z[part]) ? 1 : 0, z[part]);
        infinite |= is_infinite;
    }
    if (infinite) {
        product[0] = __builtin_inf() * (x[0] * y[0] - x[1] * y[1]);
        product[1] = __builtin_inf() * (x[0] * y[1] + x[1] * y[0]);
    }
}

#define COMPLEX_PRODUCT(number)                                                                    \
    static void complex_product_##number(char *to, const char *a, const char *b, size_t bytes)     \
    {                                                                                              \
        typedef number pair                                                                        \
            __attribute__((vector_size(2 * sizeof(number)), aligned(1), may_alias));               \
        for (size_t at = 0; at < bytes; at += sizeof(pair)) {                                      \
            const pair x = *(const pair *)(a + at), y = *(const pair *)(b + at);                   \
            const pair p = (pair){x[0], x[0]} * y, q = (pair){x[1], x[1]} * (pair){y[1], y[0]};    \
            pair z = p + (pair){-q[0], q[1]};                                                      \
            if (__builtin_isnan(z[0]) && __builtin_isnan(z[1])) {                                  \
                double product[2] = {z[0], z[1]};                                                  \
                recover_infinity((double[]){x[0], x[1]}, (double[]){y[0], y[1]},                   \
                                 __builtin_isinf(p[0]) || __builtin_isinf(p[1]) ||                 \
                                     __builtin_isinf(q[0]) || __builtin_isinf(q[1]),               \
                                 product);                                                         \
                z = (pair){(number)product[0], (number)product[1]};                                \
            }                                                                                      \
            *(pair *)(to + at) = z;                                                                \
        }                                                                                          \
    }

COMPLEX_PRODUCT(float)
COMPLEX_PRODUCT(double)

/* The winner is copied whole, so that a result's padding too is the same wherever it is made. */
#define LOCATION(name, pair, beats)                                                                \
    static void name(char *to, const char *a, const char *b, size_t bytes)                         \
    {                                                                                              \
        for (size_t at = 0; at < bytes; at += sizeof(struct pair)) {                               \
            struct pair x, y;                                                                      \
            char winner[sizeof x];                                                                 \
            __builtin_memcpy(&x, a + at, sizeof x);                                                \
            __builtin_memcpy(&y, b + at, sizeof y);                                                \
            const bool second =                                                                    \
                y.value beats x.value || (y.value == x.value && y.location < x.location);          \
            __builtin_memcpy(winner, (second ? b : a) + at, sizeof winner);                        \
            __builtin_memcpy(to + at, winner, sizeof winner);                                      \
        }                                                                                          \
    }

#define PAIR(pair, value_type, location_type)                                                      \
    struct pair {                                                                                  \
        value_type value;                                                                          \
        location_type location;                                                                    \
    };                                                                                             \
    LOCATION(min_##pair, pair, <)                                                                  \
    LOCATION(max_##pair, pair, >)

PAIR(int16_int32, int16_t, int32_t)
PAIR(int32_int32, int32_t, int32_t)
PAIR(int64_int32, int64_t, int32_t)
PAIR(float_int32, float, int32_t)
PAIR(double_int32, double, int32_t)
PAIR(float_float, float, float)
PAIR(double_double, double, double)

// clang-format off
#define ENTRY(operation, number) [REDUCE_##operation] = BOTH(operation##_##number),
#define INTEGER_ROW(number, without_sign) {sizeof(number), {INTEGER(ENTRY, number, without_sign)}}
#define COMPLEX_ROW(number) {2 * sizeof(number), {ENTRY(SUM, number)                               \
    [REDUCE_PRODUCT] = {complex_product_##number, complex_product_##number}}}
#define PAIR_ROW(pair) {sizeof(struct pair), {[REDUCE_MIN_LOCATION] = {min_##pair, min_##pair},    \
    [REDUCE_MAX_LOCATION] = {max_##pair, max_##pair}}}
// clang-format on

static const struct {
    size_t element;
    struct {
        kernel *baseline, *wide;
    } operations[REDUCE_OPERATIONS];
} types[REDUCE_TYPES] = {
    [REDUCE_INT8] = INTEGER_ROW(int8_t, uint8_t),
    [REDUCE_UINT8] = INTEGER_ROW(uint8_t, uint8_t),
    [REDUCE_INT16] = INTEGER_ROW(int16_t, uint16_t),
    [REDUCE_UINT16] = INTEGER_ROW(uint16_t, uint16_t),
    [REDUCE_INT32] = INTEGER_ROW(int32_t, uint32_t),
    [REDUCE_UINT32] = INTEGER_ROW(uint32_t, uint32_t),
    [REDUCE_INT64] = INTEGER_ROW(int64_t, uint64_t),
    [REDUCE_UINT64] = INTEGER_ROW(uint64_t, uint64_t),
    [REDUCE_FLOAT] = {sizeof(float), {REAL(ENTRY, float)}},
    [REDUCE_DOUBLE] = {sizeof(double), {REAL(ENTRY, double)}},
    [REDUCE_FLOAT_COMPLEX] = COMPLEX_ROW(float),
    [REDUCE_DOUBLE_COMPLEX] = COMPLEX_ROW(double),
    [REDUCE_INT16_INT32] = PAIR_ROW(int16_int32),
    [REDUCE_INT32_INT32] = PAIR_ROW(int32_int32),
    [REDUCE_INT64_INT32] = PAIR_ROW(int64_int32),
    [REDUCE_FLOAT_INT32] = PAIR_ROW(float_int32),
    [REDUCE_DOUBLE_INT32] = PAIR_ROW(double_int32),
    [REDUCE_FLOAT_FLOAT] = PAIR_ROW(float_float),
    [REDUCE_DOUBLE_DOUBLE] = PAIR_ROW(double_double),
};

#if defined(__x86_64__)
/* The low six bits of MXCSR only record exceptions. */
enum { DEFAULT_MODE = 0x1f80, MODE_BITS = 0xffc0 };

static uint64_t get_mode(void)
{
    uint32_t mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return mode;
}

static void set_mode(uint64_t mode)
{
    const uint32_t word = (uint32_t)mode;
    __asm__ volatile("ldmxcsr %0" : : "m"(word) : "memory");
}

static bool detect_avx2(void)
{
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_AVX))
        return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    const bool kernel_saves_registers = (a & 6) == 6;
    return kernel_saves_registers && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}

static bool has_wide_vectors(void)
{
    enum { UNKNOWN, ABSENT, PRESENT };
    static atomic_int known;
    if (atomic_load_explicit(&known, memory_order_relaxed) == UNKNOWN)
        atomic_store_explicit(&known, detect_avx2() ? PRESENT : ABSENT, memory_order_relaxed);
    return atomic_load_explicit(&known, memory_order_relaxed) == PRESENT;
}
#else
enum { DEFAULT_MODE = 0, MODE_BITS = 0x7ffffff };

static uint64_t get_mode(void)
{
    uint64_t mode = DEFAULT_MODE;
#ifdef __aarch64__
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

static void set_mode(uint64_t mode)
{
#ifdef __aarch64__
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#endif
    (void)mode;
}

static bool has_wide_vectors(void)
{
    return false;
}
#endif

size_t reduce_element(uint32_t operation, uint32_t type)
{
    if (type >= REDUCE_TYPES || operation >= REDUCE_OPERATIONS ||
        !types[type].operations[operation].baseline)
        return 0;
    return types[type].element;
}

/* The thread may be another rank's, and may round its own way, flush to zero, or trap. */
static void apply(uint32_t operation, uint32_t type, void *to, const void *a, const void *b,
                  size_t bytes, bool wide)
{
    ASSERT(reduce_element(operation, type) && bytes % types[type].element == 0);
    kernel *run =
        wide ? types[type].operations[operation].wide : types[type].operations[operation].baseline;
    const uint64_t mode = type > REDUCE_UINT64 ? get_mode() : DEFAULT_MODE;
    const bool unusual = (mode & MODE_BITS) != DEFAULT_MODE;
    if (unusual)
        set_mode(DEFAULT_MODE);
    run(to, a, b, bytes);
    if (unusual)
        set_mode(mode);
}

void reduce_apply(uint32_t operation, uint32_t type, void *to, const void *a, const void *b,
                  size_t bytes)
{
    apply(operation, type, to, a, b, bytes, bytes >= 64 && has_wide_vectors());
}

void reduce_apply_baseline(uint32_t operation, uint32_t type, void *to, const void *a,
                           const void *b, size_t bytes)
{
    apply(operation, type, to, a, b, bytes, false);
}
