/* The transport's structures. parts.h has the functions. */
#ifndef WEIR_TRANSPORT_TCP_STATE_H
#define WEIR_TRANSPORT_TCP_STATE_H

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/queue.h>

#include "host/transport/emulation/emulation.h"
#include "host/transport/emulation/key_table.h"
#include "host/transport/tcp/interfaces.h"
#include "host/transport/tcp/tcp.h"
#include "host/transport/tcp/wire.h"

enum {
    TCP_BUFFER = 64 << 10, /* an outbox, and the one buffer that all connections read into */
    TCP_SPARE_BUFFERS = 8,
    TCP_EVENTS = 32,
    TCP_BUCKETS = 1024,
    TCP_ALGORITHM_SIZE = 16,
};

/* How often timers run while a connection is being made or is leaving. */
#define TCP_BUSY_TIMERS_NS (10 * MILLISECOND)

/* A descriptor in the epoll set. It is embedded in what its role names. */
struct watched {
    int fd; /* negative if there is none */
    enum { ROLE_LISTENER, ROLE_CALLER, ROLE_ATTEMPT, ROLE_CONNECTION } role;
    uint32_t events;
};

/* What a greeting's tag covers. The listener's address is there so that nobody can relay it. */
struct transcript {
    struct in6_addr listener;
    uint64_t port, dialer_nonce[2], listener_nonce[2], sealed_identity;
};

struct handshake {
    struct watched socket;
    enum greeting_kind sent; /* the last one; zero at first */
    uint64_t secret;         /* the listener's identity */
    struct transcript transcript;
    struct greeting incoming;
    size_t received;
};

/* Somebody who has connected to us, and has yet to prove anything. */
struct caller {
    struct handshake handshake;
    bool greeted; /* its hello had the right tag, though it may be a replay */
    uint64_t deadline;
    TAILQ_ENTRY(caller) link;
};

struct callers {
    TAILQ_HEAD(, caller) queue; /* the oldest first */
    unsigned count;
};

/* Frames on their way to the socket. It has a buffer only while it holds some. */
struct outbox {
    char *buffer;
    size_t head, tail;
    /* The rest of one frame's data, which lies elsewhere and belongs before buffer[borrowed_at]. */
    const char *borrowed;
    size_t borrowed_at, borrowed_length;
    char *copy;    /* holds that data, if its owner wanted it back early */
    bool returned; /* it has left, and the emulation has yet to be told */
    bool blocked;  /* the socket is full */
    int error;     /* of a write; reading then finds out whether the peer said goodbye */
    bool unconfirmed;
    unsigned burst; /* sends in a row, each soon after the last */
    uint64_t last_send;
    LIST_ENTRY(tcp_connection) borrower;
};

struct inbox {
    char *partial; /* the start of a frame */
    size_t partial_length;
    size_t data, padding; /* still to come, of an emulation's frame */
    int low_water;
};

/* It is freed when its owner has disconnected and its socket is closed, in either order. */
struct tcp_connection {
    struct connection base;
    struct watched socket;
    struct dial *dial; /* until there is a socket */
    int status;        /* once it is an error, nothing more is delivered or taken */
    char *reason;
    bool ended, disconnected;
    bool leaving; /* the socket only hands over what was sent */
    bool ready;   /* on the transport's list */
    struct in6_addr address;
    struct outbox outbox;
    struct inbox inbox;
    struct tcp_connection *next_in_bucket;
    LIST_ENTRY(tcp_connection) link;
    TAILQ_ENTRY(tcp_connection) ready_link;
    struct emulation emulation;
};

struct events {
    int sockets, timer; /* wake_fd is an epoll set of these two */
    bool armed;         /* sockets make wake_fd readable */
    bool has_sleeper;
    pthread_t sleeper; /* who armed it */
    unsigned other_polls;
    uint64_t alarm;
    struct epoll_event batch[TCP_EVENTS];
    int batch_size;
};

struct slots {
    struct tcp_slot *all, *free; /* NULL until the first is opened */
    uint32_t count;
};

struct tcp_transport {
    struct transport base;
    const struct transport_handlers *handlers;
    void *context;
    bool polling;
    bool must_look; /* the next poll asks the kernel, whatever the time */
    uint64_t last_look, last_work, next_timers, next_checkup;
    uint64_t held_since;               /* zero unless the end of a burst waits for the next poll */
    struct tcp_connection *last_heard; /* who sent the last bytes */
    unsigned monologue;                /* in how many reads before those, too */

    LIST_HEAD(, tcp_connection) connections, borrowers;
    TAILQ_HEAD(, tcp_connection) ready; /* those with work that no socket will announce */
    unsigned ready_count, leaving_count;
    LIST_HEAD(, dial) dials;
    struct callers unknown, greeted;

    struct events events;
    struct watched listener;
    bool listening, warned_of_limit;
    int reserve_fd; /* given up for a moment to tell a caller that descriptors have run out */
    struct interfaces interfaces;
    char congestion[TCP_ALGORITHM_SIZE]; /* empty for the system's own */
    uint64_t connect_ns, timeout_ns;
    uint64_t *sent_bytes, uncounted_bytes;

    struct key_table keys;
    struct slots slots;
    char *input, *spare_buffers[TCP_SPARE_BUFFERS];
    unsigned spare_count;
    struct tcp_connection *buckets[TCP_BUCKETS];
};

static inline struct tcp_transport *transport_of(const struct tcp_connection *connection)
{
    return (struct tcp_transport *)connection->base.transport;
}

#endif
