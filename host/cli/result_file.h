#ifndef WEIR_CLI_RESULT_FILE_H
#define WEIR_CLI_RESULT_FILE_H

#include <stdbool.h>
#include <stdio.h>

/* Opens a file that the user has named for a result. NULL with errno set. */
FILE *result_file_open(const char *path);

/* Whether the path is /dev/stdout or /dev/stderr. */
bool result_file_is_standard(const char *path);

/* Closes it. False, after a complaint that names the option, if anything could not be written. */
bool result_file_close(FILE *file, const char *option, const char *path);

#endif
