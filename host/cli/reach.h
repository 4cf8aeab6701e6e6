/* What a command line says about where its processes will run. */
#ifndef WEIR_CLI_REACH_H
#define WEIR_CLI_REACH_H

#include <stdbool.h>

enum reach {
    REACH_THIS_HOST,   /* a launcher that was given no other host, or a program that is none */
    REACH_OTHER_HOSTS, /* a launcher with hosts, or anything inside a scheduler's allocation */
    REACH_UNKNOWN,     /* a script, which may do either */
};

enum reach command_reach(char *const *words);

/* Whether the command itself is mpirun or its like. */
bool command_is_launcher(char *const *words);

/* The file that execvp() would run, or NULL. The caller frees it. */
char *find_in_path(const char *name);

#endif
