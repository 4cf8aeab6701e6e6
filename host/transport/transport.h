/*
 * The one transport interface, shaped like RDMA. tests/transport is its executable definition.
 *
 * A transport joins one endpoint to its peers. One thread at a time calls it, except where a
 * function says otherwise. Handlers run only inside poll(); they may call anything but poll(),
 * disconnect() and close().
 *
 * Order holds only within a connection:
 *  - messages arrive in the order of sending;
 *  - operations complete, and their immediates arrive, in the order of submission;
 *  - an immediate arrives after the data of its own and all earlier operations has moved, and after
 *    every message that was sent before its operation was submitted (the data of a read may still
 *    be on its way to the initiator);
 *  - the data of two operations may move at the same time, unless the later has TRANSPORT_FENCE;
 *  - a fill is like a message: it may complete once it has left, and handed_over() covers it;
 *  - a message may overtake an operation that its sender has not seen end. One that is sent in or
 *    after an operation's done() or immediate arrives after that operation's immediate or done().
 *
 * Progress: an operation completes while its target makes no call, and the target gets its
 * immediate while the initiator makes none. Where that takes the other side's processor (a
 * connection request, a full queue, a copy, an urgent message), the side that waits makes the
 * other's wake_fd readable after about TRANSPORT_PATIENCE_NS, and its owner then polls.
 */
#ifndef WEIR_TRANSPORT_H
#define WEIR_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRANSPORT_PATIENCE_NS UINT64_C(1000000)

enum {
    TRANSPORT_ROUTE_SIZE = 20,
    TRANSPORT_MAX_PAYLOAD = 8192, /* of one message, on every transport */
    TRANSPORT_MAX_INLINE = 64,    /* a write this small is read from memory that has no region */
};

/* How to reach a transport. Its bytes mean the same on every architecture. */
struct transport_contact {
    uint64_t identity; /* random and never zero; names the endpoint on all its transports */
    uint8_t route[TRANSPORT_ROUTE_SIZE];
};

/* The fixed part of every message. Only the caller gives it a meaning. */
struct transport_header {
    uint64_t word[3];
};

/* There is at most one for each peer, whichever side began it. Valid until disconnect(). */
struct connection {
    struct transport *transport;
    uint64_t identity; /* the peer's */
    void *owner;       /* the caller's own; NULL at first */
    bool indirect;     /* it is known that an operation with TRANSPORT_TRY would give up */
};

/* Local reads are always allowed. A region without a write bit may lie in read-only memory. */
enum transport_access {
    TRANSPORT_LOCAL_WRITE = 1,
    TRANSPORT_REMOTE_READ = 2,
    TRANSPORT_REMOTE_WRITE = 4,
    TRANSPORT_REMOTE_ATOMIC = 8,
    /* A hint: nobody reads what lands here before a completion or a message says that it has. */
    TRANSPORT_ANY_ORDER = 16,
};

struct transport_region {
    void *address;
    size_t length;
    uint32_t key; /* for peers; never zero */
    uint32_t local_key;
};

enum transport_kind {
    TRANSPORT_WRITE,
    TRANSPORT_READ,
    TRANSPORT_FETCH_ADD,    /* on 8 aligned bytes; atomic only against other atomic operations */
    TRANSPORT_COMPARE_SWAP, /* likewise */
    TRANSPORT_FILL,         /* delivers `header` and the local bytes to a peer's slot */
};

enum transport_flags {
    TRANSPORT_URGENT = 1,    /* message, immediate: wake the peer if it leaves this waiting */
    TRANSPORT_IMMEDIATE = 2, /* write, read: tell the target once the data has moved */
    TRANSPORT_FENCE = 4,     /* operation: start only when all earlier ones have completed */
    /*
     * Write, read, where the transport can try: if the data cannot be moved in one copy, or the key
     * is dead, give up. Part of it may have moved. done() then gets WEIR_EAGAIN, there is no
     * immediate, and the connection goes on.
     */
    TRANSPORT_TRY = 8,
    TRANSPORT_WHOLE = 16, /* a hint: the target is too busy to share the copying */
    TRANSPORT_MORE = 32,  /* message, a hint: another follows at once, so this may wait for it */
};

struct weir_layout;

