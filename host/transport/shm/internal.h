/* The shm transport's private state, and what its files ask of each other. */
#ifndef WEIR_SHM_INTERNAL_H
#define WEIR_SHM_INTERNAL_H

#include <endian.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "host/base/error.h"
#include "host/buffer/layout.h"
#include "host/match/map.h"
#include "host/transport/shm/layout.h"
#include "host/transport/shm/shm.h"

enum { SHM_HOT = 64 }; /* the most channels that every poll looks at */

/* For stores.c. */
struct shm_stores {
    uint32_t until_probe; /* bytes */
    uint32_t beacon;      /* as last read */
    uint8_t dissent;      /* probes in a row that went against `streams` */
    bool streams;
};

struct shm_connection {
    struct connection base;
    struct shm_channel *out; /* in the peer's segment; NULL if it was gone on first contact */
    struct shm_channel *in;  /* in ours; NULL until the peer has answered */
    int status;              /* not zero once the connection is ending */

    uint32_t cells_sent, cells_freed;
    uint32_t data_sent, data_freed; /* bytes, counting those skipped at the ring's end */
    uint32_t data_offset, data_bytes;
    uint8_t *data; /* the data ring of `out`, or a wide one */
    bool blocked;
    struct shm_stores stores;
    uint16_t message_place; /* the kind of the next message, as a cell's `place` has it */
    uint64_t poll_of_last_send;
    uint32_t burst, claimed; /* bytes last sent with no poll between; and claimed for the next */

    uint32_t cells_read, unreturned;
    uint64_t served; /* the peer's operations that need nothing more from us */
    uint64_t last_heard;

    uint64_t published, completed, retired; /* our operations */
    struct transport_operation *first, *unpublished, *last;
    uint32_t polls_waited;
    struct shm_emulation *emulation; /* NULL until an operation needs it */
    uint64_t busy_bytes;             /* for wide.c: since the last review */
    const uint8_t *wide_in;          /* the ring that we have lent to the peer, or NULL */

    struct shm_segment *peer; /* its header and keys */
    void *exported;           /* the peer's, once it has been asked for */
    bool exported_failed;
    void *room;           /* likewise */
    uint64_t attached_at; /* when cross-memory attach was last seen to be allowed */
    pid_t pid;            /* zero if the peer is in a PID namespace that we cannot see */
    int liveness;
    uint32_t in_index, out_index;
    uint64_t seen_alive;

    /* For watch.c: what the peer should have read, and how long nothing has moved. */
    bool urgent;
    uint32_t urgent_cells;
    uint64_t urgent_operation;
    uint64_t copies; /* that we have made for either side */
    uint64_t mark, wake_at, patience;

    bool hot, working, watched, ended;
    LIST_ENTRY(shm_connection) among_all, among_working, among_watched;
    const char *cause;
    char *cause_text; /* what `cause` points to, if that is not static */

    uint32_t data_end[SHM_CELLS]; /* `data_sent` after each cell */
};

struct shm_region {
    struct transport_region base;
    struct shm_region *next_free;
};

LIST_HEAD(shm_connections, shm_connection);
TAILQ_HEAD(shm_witnesses, shm_witness);

struct shm_transport {
    struct transport base;
    const struct transport_handlers *handlers;
    void *context;
    struct shm_segment *segment; /* its header and keys */

    uint32_t hot_count;
    struct shm_connection *hot[SHM_HOT];
    struct shm_connections working; /* with operations under way, or ending */
    struct shm_connection *last_addressed;
    uint64_t polls, next_sweep, next_cooling;
    uint32_t sweep;
    bool crowded; /* waiting for a peer, however briefly, costs a turn of all on this core */

    struct shm_connections connections;
    struct shm_connections watched; /* that may be waiting for their peer */
    uint64_t next_roll_call, next_loan_review;
    struct shm_connection *inbound[SHM_CHANNELS];
    char *groups[SHM_CHANNELS / SHM_CHANNELS_PER_GROUP]; /* of channels; NULL until needed */
    struct {
        uint8_t *ring; /* NULL unless it is lent */
        uint32_t channel;
    } loans[SHM_WIDE_RINGS];
    void *exported, *room;

