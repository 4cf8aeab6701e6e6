#ifndef WEIR_BASE_FILE_H
#define WEIR_BASE_FILE_H

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Use this for access(), which judges by the real user and without capabilities, and so refuses
 * what open() and exec() allow. Before Linux 5.8 faccessat() does too. False leaves errno set.
 */
static inline bool file_allows(const char *path, int mode)
{
    struct stat file;
    return mode == F_OK ? stat(path, &file) == 0 : faccessat(AT_FDCWD, path, mode, AT_EACCESS) == 0;
}

#endif