/* Of any length; with length zero it needs no region, address or key. */
struct transport_operation {
    /* Runs once, inside poll() or disconnect(), when the data is in place or cannot be moved. */
    void (*done)(struct transport_operation *operation, int status);
    uint8_t kind;  /* an enum transport_kind */
    uint8_t flags; /* enum transport_flags */
    uint32_t immediate;
    void *local;
    /* With TRANSPORT_TRY: the local bytes start this far in, by a layout if the transport can
     * scatter. */
    size_t offset;
    const struct weir_layout *layout;
    const struct transport_region *region; /* covers `local`; NULL if the transport pins nothing */
    size_t length;
    uint64_t remote;
    uint32_t key;
    uint32_t slot; /* fill: the slot's name, beside its `remote` and `key` */
    union {
        struct transport_header header; /* fill */
        struct {
            uint64_t operand, compare, result; /* atomics, which use no local memory */
        };
    };

    /* The transport's own, from submit() until done(). */
    struct transport_operation *next;
    uint64_t scratch[2];
};

/* A receive buffer that one peer may fill once, with no call on this side. */
struct transport_slot {
    uint32_t name;
    void *owner;
};

struct transport_handlers {
    /* A connection that the peer began, before anything arrives on it. */
    void (*accepted)(void *context, struct connection *connection);
    /* `header` and `payload` are valid until the handler returns. */
    void (*message)(void *context, struct connection *connection,
                    const struct transport_header *header, const void *payload, size_t length);
    void (*immediate)(void *context, struct connection *connection, uint32_t value);
    /* The slot's buffer holds `length` bytes. It may overtake messages. */
    void (*filled)(void *context, struct transport_slot *slot,
                   const struct transport_header *header, size_t length);
    /*
     * The last word on a connection: what had arrived is delivered, every operation is done, and
     * the peer touches no more memory. WEIR_ECLOSED if the peer left in good order. A dead peer is
     * reported within seconds, even on an idle connection. A failed operation ends its connection
     * at both ends, as it does on a card.
     */
    void (*ended)(void *context, struct connection *connection, int status, const char *reason);
};

/* Memory that every connected peer can reach, so that a sender can match its own messages. */
struct transport_sharing {
    /* Ours, zeroed at first; NULL if we have none. */
    void *(*memory)(const struct transport *transport);
    /* NULL if the peer is gone or has none, or there is no room to map it. */
    void *(*peer_memory)(struct connection *connection);
    /*
     * Shows `visit` the messages sent on this connection that the peer has not yet read, oldest
     * first, until it returns false. It may change the header. The caller must keep the peer from
     * reading.
     */
    void (*revisit)(struct connection *connection,
                    bool (*visit)(void *context, struct transport_header *header,
                                  const void *payload),
                    void *context);
    /* The messages that the peer has not yet read are urgent no longer. */
    void (*defer)(struct connection *connection);
    /* Whether the peer has read every message, as far as can be seen without a lock. */
    bool (*all_read)(struct connection *connection);
    /* The memory behind one of the peer's keys. */
    bool (*describe)(struct connection *connection, uint32_t key, uint64_t *address,
                     size_t *length);
    /* A number by which others can ask whether this process lives, and the question. */
    uint32_t (*process)(const struct transport *transport);
    bool (*lives)(uint32_t process);
};

struct transport_ops {
    /*
     * Lets peers connect to a transport that was opened dormant. Until then it needs no poll(), and
     * has no wake_fd. Its old contact stays valid. NULL if the transport is never dormant.
     */
    int (*listen)(struct transport *transport);
    /*
     * Takes note of a peer that may be connected to later, so that connect() can then tell whether
     * it has closed or died. Does what it can, and the peer learns nothing of it. May be NULL.
     */
    void (*expect)(struct transport *transport, const struct transport_contact *contact);
    /*
     * Starts a connection, or finds the one that exists. Never waits for the peer. If it is known
     * at once that the peer is gone: WEIR_EPEER if it died, and WEIR_ECLOSED if it closed, or if it
     * ended before expect() and left no sign of how.
     */
    int (*connect)(struct transport *transport, const struct transport_contact *contact,
                   struct connection **connection);
    /*
     * Fails the operations that are under way, and frees the connection. The messages already sent
     * are still handed over, here or in close(), and then the peer learns of the end.
     */
    void (*disconnect)(struct connection *connection);
    /*
     * The same for every connection at once, and no more are accepted. What is left to do is to
     * close slots, deregister and close(). NULL where disconnecting one by one is as quick.
     */
    void (*disconnect_all)(struct transport *transport);

