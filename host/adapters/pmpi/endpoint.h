/* The layer's one endpoint. The first window opens it, and MPI_Finalize() closes it. */
#ifndef WEIR_MPI_ENDPOINT_H
#define WEIR_MPI_ENDPOINT_H

#include <stdbool.h>
#include <weir.h>

/* NULL on failure, with the cause in weir_last_error(). Release it once for each success. */
weir_endpoint *layer_endpoint_hold(bool *threaded);
void layer_endpoint_release(void);

#endif
