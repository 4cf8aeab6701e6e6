/* Completion counters. */
#ifndef WEIR_OFI_COUNTER_H
#define WEIR_OFI_COUNTER_H

#include "provider.h"

struct counter {
    struct fid_cntr handle;
    struct domain *domain;
    uint64_t successes, failures;
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attributes,
                 struct fid_cntr **result, void *context);

#endif
