/* MPI's requests for accesses. One access may be several of Weir's, each with its completion. */
#ifndef WEIR_OSC_REQUEST_H
#define WEIR_OSC_REQUEST_H

#include "host/adapters/osc/module.h"

/* Makes a request, and has the transfer complete it. NULL if memory has run out. */
ompi_request_t *access_request_open(ompi_win_t *win, struct weir_transfer *transfer);

/* So many transfers have started. With an error `code`, which it returns, there is no `result`. */
int access_request_issue(ompi_request_t *handle, size_t transfers, int code,
                         ompi_request_t **result);

#endif
