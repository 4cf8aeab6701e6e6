/*
 * A card cannot answer for a process that it has no connection to, so before the handshake a
 * stopped peer is as silent as one that has gone. On one host the kernel can tell them apart: each
 * endpoint holds an abstract socket that is named after its route, and takes no data.
 */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "host/transport/rdma/parts.h"

static socklen_t name_of(const struct wire_route *route, struct sockaddr_un *name)
{
    static const char prefix[] = "\0weir-rdma-", digits[] = "0123456789abcdef";
    const uint8_t *bytes = (const uint8_t *)route;
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    char *end = mempcpy(name->sun_path, prefix, sizeof prefix - 1);
    for (size_t index = 0; index < sizeof *route; index++) {
        *end++ = digits[bytes[index] / 16];
        *end++ = digits[bytes[index] % 16];
    }
    return (socklen_t)(end - (char *)name);
}

int rdma_liveness_open(struct rdma *rdma)
{
    struct stat namespace;
    if (stat("/proc/thread-self/ns/net", &namespace) == 0)
        rdma->route.namespace_tag = 1 + namespace.st_ino % (WIRE_NAMESPACES - 1);
    struct sockaddr_un name;
    const socklen_t length = name_of(&rdma->route, &name);
    const int fd = rdma->liveness_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    /* A child of the route's last owner may still hold the name. */
    if (fd < 0 || (bind(fd, (struct sockaddr *)&name, length) && errno != EADDRINUSE))
        return FAIL(WEIR_ESYSTEM, "cannot create a socket: %m; see `ulimit -n`");
    shutdown(fd, SHUT_RD);
    return WEIR_OK;
}

/* An abstract socket can be seen only from its own network namespace. */
enum rdma_presence rdma_presence(const struct rdma *rdma, const struct wire_route *route)
{
    if (!wire_same_port(route, &rdma->route) || route->namespace_tag != rdma->route.namespace_tag)
        return RDMA_ELSEWHERE;
    struct sockaddr_un name;
    const socklen_t length = name_of(route, &name);
    if (sendto(rdma->liveness_fd, "", 0, MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&name,
               length) >= 0 ||
        errno == EPIPE)
        return RDMA_PRESENT;
    return errno == ECONNREFUSED ? RDMA_ABSENT : RDMA_ELSEWHERE;
}
