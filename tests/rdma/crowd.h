/*
 * Thousands of peers for one transport, on the mlx5 model. A whole transport for each would not fit
 * a machine, so the members of one host share a transport's queues, and speak the wire themselves.
 * They send and take short messages, and know no operations. Any failure ends the process.
 */
#ifndef WEIR_TESTS_RDMA_CROWD_H
#define WEIR_TESTS_RDMA_CROWD_H

#include "host/transport/rdma/rdma.h"

enum { CROWD_FIRST_HOST = 2, CROWD_MOST_HOSTS = 250, CROWD_MOST_PAYLOAD = 256 };

#define CROWD_IDENTITY UINT64_C(0x100000000) /* plus a member's index */

struct crowd;

typedef void crowd_handler(void *context, unsigned member, const struct transport_header *header,
                           const void *payload, size_t length);

/* `kind` must agree with the server's on XRC. The members connect as crowd_poll() is called. */
struct crowd *crowd_open(const struct transport_contact *server, enum rdma_kind kind,
                         unsigned members, unsigned per_host, crowd_handler *handler,
                         void *context);
/* Returns zero if there was nothing to do. */
int crowd_poll(struct crowd *crowd);
unsigned crowd_joined(const struct crowd *crowd);
/* Those whose connection the server has ended. */
unsigned crowd_ended(const struct crowd *crowd);
/* False if the member has no connection, credit or room now. */
bool crowd_send(struct crowd *crowd, unsigned member, const struct transport_header *header,
                const void *payload, size_t length);
/* Each member that still has a connection leaves in good order. */
void crowd_close(struct crowd *crowd);

#endif