    struct hashed *connections_by_identity, *witnesses_by_identity;
    struct shm_witnesses witnesses, verdicts; /* of peers that lived when last seen, and the rest */

    struct shm_region *regions, *free_regions;
    uint32_t regions_used;

    uint64_t *staged_bytes;
    void *liveness;
};

static inline struct shm_transport *transport_of(const struct shm_connection *connection)
{
    return (struct shm_transport *)connection->base.transport;
}

#define CAUSE_CLOSED "has closed its endpoint"
#define CAUSE_DIED "has died; its own output may say why"

/* segment.c */
int liveness_create(int *id, void **memory);
/* With this process as its one user. Like segment_join(), it leaves the header and keys mapped. */
int segment_create(size_t exported_bytes, struct shm_segment **result);
/* Maps another part, until munmap(). NULL, with errno set, if it cannot. */
void *segment_map(const struct shm_segment *segment, size_t offset, size_t bytes);
/* Describes the errno of that, and yields a status. */
int map_error(const char *what);
/* Maps the header alone. WEIR_ECLOSED if there is no such segment. */
int segment_observe(int id, uint64_t identity, struct shm_segment **header);
/* WEIR_OK while the owner lives and has not closed; else WEIR_ECLOSED or WEIR_EPEER. */
int segment_fate(struct shm_segment *header);
/* Yields such a status, and describes it. */
int fate_error(int status);
/* Counts this process among the users of a live peer's segment, until segment_leave(). */
int segment_join(int id, uint64_t identity, struct shm_segment **segment);
void segment_leave(struct shm_segment *segment);
pid_t liveness_owner(int liveness);

static inline int segment_of(const struct transport_contact *contact)
{
    uint32_t id;
    memcpy(&id, contact->route, sizeof id);
    return (int)le32toh(id);
}

/* witness.c */
void witness_open(struct transport *base, const struct transport_contact *contact);
/* How the peer ended, if that is on record; else WEIR_OK. */
int witness_verdict(struct shm_transport *transport, uint64_t identity);
void witness_dismiss(struct shm_transport *transport, uint64_t identity);
void witnesses_review(struct shm_transport *transport);
void witnesses_close(struct shm_transport *transport);

/* channels.c */
/* Takes a channel in the peer's segment, as `out`. */
int channel_claim(struct shm_connection *connection);
/* One of ours. NULL if no sender has it, or it cannot be mapped now. */
struct shm_channel *channel_at(struct shm_transport *transport, uint32_t index);
/* The index of a channel from this sender that has not been accepted, or SHM_CHANNELS. */
uint32_t channel_waiting(struct shm_transport *transport, uint64_t identity);
void channel_reclaim(struct shm_transport *transport, uint32_t index);
/* Waits out the copies that senders have begun. False if some channel could not be looked at. */
bool channels_await_copies(struct shm_transport *transport);
void await_copy(struct shm_channel *channel, enum side side, int liveness);
int channels_open(struct shm_transport *transport);
void channels_close(struct shm_transport *transport);

static inline uint32_t channels_used(const struct shm_transport *transport)
{
    return (uint32_t)smaller(atomic_load(&transport->segment->channels_used), SHM_CHANNELS);
}

static inline uint32_t group_bit(uint32_t channel)
{
    return UINT32_C(1) << channel / SHM_CHANNELS_PER_GROUP;
}

/* health.c */
#define ROLL_CALL_NS (100 * MILLISECOND)

/* Begins the end; poll() finishes it. `cause` is a static text. */
void connection_fail(struct shm_connection *connection, int status, const char *cause);
void connection_check_left(struct shm_connection *connection);
/* False, and the connection ends, if the peer is gone. */
bool connection_confirm_alive(struct shm_connection *connection, uint64_t now);

