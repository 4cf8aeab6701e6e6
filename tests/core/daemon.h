/* A weir-dpu of the test's own. */
#ifndef WEIR_TESTS_CORE_DAEMON_H
#define WEIR_TESTS_CORE_DAEMON_H

#include <sys/types.h>

/* Returns once it is ready. Endpoints that open from then on use it, or fail. */
pid_t daemon_start(const char *program);

/* Sends it the signal, unless that is zero, and returns its wait status. */
int daemon_end(pid_t daemon, int signal);

#endif
