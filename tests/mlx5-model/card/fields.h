/* Fields of the firmware's commands: big-endian, and named by their offset and width in bits. */
#ifndef MLX5_MODEL_FIELDS_H
#define MLX5_MODEL_FIELDS_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t field_get(const uint8_t *bytes, size_t offset, unsigned width)
{
    uint64_t value = 0;
    for (size_t bit = offset; bit < offset + width; bit++)
        value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

static inline void field_put(uint8_t *bytes, size_t offset, unsigned width, uint64_t value)
{
    for (size_t bit = offset + width; bit-- > offset; value >>= 1) {
        unsigned mask = 0x80U >> bit % 8;
        bytes[bit / 8] = (uint8_t)(value & 1 ? bytes[bit / 8] | mask : bytes[bit / 8] & ~mask);
    }
}

/* Clears the field, so that whatever is left of a command in the end was not understood. */
static inline uint64_t field_take(uint8_t *bytes, size_t offset, unsigned width)
{
    uint64_t value = field_get(bytes, offset, width);
    field_put(bytes, offset, width, 0);
    return value;
}

#endif
