#include "host/trace/printable.h"

#include <stdbool.h>
#include <stdint.h>

/* The length of the character at `text`, or zero if it is malformed or a control. */
static size_t printable_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (*text < 0x80)
        return *text >= ' ' && *text != 0x7f;
    const size_t length = *text >= 0xf8 ? 0 : (size_t)__builtin_clz(~((uint32_t)*text << 24));
    if (length < 2)
        return 0;
    uint32_t code = *text & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    const bool surrogate = code >= 0xd800 && code < 0xe000;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void make_printable(char *text, size_t size)
{
    text[size - 1] = '\0';
    while (*text) {
        const size_t length = printable_length((unsigned char *)text);
        if (length)
            text += length;
        else
            *text++ = '?';
    }
}
