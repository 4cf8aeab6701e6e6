#include "host/daemon/place.h"

#include <netdb.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/error.h"

static int parse_local(const char *text, struct place *place)
{
    const size_t length = strlen(text);
    if (!length || length >= sizeof place->local.sun_path)
        return FAIL(WEIR_EINVAL, "\"%.200s\" cannot name a socket; use a path of 1 to %zu bytes",
                    text, sizeof place->local.sun_path - 1);
    place->local.sun_family = AF_UNIX;
    memcpy(place->local.sun_path, text, length);
    if (*text == '@')
        place->local.sun_path[0] = '\0';
    place->length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    return WEIR_OK;
}

static int parse_network(const char *text, const char *colon, struct place *place)
{
    char host[NI_MAXHOST], *end;
    const unsigned long port = strtoul(colon + 1, &end, 10);
    if (colon == text || *end || !port || port > UINT16_MAX)
        return FAIL(WEIR_EINVAL, "\"%.200s\" is no place; give a socket's path, or HOST:PORT",
                    text);
    const int bracket = *text == '[' && colon[-1] == ']';
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * bracket, text + bracket);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    const int error = getaddrinfo(host, colon + 1, &hints, &found);
    if (error)
        return FAIL(WEIR_ENOTFOUND, "cannot find the host of %.200s: %s; try its address", text,
                    gai_strerror(error));
    memcpy(&place->storage, found->ai_addr, found->ai_addrlen);
    place->length = found->ai_addrlen;
    freeaddrinfo(found);
    return WEIR_OK;
}

int place_parse(const char *text, struct place *place)
{
    const char *colon = strrchr(text, ':');
    memset(place, 0, sizeof *place);
    return !colon || *text == '@' || strchr(text, '/') ? parse_local(text, place)
                                                       : parse_network(text, colon, place);
}

bool place_is_mine(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}
