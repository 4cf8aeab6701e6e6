/* What `weir info --self-test` tries on the RDMA cards of this machine. */
#ifndef WEIR_SELFTEST_H
#define WEIR_SELFTEST_H

#include "host/transport/rdma/rdma.h"

enum verdict {
    VERDICT_OK,
    VERDICT_SKIPPED,
    VERDICT_MISSING, /* Weir works without it, but worse */
    VERDICT_FAILED,
    VERDICTS,
};

struct findings {
    void (*line)(void *context, const char *text); /* gets each as it is known */
    void *context;
    int counts[VERDICTS];
};

/* Unless all is well, `text` has the cause and the remedy. */
void findings_add(struct findings *findings, const char *subject, const char *check,
                  enum verdict verdict, const char *text);

/* Tests the ports that `only` allows. WEIR_ENOTFOUND if there is none. */
int self_test_ports(const struct rdma_config *only, struct findings *findings);

/* Whether a daemon answers over RDMA, on the port that a rank would take. Takes a bounded time. */
int self_test_reach(const struct rdma_config *config, const struct transport_contact *daemon);

#endif
