/* The address of a daemon's control socket: a path, @NAME for an abstract socket, or HOST:PORT. */
#ifndef WEIR_DAEMON_PLACE_H
#define WEIR_DAEMON_PLACE_H

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#define DEFAULT_PLACE "/run/weir-dpu/control"

struct place {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage storage;
    };
    socklen_t length;
};

/* WEIR_EINVAL if the text is no place, and WEIR_ENOTFOUND if its host is unknown. */
int place_parse(const char *text, struct place *place);

static inline bool place_has_file(const struct place *place)
{
    return place->any.sa_family == AF_UNIX && place->local.sun_path[0];
}

/* Whether a process of this user is at the other end of a Unix socket. */
bool place_is_mine(int socket);

#endif
