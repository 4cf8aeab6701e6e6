/* Two endpoints of the provider in one process, reached only through libfabric. */
#ifndef WEIR_TESTS_OFI_RIG_H
#define WEIR_TESTS_OFI_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#define API_VERSION FI_VERSION(1, 9)
#define OK(call) assert_int_equal((call), 0)
#define REFUSED(call, code) assert_int_equal((ssize_t)(call), -(code))

enum { ADDRESS_SIZE = 64, LARGE = 1 << 20, PATIENCE_MS = 60000 };

/* The endpoints' places in their shared address vector. */
enum { SENDER, RECEIVER };

/* All zero is what Open MPI sets up. */
struct shape {
    bool thread_safe, split_queues, selective, counters, undirected;
    int region_mode; /* if set, the endpoints have FI_RMA and FI_ATOMIC */
    enum fi_cq_format format;
    enum fi_av_type vector_type;
};

struct port {
    struct fid_ep *endpoint;
    struct fid_cq *sends, *receives;  /* the same, unless the queues are split */
    struct fid_cntr *sent, *received; /* they also count writes and reads */
};

struct rig {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *vector;
    struct port sender, receiver;
};

/* Lets libfabric find the provider. It must precede any call into libfabric. */
void rig_install(void);

struct fi_info *rig_hints(void);
struct rig rig_open(struct shape shape);
void rig_close(struct rig *rig);
void port_close(struct port *port);

/* Lets both endpoints make progress, and takes no entry. */
void rig_progress(struct rig *rig);

/* Waits for the queue's next entry, good or bad. */
struct fi_cq_err_entry rig_next(struct rig *rig, struct fid_cq *queue);

/* The same, and checks its context and error. */
struct fi_cq_err_entry rig_expect(struct rig *rig, struct fid_cq *queue, void *context, int error);

void rig_expect_nothing(struct rig *rig, struct fid_cq *queue);

ssize_t post_tagged(struct port *port, struct iovec buffer, uint64_t tag, uint64_t flags,
                    void *context);
ssize_t send_tagged(struct port *port, struct iovec buffer, uint64_t tag, uint64_t flags,
                    void *context);

#define PIECE(object) ((struct iovec){&(object), sizeof(object)})
#define NO_PIECE ((struct iovec){NULL, 0})

#endif
