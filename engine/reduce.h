/*
 * MPI's built-in reductions. A result depends only on the operands and their order: not on the
 * processor, its vector width, or the rounding mode of the thread. The bits of a NaN are exempt.
 */
#ifndef WEIR_ENGINE_REDUCE_H
#define WEIR_ENGINE_REDUCE_H

#include <stddef.h>
#include <stdint.h>

/* Types and operations have the numbers that the public headers give them. */
enum reduce_type {
    REDUCE_INT8 = 1,
    REDUCE_UINT8 = 2,
    REDUCE_INT16 = 3,
    REDUCE_UINT16 = 4,
    REDUCE_INT32 = 5,
    REDUCE_UINT32 = 6,
    REDUCE_INT64 = 7,
    REDUCE_UINT64 = 8,
    REDUCE_FLOAT = 9,
    REDUCE_DOUBLE = 10,
    REDUCE_FLOAT_COMPLEX = 11,
    REDUCE_DOUBLE_COMPLEX = 12,
    /* The format of long double differs between processors, so the engine refuses these two. */
    REDUCE_LONG_DOUBLE = 13,
    REDUCE_LONG_DOUBLE_COMPLEX = 14,
    /* A value and its location, laid out as a C struct. An element includes its padding. */
    REDUCE_INT16_INT32 = 15,
    REDUCE_INT32_INT32 = 16,
    REDUCE_INT64_INT32 = 17,
    REDUCE_FLOAT_INT32 = 18,
    REDUCE_DOUBLE_INT32 = 19,
    REDUCE_FLOAT_FLOAT = 20,
    REDUCE_DOUBLE_DOUBLE = 21,
    REDUCE_LONG_DOUBLE_INT32 = 22, /* refused as well */
    REDUCE_TYPES,
};

enum reduce_operation {
    REDUCE_MIN = 1, /* this and the next keep `a` unless `b` is strictly better */
    REDUCE_MAX = 2,
    REDUCE_SUM = 3, /* this and the next wrap on integers */
    REDUCE_PRODUCT = 4,
    REDUCE_LOGICAL_OR = 5, /* these three take any integer type, and give 0 or 1 */
    REDUCE_LOGICAL_AND = 6,
    REDUCE_LOGICAL_XOR = 7,
    REDUCE_BIT_OR = 8,
    REDUCE_BIT_AND = 9,
    REDUCE_BIT_XOR = 10,
    REDUCE_MIN_LOCATION = 20, /* among equal values, the lowest location wins */
    REDUCE_MAX_LOCATION = 21,
    REDUCE_OPERATIONS,
};

/* The size of an element, or zero if the engine lacks this operation on this type. Takes any input.
 */
size_t reduce_element(uint32_t operation, uint32_t type);

/*
 * to[i] = a[i] operation b[i], over `bytes`, which is a whole number of elements. `to` may be `a`
 * or `b`, and overlaps them in no other way. Nothing need be aligned.
 */
void reduce_apply(uint32_t operation, uint32_t type, void *to, const void *a, const void *b,
                  size_t bytes);

/* The same, with only the instructions that every processor of this architecture has. */
void reduce_apply_baseline(uint32_t operation, uint32_t type, void *to, const void *a,
                           const void *b, size_t bytes);

#endif
