/* What travels on a socket: four greetings, and then frames. Numbers are little-endian. */
#ifndef WEIR_TRANSPORT_TCP_WIRE_H
#define WEIR_TRANSPORT_TCP_WIRE_H

#include <endian.h>

#include "host/base/base.h"
#include "host/transport/transport.h"

#define TCP_MAGIC "weir"

enum {
    TCP_VERSION = 2,
    TCP_PIECE = 512 << 10, /* the most data in one frame, and so what a message may wait behind */
    TCP_ALIGNMENT = 8,     /* a frame's data is padded to this */
};

enum greeting_kind {
    GREETING_HELLO = 1, /* dialer: a nonce, and its identity under seal */
    GREETING_CHALLENGE, /* listener: a nonce */
    GREETING_PROOF,     /* dialer, on one of its sockets only */
    GREETING_WELCOME,   /* listener: frames follow */
    GREETING_LATER,     /* listener: the two have, or are about to have, another connection */
    /* Refusals, which carry no tag. */
    GREETING_STRANGER,
    GREETING_OTHER_VERSION,
    GREETING_FULL,
};

/* Every version keeps this size, the first three fields and the refusals. */
struct greeting {
    char magic[4];
    uint8_t version, kind, unused[2];
    uint64_t nonce[2];
    uint64_t sealed_identity;
    uint8_t tag[16];
};

enum tcp_frame_kind {
    TCP_MESSAGE = 1,
    TCP_EMULATION,
    TCP_GOODBYE, /* word 0 is zero if the sender leaves in good order */
};

struct tcp_frame {
    uint32_t kind, length;
    struct transport_header header;
};

/* To the wire's byte order, or back. */
static inline struct tcp_frame frame_in_order(struct tcp_frame frame)
{
    const uint64_t *word = frame.header.word;
    return (struct tcp_frame){htole32(frame.kind),
                              htole32(frame.length),
                              {{htole64(word[0]), htole64(word[1]), htole64(word[2])}}};
}

static inline size_t frame_padding(size_t length)
{
    return -length % TCP_ALIGNMENT;
}

#endif
