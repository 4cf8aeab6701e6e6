/* How a host finds its weir-dpu. */
#ifndef WEIR_DAEMON_LOCATE_H
#define WEIR_DAEMON_LOCATE_H

#include "host/base/base.h"
#include "host/transport/transport.h"

/*
 * Where `weir run` has put its private daemon. It counts only where `dpu` is not set, so ranks on
 * other hosts keep the daemon that their own host names.
 */
#define PRIVATE_DAEMON_VARIABLE "WEIR_PRIVATE_DPU"

#define DAEMON_PATIENCE_NS (5 * SECOND)

enum { DAEMON_ANSWER_SIZE = 2048 };

/*
 * What the control socket says to every caller: lines of a name, a space and a value, and then an
 * empty line. In every version the first two are "weir-dpu VERSION" and "host NAME".
 */
struct daemon_answer {
    char text[DAEMON_ANSWER_SIZE];
};

/* Of the lcore that is to run the caller's engine. It has one identity, which fits 32 bits. */
struct daemon_contacts {
    uint64_t ticket;
    bool has_local, has_network;
    uint32_t node; /* as shm_node() */
    struct transport_contact local, network;
};

/*
 * WEIR_ENOTFOUND if nothing listens there. With `kept`, the socket stays open, and a private
 * daemon lives for as long as it does.
 */
int daemon_ask(const char *place, uint64_t patience, struct daemon_answer *answer, int *kept);

/* The rest of the text from the value of that name on, or "" if there is none. */
const char *daemon_field(const struct daemon_answer *answer, const char *name);

bool daemon_is_ready(const struct daemon_answer *answer);

/* `place` is the setting `dpu`. Takes a bounded time. WEIR_EVERSION and WEIR_EINVAL are final. */
int daemon_locate(const char *place, struct daemon_contacts *contacts);

#endif
