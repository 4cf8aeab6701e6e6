/* Memory regions. One gets its key when it has been bound to an endpoint and enabled. */
#ifndef WEIR_OFI_REGION_H
#define WEIR_OFI_REGION_H

#include "endpoint_state.h"

extern struct fi_ops_mr region_operations;

/* Retires the keys of a closing endpoint's regions. Their handles stay valid until closed. */
void region_detach_all(struct endpoint *endpoint);

#endif
