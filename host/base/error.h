/* The one error convention: a negative WEIR_E* code, and a sentence with the cause and remedy. */
#ifndef WEIR_BASE_ERROR_H
#define WEIR_BASE_ERROR_H

#include <weir.h>

enum { ERROR_TEXT_SIZE = 512 };

/* Sets what weir_last_error() says on this thread. The arguments may include its present text. */
__attribute__((cold, format(printf, 1, 2))) void error_describe(const char *format, ...);

/* Describes the error and yields `status`: `return FAIL(WEIR_EINVAL, "...")`. */
#define FAIL(status, ...) (error_describe(__VA_ARGS__), (status))

/* Passes a line to the log hook, if there is one. `level` is an enum weir_log_level. */
__attribute__((cold, format(printf, 2, 3))) void log_line(int level, const char *format, ...);

/* Drops lines that are less severe than this. It holds for the whole process. */
void log_set_level(int level);

#endif
