/*
 * The state that the files of the RDMA transports share. docs/internals.md has the design.
 *
 * A *peer* is a connection. It sends through a *link*, a queue pair that under XRC serves all peers
 * on one node, and receives through a *responder*, whose number tells whose an arrival is.
 */
#ifndef WEIR_TRANSPORT_RDMA_STATE_H
#define WEIR_TRANSPORT_RDMA_STATE_H

#include <sys/queue.h>
#include <sys/types.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/transport/rdma/device.h"
#include "host/transport/rdma/map.h"
#include "host/transport/rdma/path.h"

enum {
    RDMA_BUFFER_SIZE = TRANSPORT_MAX_PAYLOAD + CACHE_LINE, /* with its wire_message */
    RDMA_SLAB_BUFFERS = 32,
    RDMA_LEAST_BUFFERS = 128,
    RDMA_MOST_BUFFERS = 2047,
    RDMA_RESTING_CREDITS = 8,
    RDMA_WITNESSES = 4,
    RDMA_SEND_BUFFERS = 64,
    RDMA_LINK_BUFFERS = RDMA_SEND_BUFFERS / 2, /* one slow link leaves some for the others */
    RDMA_LINK_DEPTH = 128,
    RDMA_MOST_WORK = 2047, /* on all links: after an error, each request yields a completion */
    RDMA_CAUSE_SIZE = 320,
};

#define RDMA_INLINE static inline __attribute__((always_inline))

/* How long a disconnect waits on after the card's last completion, unless for a message. */
#define RDMA_HANDOVER_WAIT (5 * SECOND)

#define RDMA_SWEEP_INTERVAL (500 * MILLISECOND)
/* By then a card has flushed a dead link, and its number may be used again. */
#define RDMA_TIME_WAIT (100 * MILLISECOND)
/* The longest wait for a failed queue pair's last event, which not every driver sends. */
#define RDMA_FLUSH_WAIT (2 * SECOND)

/* Registered memory of the transport's own. */
struct rdma_block {
    char *memory;
    size_t size;
    struct ibv_mr *registration;
};

enum rdma_purpose {
    RDMA_FOR_OPERATION, /* this and the next three are counted in the peer's `operations` */
    RDMA_FOR_READ,
    RDMA_FOR_NOTICE, /* a read, whose immediate is posted when it completes */
    RDMA_FOR_ATOMIC,
    RDMA_FOR_MESSAGE,
    RDMA_FOR_CREDITS,
    RDMA_FOR_PROBE,
    RDMA_FOR_FIN,
    RDMA_FOR_CHECK, /* of a peer that has yet to accept the link: only a refusal tells anything */
};

/* What to do when a piece of work completes. */
struct rdma_record {
    struct rdma_peer *peer;                /* NULL once it has left the link */
    struct transport_operation *operation; /* which this work finishes, or NULL */
    uint16_t position;
    uint8_t purpose;
    uint8_t buffer; /* a send buffer, counted from one; zero: none */
};

/* Work that a broken link never executed. */
struct rdma_replay {
    struct rdma_replay *next;
    struct rdma_record record;
    bool is_notice; /* instead: an immediate that fell due meanwhile */
    uint32_t immediate;
    uint64_t saved[RDMA_SAVED_WORK_SIZE / sizeof(uint64_t)];
};

struct rdma_link {
    struct rdma_entry entry; /* by queue pair number */
    struct rdma *rdma;
    uint32_t posted, retired; /* counts of records */
    uint32_t depth;
    uint32_t inline_limit;
    uint32_t unsignalled;
    uint32_t buffers;
    int refusal; /* an errno from posting */

    struct ibv_qp *queue_pair;
    LIST_HEAD(, rdma_peer) members;
    LIST_ENTRY(rdma_link) sibling; /* among the live or the dead */
    uint64_t since;                /* its birth, or its death */
    uint64_t domain;               /* zero if no further peer may join */
    bool replaceable; /* the other end shares its XRC domain, and will accept another link */
    bool flushed;     /* it has failed, and holds no receive buffer */
    struct wire_route route;
    uint32_t sequence;
    uint32_t target; /* the queue pair at the other end; zero until it is known */
    size_t pinned;

    struct rdma_record records[RDMA_LINK_DEPTH];
};

struct rdma_responder {
    struct rdma_entry entry; /* by queue pair number */
    struct rdma_peer *peer;
    struct ibv_qp *target;        /* XRC: this process's hold on the queue pair */
    bool borrowed;                /* another endpoint created the target */
    bool flushed;                 /* the target has failed, and holds no receive buffer */
    uint64_t halted_at;           /* zero unless this end made it fail */
    struct rdma_responder *older; /* replaced, but its arrivals may still be queued */
};

/* An endpoint that can be asked whether another on its port has gone. */
struct rdma_witness {
    uint64_t identity; /* zero: none */
    struct wire_route route;
};

