/* The card's state. One thread owns all of it. */
#ifndef MLX5_MODEL_OBJECTS_H
#define MLX5_MODEL_OBJECTS_H

#include "../protocol.h"
#include "settings.h"

#include <infiniband/mlx5dv.h>
#include <sys/queue.h>

enum {
    MAX_SEND_BYTES = 1024, /* of one work-queue entry */
    MAX_RECEIVE_BYTES = 512,
    SEGMENT_BYTES = 16,
    MAX_SEGMENTS = MAX_SEND_BYTES / SEGMENT_BYTES,
    WINDOW_BLOCKS = 32,
    MAX_READS = 16,
    FIRST_PAGE_ID = 0x80, /* of doorbell pages */
    COPY_SHIFT = 21,      /* the copy engine moves 2 MiB at most */
    GID_TABLE_LENGTH = 8,
    NUMBER_MASK = 0xffffff,  /* of queue numbers, sequence numbers and consumer indices */
    BURST_BYTES = 256 << 10, /* what one queue pair moves before the next has its turn */
};

/* X(name) */
#define PLAIN_COUNTS(X)                                                                            \
    X(firmware_commands)                                                                           \
    X(firmware_refusals)                                                                           \
    X(alias_bytes)                                                                                 \
    X(doorbells)                                                                                   \
    X(blueflames)                                                                                  \
    X(inline_bytes)                                                                                \
    X(completions)                                                                                 \
    X(error_completions)                                                                           \
    X(scattered_to_completion)                                                                     \
    X(completion_events)                                                                           \
    X(async_events)                                                                                \
    X(rnr_events)                                                                                  \
    X(lost_receives)                                                                               \
    X(address_handles)                                                                             \
    X(timeouts)                                                                                    \
    X(dropped_datagrams)                                                                           \
    X(injected_faults)                                                                             \
    X(violations) X(registrations) X(deregistrations) X(failed_registrations) X(registered_pages)

/* Levels rise and fall, and remember their peak. */
#define LEVELS(X)                                                                                  \
    X(pinned_bytes)                                                                                \
    X(registered_bytes)                                                                            \
    X(made_keys)                                                                                   \
    X(alias_keys)                                                                                  \
    X(doorbell_pages)                                                                              \
    X(regions)                                                                                     \
    X(completion_queues)                                                                           \
    X(reads_in_flight)                                                                             \
    X(shared_queues)                                                                               \
    X(queue_pairs)                                                                                 \
    X(rc_queue_pairs) X(ud_queue_pairs) X(xrc_send_queue_pairs) X(xrc_recv_queue_pairs)

#define AS_COUNT(name) COUNT_##name,
#define AS_LEVEL(name) LEVEL_##name,
enum count { PLAIN_COUNTS(AS_COUNT) COUNT_KINDS };
enum level { LEVELS(AS_LEVEL) LEVEL_KINDS };
enum service { SERVICE_RC, SERVICE_XRC, SERVICE_UD, SERVICES };
enum { OPCODES = MLX5_OPCODE_MMO + 1, SIZE_CLASSES = 33 };

struct counts {
    uint64_t plain[COUNT_KINDS];
    struct {
        int64_t now, peak;
    } levels[LEVEL_KINDS];
    struct traffic {
        uint64_t requests, bytes, sizes[SIZE_CLASSES];
    } traffic[SERVICES][OPCODES];
};

/* Outlives the process, for its counts. */
struct process {
    pid_t pid;
    uint64_t requests_begun, registrations_begun, datagrams_begun;
    struct counts counts;
    SLIST_ENTRY(process) link;
};

/* Hands out numbers in a circle, so that a stale one stays invalid for long. */
struct numbers {
    void **entries;
    uint32_t next, used, laps;
    bool reuses; /* instead, the lowest that is free */
};

/* Each host numbers its own objects, so equal numbers on two hosts mean different things. */
struct host {
    bool down, moved; /* its port; and whether that has its second address */
    struct numbers regions, queue_pairs, shared_queues, completion_queues;
    LIST_HEAD(, xrc_domain) xrc_domains;
    uint64_t card; /* of which it is a function; 0 until it is first opened */
    uint32_t function;
};

/* In the order in which a closing context destroys them: users before what they use. */
enum kind {
    KIND_QP,
    KIND_SRQ,
    KIND_CQ,
    KIND_KEY,
    KIND_UMEM,
    KIND_UAR,
    KIND_MR,
    KIND_AH,
    KIND_XRCD,
    KIND_PD,
    KINDS
};

/* The start of everything that a handle names. */
struct object {
    enum kind kind;
    struct context *context;
    uint32_t handle, users;
    uint64_t user_handle;
    uint64_t pinned;       /* bytes */
    uint32_t async_events; /* sent so far */
    struct object *uses[4];
    LIST_ENTRY(object) link;
};

struct channel {
    int pipe; /* the end to write */
    ino_t inode;
    LIST_ENTRY(channel) link;
};

struct doorbell_register {
    LIST_HEAD(, queue_pair) queue_pairs;
    unsigned users;
    /* Per half: whether it may hold words of entries that the card never compared. */
    bool unknown[2];
    uint64_t last_entry[2][HALF_WORDS];
};