/* connection.c */
int connection_open(struct transport *base, const struct transport_contact *contact,
                    struct connection **result);
void connection_close(struct connection *base);
struct shm_connection *accept_channel(struct shm_transport *transport, uint32_t index);
void connection_finish(struct shm_connection *connection);

static inline void connection_work(struct shm_connection *connection)
{
    if (connection->working)
        return;
    connection->working = true;
    LIST_INSERT_HEAD(&transport_of(connection)->working, connection, among_working);
}

static inline void connection_watch(struct shm_connection *connection)
{
    if (connection->watched)
        return;
    connection->watched = true;
    LIST_INSERT_HEAD(&transport_of(connection)->watched, connection, among_watched);
}

/* The release pairs with the exchange in answer_doorbell(). */
static inline void ring_doorbell(struct shm_connection *connection)
{
    atomic_fetch_or_explicit(&connection->peer->doorbell, UINT64_C(1) << connection->out_index % 64,
                             memory_order_release);
}

/* With no fence, this can miss a channel that is just going cold. The receiver's sweep finds it. */
static inline void ring_doorbell_if_cold(struct shm_connection *connection)
{
    if (UNLIKELY(atomic_load_explicit(&connection->out->cold, memory_order_relaxed)))
        ring_doorbell(connection);
}

/* ring_write.c, ring_read.c */
enum { SHM_LOOKAHEAD = 8 }; /* cells that are fetched ahead of a stream */

int ring_send(struct connection *base, const struct transport_header *header, const void *payload,
              size_t length, unsigned flags);
int ring_put(struct shm_connection *connection, enum cell_kind kind,
             const struct transport_header *header, const void *payload, size_t length);
int ring_send_packed(struct connection *base, const struct transport_header *header, size_t length,
                     void (*pack)(void *context, void *to, size_t length), void *context);
/* For a poll that finds nothing: prepares the data ring for a burst like the last one. */
void ring_claim_more(struct shm_connection *connection);
/* For a glance that finds nothing here. True if a message has come meanwhile. */
bool ring_linger(struct shm_connection *connection);
int ring_drain(struct shm_connection *connection);
void ring_set_blocked(struct shm_connection *connection);

static inline void ring_collect_credit(struct shm_connection *connection)
{
    const uint32_t freed = atomic_load_explicit(&connection->out->credit, memory_order_acquire);
    if (freed != connection->cells_freed) {
        connection->cells_freed = freed;
        connection->data_freed = connection->data_end[(freed - 1) % SHM_CELLS];
    }
}

static inline struct shm_cell *ring_free_cell(const struct shm_connection *connection)
{
    return &connection->out->cells[connection->cells_sent % SHM_CELLS];
}

/* The cell that has this many before it, or NULL if it has not come. */
static inline const struct shm_cell *ring_cell(const struct shm_connection *connection,
                                               uint32_t before)
{
    const struct shm_cell *cell = &connection->in->cells[before % SHM_CELLS];
    return atomic_load_explicit(&cell->sequence, memory_order_acquire) == before + 1 ? cell : NULL;
}

static inline const struct shm_cell *ring_next(const struct shm_connection *connection)
{
    return ring_cell(connection, connection->cells_read);
}

/* wide.c */
/* Notes bytes that a wide ring would have sped on their way to the peer, and may borrow one. */
void wide_count(struct shm_connection *connection, uint64_t bytes);
/* Returns the ring if the connection has not been busy since the last call. */
void wide_review(struct shm_connection *connection);
/* For the lender: does what the sender has asked. */
void wide_serve(struct shm_connection *connection);
void wide_take_back(struct shm_transport *transport, uint32_t channel);

static inline bool is_wide(const struct shm_connection *connection)
{
    return connection->data_bytes == SHM_WIDE_BYTES;
}

/* The operations of struct transport_sharing. */
void *shm_peer_memory(struct connection *base);
void shm_revisit(struct connection *base,
                 bool (*visit)(void *context, struct transport_header *header, const void *payload),
                 void *context);