/* A port that datagrams go to. It must outlive those that were posted to it. */
struct rdma_destination {
    struct rdma_entry entry;
    struct rdma *rdma;
    struct wire_route route; /* of any endpoint there */
    uint32_t holds;
    struct ibv_ah *handle; /* NULL until it has been made */
    struct rdma_lookup *lookup;
    int cause; /* the errno of the last attempt to make it */
    uint64_t first_failed_at, failed_at;
    struct rdma_witness witnesses[RDMA_WITNESSES];
    unsigned noted;
    bool expected; /* it is held until the transport closes */
    SLIST_ENTRY(rdma_destination) sibling;
};

enum rdma_stage {
    RDMA_OPEN,
    RDMA_LEAVING,  /* the owner has disconnected; its messages and the FIN are on their way */
    RDMA_STOPPING, /* it has its last status; the card may still be working for it */
    RDMA_STOPPED,  /* the last arrivals, and the peer's word that it has stopped too, are due */
    RDMA_ENDED,
};

struct rdma_peer {
    struct connection connection;
    struct rdma *rdma;
    struct rdma_link *link;
    uint32_t direct_limit; /* the longest write that may skip the backlog */
    uint32_t short_below;  /* messages shorter than this take the straight line */
    uint32_t notices;      /* of the next: reads that still owe their immediates */
    uint32_t operations;   /* pieces of operations that are posted or await replay */
    struct wire_profile profile;
    enum rdma_stage stage;
    bool linked; /* the peer has accepted the link */
    bool ready;  /* open, linked, and nothing awaits replay */

    /* Sending. A message or an immediate uses one credit; the counts wrap. */
    uint32_t used, limit;
    bool hungry;   /* it has waited for credits since the last message */
    bool borrows;  /* it has done so since it last gave any back */
    bool refused;  /* send() has said WEIR_EAGAIN, and there has been no room since */
    bool unfenced; /* a read or an atomic has been posted since the last fence */
    struct transport_operation *backlog, *backlog_last;
    struct rdma_replay *replay;

    /* Receiving. */
    uint32_t consumed, credits, granted;
    struct rdma_responder *responder;
    struct wire_mailbox *mailbox;
    struct rdma_mailbox_page *mailbox_page;
    const struct ibv_mr *mailbox_keys;

    /* Watching: for signs of life, and for urgent arrivals that the peer leaves waiting. */
    uint32_t urgent, watched; /* the credits that it should have consumed; and by `wake_at` */
    uint64_t wake_at, wake_delay;
    uint32_t used_at_sweep, consumed_at_sweep;
    uint32_t silence;   /* sweeps since anything passed */
    uint32_t probed_in; /* the round of probes that last included it */
    uint32_t their_serial;
    bool probe_due, probing, probe_may_wake;
    bool stalled;   /* a probe has been waiting since the last sweep */
    bool doubted;   /* the last probe found another serial */
    bool seen_here; /* its liveness socket was found on this host */

    /* Beginning and ending. */
    struct rdma_entry entry; /* by identity */
    struct wire_route route;
    struct rdma_destination *destination;
    uint32_t token, their_token;
    uint32_t round; /* of this end's latest offer */
    struct wire_answer answer;
    uint64_t repeat_at; /* when the hello or the close is sent again */
    unsigned attempts, inquiries;
    bool overdue; /* the log has said that it does not answer */
    uint64_t stopped_at;
    bool released; /* by its owner */
    bool fin_posted;
    bool peer_stopped;
    int status;
    char host[WIRE_HOST_SIZE];
    char cause[RDMA_CAUSE_SIZE];

    bool busy;
    LIST_ENTRY(rdma_peer) busy_sibling, link_sibling, sibling;
};

/* What keeps objects of its own on the transport's device. */
struct rdma_observer {
    void (*deregistering)(struct rdma_observer *observer, uint32_t key); /* on any thread */
    void (*closing)(struct rdma_observer *observer);
};

struct rdma {
    struct transport transport;
    struct transport_handlers handlers;
    void *context;
    const struct rdma_path *path;
    int countdown; /* polls until rdma_attend() */
    uint32_t work; /* posted and not yet retired, on all links */
    bool xrc;
    bool delivering; /* a handler runs, so the owner is polling */
    STAILQ_HEAD(, rdma_aside) aside;

    struct ibv_cq *completions, *arrivals;
    struct ibv_srq *receive_queue;
    uint32_t buffers, most_buffers;
    uint32_t borrowed; /* all peers' credits beyond the resting ones */
    bool cannot_pin;   /* more buffers, until the next sweep */
    bool must_watch_buffers;
    struct rdma_block slabs[(RDMA_MOST_BUFFERS + 1) / RDMA_SLAB_BUFFERS];

    struct rdma_block send_buffers;
    uint8_t free_buffers[RDMA_SEND_BUFFERS];
    unsigned free_count;

