/* How a host finds its weir-dpu. */
#ifndef WEIR_DAEMON_LOCATE_H
#define WEIR_DAEMON_LOCATE_H

#include "host/transport/transport.h"

/* A daemon has one identity on all its transports, and it fits 32 bits. */
struct daemon_contacts {
    bool has_local, has_network;
    uint32_t node; /* as shm_node() */
    struct transport_contact local, network;
};

/* `place` is the setting `dpu`. Takes a bounded time. WEIR_EVERSION and WEIR_EINVAL are final. */
int daemon_locate(const char *place, struct daemon_contacts *contacts);

#endif
