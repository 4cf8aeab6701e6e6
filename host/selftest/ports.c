/* Runs the checks on each port, and names what a port or its machine lacks. */
#include <stdio.h>

#include "host/base/error.h"
#include "host/memory/limit.h"
#include "host/memory/watch.h"
#include "host/selftest/parts.h"
#include "host/transport/rdma/device.h"

/* Below this, the buffers of an ordinary job do not stay registered. */
enum { AMPLE_LOCKED_MEMORY = 64 << 20 };

struct session {
    const struct rdma_config *only;
    struct findings *findings;
    int ports;
};

/* These checks stay on one port, so they would pass where no other host can be reached. */
static void name_gaps(const struct rdma_port *port, const char *subject, struct findings *findings)
{
    const struct wire_route route = rdma_port_route(port, 0);
    if (rdma_route_is_link_local(&route))
        findings_add(findings, subject, "address", VERDICT_MISSING,
                     "its GID is link-local, which hosts with IP addresses do not reach; give its "
                     "interface an address in their subnet (on a BlueField, the sub-function's)");
    if (rdma_port_is_limited(port))
        findings_add(findings, subject, "partition", VERDICT_MISSING,
                     "it is a limited member, and reaches only full ones; ask the fabric's manager "
                     "for full membership");
    if (port->mlx5 && !(port->limits.device_cap_flags & IBV_DEVICE_XRC))
        findings_add(
            findings, subject, "XRC", VERDICT_MISSING,
            "each peer takes a queue pair, and hosts that have XRC refuse this one; enable "
            "it in the firmware, or give every rank and daemon --transport verbs");
}

static void test_transport(const struct session *session, const struct rdma_port *port,
                           enum rdma_kind kind, bool with_aliases)
{
    struct rdma_config config = *session->only;
    config.kind = kind;
    config.device = port->device;
    config.port = port->number;
    config.gid_index = port->gid_index;
    config.retry_timeout = CHECK_RETRY_TIMEOUT;
    config.slots = 2;
    char subject[RDMA_PORT_TEXT_SIZE];
    snprintf(subject, sizeof subject, "%s port %d, %s", port->device, port->number,
             kind == RDMA_MLX5 ? "mlx5" : "verbs");
    check_paths(&config, subject, session->findings);
    check_card(&config, subject, session->findings);
    if (with_aliases)
        check_aliases(&config, subject, session->findings);
}

static void test_port(void *context, const struct rdma_port *port)
{
    struct session *session = context;
    const enum rdma_kind kind = session->only->kind;
    char subject[RDMA_PORT_TEXT_SIZE];
    snprintf(subject, sizeof subject, "%s port %d", port->device, port->number);
    if (*port->obstacle) {
        findings_add(session->findings, subject, "", VERDICT_SKIPPED, port->obstacle);
        return;
    }
    session->ports++;
    name_gaps(port, subject, session->findings);
    if (kind != RDMA_MLX5)
        test_transport(session, port, RDMA_VERBS, kind == RDMA_VERBS && port->mlx5);
    if (kind != RDMA_VERBS && port->mlx5)
        test_transport(session, port, RDMA_MLX5, true);
}

static void ignore_change(void)
{
}

static void check_machine(struct findings *findings)
{
    char text[ERROR_TEXT_SIZE];
    const size_t limit = limit_of_system();
    snprintf(text, sizeof text,
             "a rank may pin only %zu KiB, so large messages are copied in pieces; " RAISE_MEMLOCK,
             limit >> 10);
    findings_add(findings, "locked memory", "",
                 limit < AMPLE_LOCKED_MEMORY ? VERDICT_MISSING : VERDICT_OK, text);
    watch_start(ignore_change);
    const char *obstacle = watch_obstacle();
    snprintf(text, sizeof text,
             "there is no userfaultfd (%s), so each large buffer is copied or pinned afresh; it "
             "takes Linux 5.11, or 6.10 on arm64, and a container that allows it",
             obstacle ? obstacle : "");
    findings_add(findings, "registration cache", "", obstacle ? VERDICT_MISSING : VERDICT_OK, text);
}

int self_test_ports(const struct rdma_config *only, struct findings *findings)
{
    struct session session = {only, findings, 0};
    const int status = rdma_survey(only, test_port, &session);
    if (status)
        return status;
    if (!session.ports)
        return FAIL(WEIR_ENOTFOUND, "no RDMA port can be used, so nothing was tested");
    check_machine(findings);
    return WEIR_OK;
}
