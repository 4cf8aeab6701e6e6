/* Messages on standard error, and allocations that end the program when they fail. */
#ifndef WEIR_CLI_COMPLAIN_H
#define WEIR_CLI_COMPLAIN_H

/* Prints "weir: TEXT" on standard error. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

/* The same as a hook for weir_set_log(). */
void complain_of_log(void *context, int level, const char *text);

/* Returns its argument, or ends the program if an allocation gave NULL. */
__attribute__((returns_nonnull)) void *allocated(void *memory);

/* The caller frees the result. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *text_printf(const char *format, ...);

#endif
