/* Weir's errors in libfabric's terms. MPI libraries show only a code, so the cause is printed. */
#ifndef WEIR_OFI_ERRORS_H
#define WEIR_OFI_ERRORS_H

#include "host/adapters/common/log.h"

#include <stddef.h>

enum { REASON_SIZE = 512 };

/* The positive FI_E* code for a WEIR_E* code. */
int errors_code(int status);

/* For a call into Weir that has just failed: prints the cause, and gives the -FI_E* code. */
__attribute__((cold)) int errors_of_call(int status);

/* The same for the provider's own memory. Open MPI 5 would retry some of these in silence. */
__attribute__((cold)) int errors_out_of_memory(const char *what);

/* What fi_cq_strerror() and fi_eq_strerror() return. `reason` and `buffer` may be NULL. */
const char *errors_text(int status, const char *reason, char *buffer, size_t size);

#endif
