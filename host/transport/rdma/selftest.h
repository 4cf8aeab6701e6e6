/* What `weir info --self-test` runs: every path of every RDMA port, within this machine. */
#ifndef WEIR_TRANSPORT_RDMA_SELFTEST_H
#define WEIR_TRANSPORT_RDMA_SELFTEST_H

#include "host/transport/rdma/rdma.h"

/*
 * Tests the ports that `only` allows, and passes `line` one result for each path as it is known.
 * Returns WEIR_OK if all work, WEIR_ENOTFOUND if there is nothing to test, or WEIR_ESYSTEM.
 */
int rdma_self_test(const struct rdma_config *only, void (*line)(void *context, const char *text),
                   void *context);

#endif
