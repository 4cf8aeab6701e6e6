/*
 * A seeded simulation of one receiver and its senders. The matching code is the product's; the
 * application, the wires and the calls between the parts are modelled here. Every wire keeps its
 * order, and a random scheduler decides what moves next, so any delay can occur.
 */
#ifndef WEIR_TESTS_MATCH_WORLD_H
#define WEIR_TESTS_MATCH_WORLD_H

#include "engine/publisher.h"
#include "host/match/adverts.h"
#include "host/match/matcher.h"
#include "host/match/spill.h"

enum { MOST_CALLS = 400, MOST_SENDERS = 3, MOST_WINDOW = 64, WIRE_SIZE = 1024, NOTHING = -1 };

enum packet_kind {
    PACKET_HEAD,
    PACKET_GHOST, /* gives a message that has gone to a slot its place among the arrivals */
    PACKET_KNOWN,
    PACKET_RETURNED,
    PACKET_ADVERT,
    PACKET_RECALL,
    PACKET_SEEN,
    PACKET_FILL,
    PACKET_LINK, /* a command or an event */
};

struct packet {
    enum packet_kind kind;
    int call, message;
    uint32_t count; /* known, seen or sent */
    union {
        struct command command;
        struct event event;
    };
};

struct wire {
    unsigned first, end;
    struct packet *packets;
};

enum call_kind { CALL_RECEIVE, CALL_PROBE, CALL_CLAIM, CALL_CANCEL };

struct call {
    enum call_kind kind;
    struct match_entry key;     /* its cookie is the call's number */
    int target;                 /* of a cancel */
    int message;                /* the outcome */
    int frontier;               /* arrivals that the call may not ignore */
    int must_see[MOST_SENDERS]; /* for a probe: each sender's message that is known to be there */
    bool pending, cancelling, cancelled;
    uint32_t hint;
    struct publication publication;
};

struct message {
    struct match_entry header; /* its cookie is the message's number */
    int previous_head;         /* its sender's last ordinary message before it */
    int position;              /* among the arrivals */
    int taker;
};

struct sender {
    struct wire up, down, fills;
    bool has_slots;
    struct adverts adverts;
    struct subscriber subscriber;
    uint32_t known_told;
    int last_head;
    int known_head; /* the application has seen a message that was sent after this one */
};

/* How often each path was taken, so that a run can show that it has covered them all. */
struct coverage {
    uint64_t operations, cancelled, bounced, from_window, by_sender, passed_over;
    uint64_t filled, crossed, returned, filled_early;
};

struct world;

/* Where the engine is. */
struct placement {
    void (*open)(struct world *world);
    void (*close)(struct world *world);
    void (*receive)(struct world *world, struct call *call);
    void (*probe)(struct world *world, struct call *call);
    void (*cancel)(struct world *world, struct call *receive);
    void (*arrive)(struct world *world, const struct packet *head);
    /* A published receive has been given back, or has its data. */
    void (*returned)(struct world *world, struct call *receive);
    void (*filled)(struct world *world, struct call *receive);
    /* Moves one of its own parts, whose numbers are below PLACEMENT_PARTS, if that can move. */
    bool (*step)(struct world *world, unsigned part);
};

enum { PLACEMENT_PARTS = MOST_SENDERS };

struct world {
    const struct placement *placement;
    uint64_t episode, random;
    struct coverage *coverage;
    struct counters counters;

    uint32_t window_size;
    int sender_count, length;
    uint64_t tag_bits, mask_count, wildcard_odds, slot_odds;

    struct hashed *posted, *unexpected, *unpublished;
    struct publisher publisher;
    struct match_list posted_list; /* `posted`, through the publisher */
    struct sender senders[MOST_SENDERS];

    int call_count, message_count, arrival_count;
    struct call *probing; /* the application waits for this probe */

    /* Each of these is set when it comes into use. */
    struct call calls[MOST_CALLS];
    struct message messages[MOST_CALLS];
    int arrivals[MOST_CALLS];
};

extern const struct placement linked_placement, local_placement;

/* world.c */
void world_run(const struct placement *placement, uint64_t episode, struct coverage *coverage);
__attribute__((noreturn, format(printf, 2, 3))) void world_fail(const struct world *world,
                                                                const char *format, ...);
uint64_t world_below(struct world *world, uint64_t bound);
void world_arrived(struct world *world, int message);
/* Ends a call with a message, or with NOTHING: a miss, or a cancelled receive. */
void world_end(struct world *world, struct call *call, int number);

#define DEMAND(world, condition) ((condition) ? (void)0 : world_fail(world, "%s", #condition))

static inline struct sender *sender_of(struct world *world, const struct match_entry *entry)
{
    return &world->senders[entry->source - 1];
}

/* wire.c */
void wire_open(struct wire *wire);
void wire_close(struct wire *wire);
void wire_put(struct wire *wire, struct packet packet);
bool wire_take(struct wire *wire, struct packet *packet);
struct packet *wire_at(struct wire *wire, unsigned number);

/* senders.c */
void sender_send(struct world *world, struct sender *sender, uint64_t tag);
/* Each delivers the next packet of one wire, if there is one that can be. */
bool sender_to_engine(struct world *world, struct sender *sender);
bool sender_from_engine(struct world *world, struct sender *sender);
bool sender_to_slot(struct world *world, struct sender *sender);
/* For the receive that the engine listed last, under this key. */
bool try_to_publish(struct world *world, struct call *receive, const struct match_entry *key);
/* False if the receive is not published. */
bool try_to_recall(struct world *world, struct call *receive);
void note_engine_match(struct world *world, struct call *receive);

/* oracle.c: fails unless a plain matcher explains everything that the application saw. */
void oracle_judge(const struct world *world);

#endif