    /*
     * Copies a message out. WEIR_EAGAIN if there is no room or no connection yet; any other error
     * means that ended() is coming or has come. Sets no error text. Flags: TRANSPORT_URGENT and
     * TRANSPORT_MORE.
     */
    int (*send)(struct connection *connection, const struct transport_header *header,
                const void *payload, size_t length, unsigned flags);
    /* The same, with a payload that `pack` writes in place. NULL where that would gain nothing. */
    int (*send_packed)(struct connection *connection, const struct transport_header *header,
                       size_t length, void (*pack)(void *context, void *to, size_t length),
                       void *context);
    /* Takes any number of operations, and copies bulk data only to oneself. done() has errors. */
    void (*submit)(struct connection *connection, struct transport_operation *operation);

    /*
     * WEIR_ELIMIT if no more can be registered now. On a transport that pins, any thread may call
     * these two at any time; callers go through host/memory.
     */
    int (*register_memory)(struct transport *transport, void *address, size_t length,
                           unsigned access, struct transport_region **region);
    /* On return the key is dead, and no peer is using it. */
    void (*deregister_memory)(struct transport *transport, struct transport_region *region);

    /*
     * Makes a new region's bytes those of a layout from its address on, for operations with
     * TRANSPORT_TRY. The layout must outlast the region. NULL if the transport cannot scatter.
     */
    void (*set_layout)(struct transport *transport, const struct transport_region *region,
                       const struct weir_layout *layout);
    const struct transport_sharing *sharing; /* may be NULL */

    /* Slots; NULL on a transport that has none. WEIR_ELIMIT if all are in use. */
    int (*open_slot)(struct connection *connection, const struct transport_region *region,
                     void *buffer, size_t length, struct transport_slot **slot);
    /* For a slot that was filled, or that the caller knows will never be. */
    void (*close_slot)(struct transport *transport, struct transport_slot *slot);

    /* Does a bounded amount of work; returns zero if there was none. Idle, it costs O(1). */
    int (*poll)(struct transport *transport);
    /* Timers: wakes peers, and looks for dead ones. Call it now and then while polling. */
    void (*tick)(struct transport *transport, uint64_t now);
    /* Empties wake_fd and arms it again. The caller polls afterwards, and only then sleeps. */
    void (*rearm)(struct transport *transport);

    /* Whether every message sent would survive this process's exit; if not, poll on. NULL: always.
     */
    bool (*handed_over)(struct transport *transport);

    /*
     * Hands over the messages already sent, and disconnects everything. Over a network that lasts
     * as long as a peer lives and has yet to take them; elsewhere the wait is bounded.
     */
    void (*close)(struct transport *transport);
};

struct transport {
    const struct transport_ops *ops;
    const char *name;
    struct transport_contact contact;
    int wake_fd; /* any thread may wait for it to become readable */
    bool pins;   /* registration is dear and pins pages, and local memory needs it too */
    bool tries;  /* it knows TRANSPORT_TRY */
    bool is_shm; /* so shm.h's short cuts apply */
    /* Set by the owner while its polls take time from an application that is computing. */
    bool in_background;
    /*
     * NULL, or why the device can no longer be used: it was reset, its port stayed down, or its
     * address changed. poll() and tick() set it, for good. Every connection then ends, and
     * connect() fails, with WEIR_ESYSTEM and this cause.
     */
    const char *failure;
};

/* What a transport can do beyond messages, reads, writes and atomics. */
enum transport_capability {
    TRANSPORT_CAN_FILL = 1,
    TRANSPORT_CAN_TRY = 2,
    TRANSPORT_CAN_SCATTER = 4,
    TRANSPORT_CAN_SHARE = 8,
};

static inline unsigned transport_capabilities(const struct transport *transport)
{
    return (transport->ops->open_slot ? TRANSPORT_CAN_FILL : 0) |
           (transport->tries ? TRANSPORT_CAN_TRY : 0) |
           (transport->ops->set_layout ? TRANSPORT_CAN_SCATTER : 0) |
           (transport->ops->sharing ? TRANSPORT_CAN_SHARE : 0);
}

/* What every transport is opened with, beside its own settings. */
struct transport_config {
    uint64_t identity;
    const struct transport_handlers *handlers;
    void *context;
};

#endif