    LIST_HEAD(, rdma_peer) peers, busy; /* all; and those that wait for something */
    LIST_HEAD(, rdma_link) links, dead_links;
    struct rdma_responder *halted; /* of no peer any more, and yet to be flushed */
    TAILQ_HEAD(, rdma_mailbox_page) mailbox_pages;
    SLIST_HEAD(, rdma_destination) expected;
    LIST_HEAD(, rdma_lookup) lookups;
    unsigned lookup_count;
    struct rdma_datagrams *datagrams;
    struct rdma_slots *slots;
    int datagram_countdown; /* likewise, until the datagram queue is looked at */
    int alarm_fd, liveness_fd;
    uint64_t alarm_at, sweep_at, events_due_at;
    uint64_t port_due_at, unwell_since; /* zero while the port is known to be well */
    uint32_t probe_round;
    bool isolate, tidy_due, has_old_responders, not_accepting, closing;

    struct rdma_port port;
    struct ibv_context *device;
    struct ibv_pd *protection;
    struct ibv_xrcd *domain;
    int domain_fd;
    struct wire_profile profile; /* but for the mailbox */
    struct wire_route route;
    size_t pinned; /* by queues */
    pid_t process;
    char host[WIRE_HOST_SIZE];
    char failure[RDMA_CAUSE_SIZE];
    struct transport_ops ops;
    struct rdma_observer *_Atomic observer; /* NULL, or set once; its store publishes it */

    struct rdma_map peers_by_identity, links_by_number, responders_by_number, destinations;
};

static inline struct rdma *rdma_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct rdma, transport);
}

static inline struct rdma_peer *rdma_peer_of(struct connection *connection)
{
    return CONTAINER_OF(connection, struct rdma_peer, connection);
}

/* mlx5 counts its limit in blocks, of which a request may take eight. */
static inline size_t rdma_deepest_queue(const struct rdma *rdma)
{
    return (size_t)rdma->port.limits.max_qp_wr / 8;
}

/* For counts that wrap. */
static inline bool rdma_before(uint32_t count, uint32_t other)
{
    return (int32_t)(count - other) < 0;
}

static inline struct ibv_sge rdma_piece(const void *address, size_t length, uint32_t key)
{
    return (struct ibv_sge){(uintptr_t)address, (uint32_t)length, key};
}

static inline void *rdma_piece_address(const struct ibv_sge *piece)
{
    return (void *)(uintptr_t)piece->addr;
}

/* A receive buffer. */
static inline struct ibv_sge rdma_buffer(const struct rdma *rdma, uint32_t buffer)
{
    ASSERT(buffer < rdma->buffers);
    const struct rdma_block *slab = &rdma->slabs[buffer / RDMA_SLAB_BUFFERS];
    return rdma_piece(slab->memory + (size_t)(buffer % RDMA_SLAB_BUFFERS) * RDMA_BUFFER_SIZE,
                      RDMA_BUFFER_SIZE, slab->registration->lkey);
}

static inline bool rdma_link_has_room(const struct rdma_link *link)
{
    return link->posted - link->retired < link->depth && link->rdma->work < RDMA_MOST_WORK;
}

static inline struct rdma_record *rdma_link_append(struct rdma_link *link)
{
    ASSERT(rdma_link_has_room(link));
    link->rdma->work++;
    return &link->records[link->posted++ % RDMA_LINK_DEPTH];
}

static inline char *rdma_send_buffer(const struct rdma *rdma, uint8_t buffer)
{
    return rdma->send_buffers.memory + (size_t)(buffer - 1) * RDMA_BUFFER_SIZE;
}

static inline void rdma_free_send_buffer(struct rdma *rdma, uint8_t buffer)
{
    ASSERT(buffer && buffer <= RDMA_SEND_BUFFERS && rdma->free_count < RDMA_SEND_BUFFERS);
    rdma->free_buffers[rdma->free_count++] = buffer;
}

static inline bool rdma_link_has_buffer(const struct rdma_link *link)
{
    return link->rdma->free_count && link->buffers < RDMA_LINK_BUFFERS;
}

static inline bool rdma_owes_credits(const struct rdma_peer *peer)
{
    return peer->consumed + peer->credits - peer->granted >= peer->credits / 2;
}

/* Work without a completion holds its place until later work has one, so it is rationed. */
static inline bool rdma_may_go_unsignalled(const struct rdma_link *link)
{
    return link->unsignalled < link->depth / 4 && link->rdma->work < RDMA_MOST_WORK / 2;
}

static inline struct wire_message rdma_message_for(const struct rdma_peer *peer,
                                                   enum wire_message_kind kind,
                                                   const struct transport_header *header)
{
    return (struct wire_message){peer->consumed + peer->credits, (uint16_t)peer->their_token, kind,
                                 peer->hungry, *header};
}

#endif
