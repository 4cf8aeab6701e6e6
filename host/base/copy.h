/* Copies that avoid a library call for the few bytes that most messages have. */
#ifndef WEIR_BASE_COPY_H
#define WEIR_BASE_COPY_H

#include <string.h>

enum { SMALL_COPY = 32 };

static inline __attribute__((always_inline)) void copy_ends(char *to, const char *from,
                                                            size_t length, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + length - width, from + length - width, width);
}

/* At most SMALL_COPY bytes. With none, the pointers may be NULL. */
static inline __attribute__((always_inline)) void copy_small(void *to, const void *from,
                                                             size_t length)
{
    if (length >= 16)
        copy_ends(to, from, length, 16);
    else if (length >= 8)
        copy_ends(to, from, length, 8);
    else if (length >= 4)
        copy_ends(to, from, length, 4);
    else if (length >= 2)
        copy_ends(to, from, length, 2);
    else if (length)
        memcpy(to, from, 1);
}

static inline __attribute__((always_inline)) void copy_bytes(void *to, const void *from,
                                                             size_t length)
{
    if (length <= SMALL_COPY)
        copy_small(to, from, length);
    else
        memcpy(to, from, length);
}

#endif
