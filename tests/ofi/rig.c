#include "rig.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void rig_install(void)
{
    setenv("FI_PROVIDER_PATH", PLUGINS, 1);
}

struct fi_info *rig_hints(void)
{
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_TAGGED | FI_MSG | FI_MULTI_RECV | FI_SOURCE;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup("weir");
    return hints;
}

static struct port port_open(struct rig *rig, struct shape shape, fi_addr_t place)
{
    struct port port = {0};
    struct fi_cq_attr queue = {.format = shape.format ? shape.format : FI_CQ_FORMAT_TAGGED,
                               .wait_obj = FI_WAIT_UNSPEC,
                               .wait_cond = FI_CQ_COND_THRESHOLD};
    uint64_t selective = shape.selective ? FI_SELECTIVE_COMPLETION : 0;
    OK(fi_endpoint(rig->domain, rig->info, &port.endpoint, NULL));
    OK(fi_cq_open(rig->domain, &queue, &port.sends, NULL));
    port.receives = port.sends;
    if (shape.split_queues)
        OK(fi_cq_open(rig->domain, &queue, &port.receives, NULL));
    OK(fi_ep_bind(port.endpoint, &port.sends->fid, FI_TRANSMIT | selective));
    OK(fi_ep_bind(port.endpoint, &port.receives->fid, FI_RECV | selective));
    if (shape.counters) {
        struct fi_cntr_attr counter = {.wait_obj = FI_WAIT_UNSPEC};
        OK(fi_cntr_open(rig->domain, &counter, &port.sent, NULL));
        OK(fi_cntr_open(rig->domain, &counter, &port.received, NULL));
        OK(fi_ep_bind(port.endpoint, &port.sent->fid, FI_SEND | FI_WRITE));
        OK(fi_ep_bind(port.endpoint, &port.received->fid, FI_RECV | FI_READ));
    }
    OK(fi_ep_bind(port.endpoint, &rig->vector->fid, 0));
    OK(fi_enable(port.endpoint));

    char address[ADDRESS_SIZE];
    size_t size = sizeof address;
    fi_addr_t given;
    OK(fi_getname(&port.endpoint->fid, address, &size));
    assert_int_equal(fi_av_insert(rig->vector, address, 1, &given, 0, NULL), 1);
    assert_int_equal(given, place);
    return port;
}

struct rig rig_open(struct shape shape)
{
    struct rig rig = {0};
    rig_install();
    struct fi_info *hints = rig_hints();
    hints->caps |= shape.undirected ? 0 : FI_DIRECTED_RECV;
    hints->caps |= shape.region_mode ? FI_RMA | FI_ATOMIC : 0;
    hints->domain_attr->mr_mode = shape.region_mode;
    hints->domain_attr->threading = shape.thread_safe ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
    OK(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &rig.info));
    fi_freeinfo(hints);
    OK(fi_fabric(rig.info->fabric_attr, &rig.fabric, NULL));
    OK(fi_domain(rig.fabric, rig.info, &rig.domain, NULL));
    OK(fi_av_open(rig.domain, &(struct fi_av_attr){.type = shape.vector_type}, &rig.vector, NULL));
    rig.sender = port_open(&rig, shape, SENDER);
    rig.receiver = port_open(&rig, shape, RECEIVER);
    return rig;
}

void port_close(struct port *port)
{
    if (!port->endpoint)
        return;
    OK(fi_close(&port->endpoint->fid));
    if (port->receives != port->sends)
        OK(fi_close(&port->receives->fid));
    OK(fi_close(&port->sends->fid));
    if (port->sent) {
        OK(fi_close(&port->sent->fid));
        OK(fi_close(&port->received->fid));
    }
    *port = (struct port){0};
}

void rig_close(struct rig *rig)
{
    port_close(&rig->sender);
    port_close(&rig->receiver);
    OK(fi_close(&rig->vector->fid));
    OK(fi_close(&rig->domain->fid));
    OK(fi_close(&rig->fabric->fid));
    fi_freeinfo(rig->info);
}

/* The endpoint that feeds `spared` is left to its reader, so that the direct path is tested. */
static void progress_beside(struct rig *rig, const struct fid_cq *spared)
{
    struct port *ports[] = {&rig->sender, &rig->receiver};
    for (int i = 0; i < 2; i++)
        if (ports[i]->endpoint && ports[i]->sends != spared)
            fi_cq_read(ports[i]->sends, NULL, 0);
    sched_yield();
}

void rig_progress(struct rig *rig)
{
    progress_beside(rig, NULL);
}

struct fi_cq_err_entry rig_next(struct rig *rig, struct fid_cq *queue)
{
    struct fi_cq_err_entry entry = {0};
    time_t deadline = time(NULL) + PATIENCE_MS / 1000;
    ssize_t result;
    while ((result = fi_cq_read(queue, &entry, 1)) == -FI_EAGAIN && time(NULL) < deadline)
        progress_beside(rig, queue);
    if (result == -FI_EAVAIL)
        result = fi_cq_readerr(queue, &entry, 0);
    assert_int_equal(result, 1);
    return entry;
}

struct fi_cq_err_entry rig_expect(struct rig *rig, struct fid_cq *queue, void *context, int error)
{
    struct fi_cq_err_entry entry = rig_next(rig, queue);
    assert_int_equal(entry.err, error);
    assert_ptr_equal(entry.op_context, context);
    return entry;
}

void rig_expect_nothing(struct rig *rig, struct fid_cq *queue)
{
    struct fi_cq_tagged_entry entry;
    for (int i = 0; i < 50; i++) {
        progress_beside(rig, queue);
        REFUSED(fi_cq_read(queue, &entry, 1), FI_EAGAIN);
    }
}

ssize_t post_tagged(struct port *port, struct iovec buffer, uint64_t tag, uint64_t flags,
                    void *context)
{
    struct fi_msg_tagged message = {&buffer, NULL, 1, SENDER, tag, 0, context, 0};
    return fi_trecvmsg(port->endpoint, &message, flags);
}

ssize_t send_tagged(struct port *port, struct iovec buffer, uint64_t tag, uint64_t flags,
                    void *context)
{
    struct fi_msg_tagged message = {&buffer, NULL, 1, RECEIVER, tag, 0, context, tag + 1000};
    return fi_tsendmsg(port->endpoint, &message, flags);
}