struct context {
    int socket, doorbell_file, async_pipe;
    pid_t pid;
    bool gone, was_reset;
    struct process *process; /* NULL until the context is made: a connection may only read */
    struct settings settings;
    struct host *host;
    bool has_devx, has_dynamic_pages;
    uint32_t dynamic_pages; /* a bit for each that is allocated */
    struct doorbells *bells;
    struct doorbell_register registers[REGISTERS];
    struct numbers handles;
    LIST_HEAD(, object) objects[KINDS];
    LIST_HEAD(, channel) channels;
    LIST_ENTRY(context) link;
};

struct region {
    struct object object;
    struct object *domain;
    uint64_t start, length, device_address;
    uint32_t key, access;
};

struct xrc_domain {
    int file; /* keeps the inode's number from being used again; -1 if private */
    dev_t device;
    ino_t inode;
    unsigned handles;
    LIST_ENTRY(xrc_domain) link;
};

struct xrc_handle {
    struct object object;
    struct xrc_domain *domain;
};

struct completion_queue {
    struct object object;
    uint64_t buffer, record;
    uint32_t number, entries, entry_bytes;
    uint32_t produced, consumed; /* the latter as last read from the record */
    uint32_t solicited_end;      /* `produced` after the last entry that solicits an event */
    uint32_t events;
    enum { DISARMED, ARMED_SOLICITED, ARMED } arming;
    bool overrun;
    struct channel *channel;
};

/* A queue pair's own ring of receives, or the linked list of a shared queue. */
struct receive_queue {
    uint64_t buffer, record;
    uint32_t entries, entry_bytes;
    uint16_t posted, taken; /* the former as last read from the record */
    struct object *domain;
};

struct shared_queue {
    struct object object;
    struct receive_queue queue;
    uint32_t number, user_index, limit;
    uint16_t head;
    struct xrc_domain *xrc_domain;
    struct completion_queue *completions; /* XRC only */
};

struct segment {
    const uint8_t *inlined; /* NULL if the bytes are in registered memory */
    uint64_t address;
    uint32_t length, key;
};

struct segments {
    unsigned count;
    uint64_t length;
    struct segment at[MAX_SEGMENTS];
};

/* A receive that a message has taken and not yet completed. */
struct receive {
    bool taken;
    uint16_t index;
    uint32_t shared_number; /* 0 for the queue pair's own ring */
    struct segments segments;
};

struct send_queue {
    uint64_t buffer, record;
    uint32_t blocks;
    uint16_t posted, done; /* in blocks */
    /* Blocks from `window_start` on, as fetched. */
    uint8_t window[WINDOW_BLOCKS * MLX5_SEND_WQE_BB];
    uint16_t window_start, window_blocks;
    uint64_t *posted_at; /* per block, only where a delay is set */
    /* When the latest responses came, and how many there have been. */
    uint64_t answered_at[MAX_READS], answers;
    /* The oldest request. */
    bool begun, stalls;
    uint8_t reads_in_flight; /* if it is a read or an atomic: those that have left with it */
    uint64_t moved, resume_at;
    uint8_t timeouts, refusals;
    /* Its data, if that was gathered before the read in front of it had landed. */
    uint8_t *early_data;
};

struct queue_pair {
    struct context *context; /* NULL for an XRC target, which belongs to its domain */
    struct process *creator;
    struct settings settings;
    struct host *host;
    enum ibv_qp_type type;
    enum ibv_qp_state state;
    uint32_t number, user_index;
    struct ib_uverbs_create_qp created;
    struct ib_uverbs_modify_qp attributes; /* the sequence numbers in it move on */
    bool scatters_receives, scatters_responses, established, is_active;
    struct object *domain;
    struct xrc_domain *xrc_domain;
    struct completion_queue *send_completions, *receive_completions;
    struct shared_queue *shared;
    struct send_queue send;
    struct receive_queue ring;
    struct receive receive;
    uint64_t flush_at;
    struct doorbell_register *doorbell;
    bool either_register; /* of that page: the library chooses, and it has yet to ring */
    bool copies;
    LIST_HEAD(, queue_pair_handle) handles;
    LIST_ENTRY(queue_pair) on_doorbell;
    TAILQ_ENTRY(queue_pair) on_active;
};

struct queue_pair_handle {
    struct object object;
    struct queue_pair *pair;
    LIST_ENTRY(queue_pair_handle) link;
};

/* A send-queue entry, decoded. */
struct request {
    uint8_t opcode, flags;
    uint16_t blocks;
    __be32 immediate;
    uint32_t shared_number, remote_key;
    uint64_t remote_address, swap_or_add, compare;
    struct mlx5_wqe_av destination;
    struct segment copy_report, copy_source;
    struct segments segments;
};

/* As many packets of one request as travel in one turn. */
struct burst {
    const struct request *request;
    const struct queue_pair *sender;
    uint64_t offset;
    uint32_t length;
    bool last;
    uint8_t *data; /* a read's or an atomic's response comes back in it */
};

/* One command from libibverbs, and its response. */
struct command {
    struct context *context;
    const struct call *call;
    const void *input; /* the common part, directly followed by the driver's */
    struct reply *reply;
    size_t reply_length;
    int file; /* goes with the reply */
};

#endif
