/* What a process holds, and what the dead have left. */
#ifndef WEIR_TESTS_CORE_LEFTOVERS_H
#define WEIR_TESTS_CORE_LEFTOVERS_H

#include <stddef.h>
#include <sys/types.h>

size_t open_descriptors(void);

/* System V segments that this process created, and that still exist. */
size_t segments_made_by(pid_t process);
size_t segments_attached(void);

#endif
