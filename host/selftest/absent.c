/* The self-test of a build without rdma-core, where opening a transport says so. */
#include "host/selftest/selftest.h"

int self_test_ports(const struct rdma_config *only, struct findings *findings)
{
    (void)findings;
    return rdma_transport_open(NULL, only, NULL);
}

int self_test_reach(const struct rdma_config *config, const struct transport_contact *daemon)
{
    (void)daemon;
    return rdma_transport_open(NULL, config, NULL);
}
