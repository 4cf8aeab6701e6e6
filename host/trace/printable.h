#ifndef WEIR_TRACE_PRINTABLE_H
#define WEIR_TRACE_PRINTABLE_H

#include <stddef.h>

/* Ends a name from outside within `size` bytes, and puts ? for all but printable UTF-8. */
void make_printable(char *text, size_t size);

#endif
