/* The groups of checks. Each takes a config that names one port and one kind of transport. */
#ifndef WEIR_SELFTEST_PARTS_H
#define WEIR_SELFTEST_PARTS_H

#include "host/base/base.h"
#include "host/selftest/selftest.h"

/* The card gives up first, so that its own cause is the one reported. */
enum { CHECK_RETRY_TIMEOUT = 3 };
#define CHECK_WAIT (6 * SECOND)

/* paths.c: moves data in every way that the transport has. */
void check_paths(const struct rdma_config *config, const char *subject, struct findings *findings);
/* card.c: what the transport assumes of a card's errors and events. */
void check_card(const struct rdma_config *config, const char *subject, struct findings *findings);
/* aliases.c */
void check_aliases(const struct rdma_config *config, const char *subject,
                   struct findings *findings);

#endif