void shm_defer(struct connection *base);
bool shm_all_read(struct connection *base);
bool shm_describe(struct connection *connection, uint32_t key, uint64_t *address, size_t *length);
uint32_t shm_process(const struct transport *transport);

/* operations.c */
void operations_submit(struct connection *base, struct transport_operation *operation);
int operations_progress(struct shm_connection *connection);
/* Reports what has finished, and moves no data. */
int operations_settle(struct shm_connection *connection);
/* Reports everything that had finished before the call. */
void operations_catch_up(struct shm_connection *connection);
void operations_abandon(struct shm_connection *connection, int status);

static inline struct shm_descriptor *descriptor_of(struct shm_channel *channel, uint64_t number)
{
    return &channel->descriptors[number % SHM_DESCRIPTORS];
}

static inline uint64_t descriptor_state(struct shm_descriptor *descriptor)
{
    return atomic_load_explicit(&descriptor->state, memory_order_acquire);
}

static inline bool descriptor_is(struct shm_descriptor *descriptor, uint64_t number,
                                 enum operation_phase phase)
{
    return (descriptor_state(descriptor) & ~(uint64_t)STATE_IMMEDIATE) ==
           (number << STATE_NUMBER_SHIFT | phase);
}

/* Only the side that holds the operation's last piece of work calls this. */
static inline void descriptor_enter(struct shm_descriptor *descriptor, enum operation_phase phase)
{
    const uint64_t state = atomic_load_explicit(&descriptor->state, memory_order_relaxed);
    atomic_store_explicit(&descriptor->state, (state & ~(uint64_t)PHASE_MASK) | phase,
                          memory_order_release);
}

static inline bool operations_incoming(const struct shm_connection *connection)
{
    return descriptor_state(descriptor_of(connection->in, connection->served + 1)) >>
           STATE_NUMBER_SHIFT > connection->served;
}

static inline bool is_inline_write(uint32_t kind, uint64_t length)
{
    return kind == TRANSPORT_WRITE && length <= TRANSPORT_MAX_INLINE;
}

/* cross_memory.c. It returns zero, CHUNK_REFUSED or CHUNK_FAILED.
 * The layout of `there` lies in that process.
 */
uint32_t cross_memory_copy(pid_t pid, bool outward, struct span here, struct span there,
                           size_t length);

/* attach.c */
uint32_t chunk_count(uint64_t length);
/* Claims and copies one chunk. `operation` is NULL on the target. False if there is none. */
bool attach_step(struct shm_connection *connection, uint64_t number,
                 const struct transport_operation *operation);
void attach_allow_siblings(void);

/* emulated.c */
/* For an operation of ours in PHASE_EMULATED. Does nothing if it has been started. */
void emulated_start(struct shm_connection *connection, uint64_t number,
                    const struct transport_operation *operation);
/* For a connection that has an emulation: sends some frames, and returns how many. */
int emulated_progress(struct shm_connection *connection);
void emulated_receive(struct shm_connection *connection, const struct transport_header *frame,
                      const void *data, size_t length);

/* keys.c */
int keys_register(struct transport *base, void *address, size_t length, unsigned access,
                  struct transport_region **region);
void keys_deregister(struct transport *base, struct transport_region *region);
void keys_set_layout(struct transport *base, const struct transport_region *region,
                     const struct weir_layout *layout);
/* What an address means under a key that allows it. */
struct span key_span(struct shm_segment *segment, uint32_t key, uint64_t address);
bool key_allows(struct shm_segment *segment, uint32_t key, uint32_t kind, uint64_t address,
                uint64_t length);

/* An address that came from a peer, and that a key has vouched for. */
static inline void *pointer_to(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

/* watch.c */
int wake_socket_open(uint64_t *number, int *fd);
void wake_peer(struct shm_connection *connection);
void watch_tick(struct transport *base, uint64_t now);

#endif
