/*
 * Weir: tagged messages, matched in MPI's order. docs/api.md is the manual.
 *
 * A call that returns int gives zero or a count on success and a negative WEIR_E* code on failure;
 * weir_last_error() then names the cause and the remedy. No call waits for a peer's application.
 * Every structure starts with its own size, which the caller sets, so that it can grow.
 */
#ifndef WEIR_H
#define WEIR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_API __attribute__((visibility("default")))

enum weir_status {
    WEIR_OK = 0,
    WEIR_EINVAL = -1,       /* a bad argument or setting */
    WEIR_ENOMEM = -2,       /* out of memory */
    WEIR_EAGAIN = -3,       /* nothing was done: call weir_poll(), then try again */
    WEIR_ETRUNCATED = -4,   /* the message was longer than the buffer */
    WEIR_ECANCELLED = -5,   /* the receive was cancelled, and its buffer is untouched */
    WEIR_ENOTFOUND = -6,    /* no such receive, counter or device */
    WEIR_EPEER = -7,        /* the peer died, or its connection broke */
    WEIR_ECLOSED = -8,      /* the peer closed its endpoint */
    WEIR_EUNREACHABLE = -9, /* no transport leads to the peer */
    WEIR_EVERSION = -10,    /* the peer speaks another wire version */
    WEIR_EACCESS = -11,     /* unmapped memory, a wrong key, or an access out of bounds */
    WEIR_ELIMIT = -12,      /* a limit of Weir or of the system is reached */
    WEIR_ESYSTEM = -13,     /* a system call or a device failed */
    WEIR_EENGINE = -14,     /* the endpoint has lost its engine, and can only be closed */
    WEIR_EFORKED = -15,     /* the endpoint belongs to the parent process */
    WEIR_ESYNC = -16,       /* the call does not fit the window's epochs */
    WEIR_ERANGE = -17,      /* the access lies outside the target's part of a team's window */
    WEIR_EFLAVOR = -18,     /* the window is not of the flavor that the call needs */
};

/* Flags of operations. Each call says which it takes. */
#define WEIR_SYNCHRONOUS 0x01u /* the send completes only once a receive has matched it */
#define WEIR_INJECT 0x02u      /* the buffer is free when the call returns; no completion */
#define WEIR_QUIET 0x04u       /* report a completion only on failure */
#define WEIR_UNTAGGED 0x08u    /* a second stream, matched on the host and apart from the first */
#define WEIR_CLAIM 0x10u       /* the probe takes the message out of matching */
#define WEIR_NO_PROGRESS 0x20u /* the probe looks only at what has already arrived */
#define WEIR_BUFFERED 0x100u   /* an eager send is copied, rather than wait for its match */
#define WEIR_PATIENT 0x200u    /* the receive or probe goes on if its peer leaves without dying */
#define WEIR_DESCRIBED 0x400u  /* `buffer` points to a struct weir_buffer */
#define WEIR_POLL_FIRST 0x800u /* a probe that misses gives WEIR_EAGAIN if completions wait */
#define WEIR_USER_FLAGS 0xffff0000u /* the caller's own; they come back in the completion */

/* Flags of weir_open(). The last three only tell the statistics which adapter this is. */
#define WEIR_THREAD_SAFE 0x01u
#define WEIR_AS_COMPONENTS 0x100u
#define WEIR_AS_PROVIDER 0x200u
#define WEIR_AS_LAYER 0x400u

#define WEIR_ADDRESS_SIZE 64
#define WEIR_INJECT_SIZE 4096
#define WEIR_LAYOUT_ITEMS 65536
#define WEIR_LAYOUT_DEPTH 16
#define WEIR_ANY_PEER UINT32_MAX
#define WEIR_ANY_IN_JOB (UINT32_MAX - 1) /* the group of the ranks that were launched with us */
#define WEIR_NEVER UINT64_MAX

typedef struct weir_endpoint weir_endpoint;
typedef struct weir_layout weir_layout;
typedef struct weir_team weir_team; /* see weir_coll.h */
typedef uint32_t weir_peer;    /* small numbers from zero up, valid until the endpoint closes */
typedef uint64_t weir_message; /* a claimed message; never zero */

enum weir_operation { WEIR_SEND = 1, WEIR_RECEIVE = 2, WEIR_PROBE = 3 };

struct weir_options {
    size_t size;
    uint64_t flags;
    const char *settings; /* such as "posted=64,unexpected=0"; outranks the environment */
};

struct weir_completion {
    uint32_t size;
    int32_t status;
    uint32_t operation; /* an enum weir_operation */
    uint32_t flags;     /* those of the call */
    void *context;
    void *buffer;
    size_t length;         /* the bytes that were moved */
    size_t message_length; /* the bytes that were sent */
    uint64_t tag;
    uint64_t data;
    weir_message message; /* set by a probe that claims */
    const char *reason;   /* on failure: the cause, valid until the endpoint closes */
    weir_peer peer;
    uint32_t reserved;
};

/*
 * `count` turns, the first at `displacement` and each `stride` bytes after the last. A turn is a
 * block of `length` bytes, or else the next `items` items, with their own loops' items counted.
 */
struct weir_layout_item {
    uint32_t size;
    uint32_t items;
    int64_t displacement;
    int64_t stride;
    uint64_t count;
    uint64_t length;
};

/*
 * Memory that is not contiguous: a layout from `base` on, or else callbacks, which get `base` back.
 * The length of the call, like the callbacks' `offset`, counts bytes as the message has them.
 * Callbacks run only within the application's calls on the endpoint, and must not call Weir.
 */
struct weir_buffer {
    size_t size;
    void *base;
    weir_layout *layout;
    void (*pack)(void *base, size_t offset, void *packed, size_t length);
    void (*unpack)(void *base, size_t offset, const void *packed, size_t length);
};

/* The items repeat every `extent` bytes, for as long as a message lasts. Any endpoint can use it.
 */
WEIR_API int weir_layout_create(const struct weir_layout_item *items, size_t count, int64_t extent,
                                weir_layout **layout);

/* Operations that are under way keep it until they end. */
WEIR_API void weir_layout_free(weir_layout *layout);

/* `options` may be NULL. */
WEIR_API int weir_open(const struct weir_options *options, weir_endpoint **endpoint);

/*
 * Hands over the messages whose sends have completed, drops all other operations, and frees the
 * endpoint, even when it returns an error. No buffer is touched afterwards.
 */
WEIR_API int weir_close(weir_endpoint *endpoint);

/*
 * For the end of a program: waits until every send has completed, or its receiver has ended or has
 * refused it. From now on, this endpoint refuses the messages that no pending receive accepts. The
 * completions stay for weir_poll().
 */
WEIR_API int weir_drain(weir_endpoint *endpoint);

/* Writes the WEIR_ADDRESS_SIZE bytes by which peers reach this endpoint. */
WEIR_API int weir_address(weir_endpoint *endpoint, void *address);

/*
 * For a server: lets endpoints on other hosts connect before this one has added any of them. Where
 * that takes TCP, it listens on a port from now on; otherwise it does so only once a peer needs it.
 */
WEIR_API int weir_listen(weir_endpoint *endpoint);

/* Makes no connection. The same address always gives the same peer; one's own is allowed. */
WEIR_API int weir_peer_add(weir_endpoint *endpoint, const void *address, weir_peer *peer);

/*
 * Gives a number that stands for WEIR_ANY_PEER in a receive or a probe, with a promise: only these
 * peers send what it accepts. The death of any other peer then leaves the receive alone.
 */
WEIR_API int weir_group_open(weir_endpoint *endpoint, const weir_peer *peers, size_t count,
                             weir_peer *group);

/* No receive with this group may be pending. */
WEIR_API int weir_group_close(weir_endpoint *endpoint, weir_peer group);

/*
 * `data` travels with the message and is not matched. Flags: WEIR_SYNCHRONOUS, WEIR_QUIET,
 * WEIR_UNTAGGED, WEIR_BUFFERED, WEIR_DESCRIBED, and WEIR_INJECT (at most WEIR_INJECT_SIZE bytes;
 * the one cause of WEIR_EAGAIN).
 */
WEIR_API int weir_send(weir_endpoint *endpoint, weir_peer peer, const void *buffer, size_t length,
                       uint64_t tag, uint64_t data, uint32_t flags, void *context);

/*
 * Accepts a message whose tag equals `tag` outside `ignore`. Flags: WEIR_QUIET, WEIR_UNTAGGED,
 * WEIR_PATIENT, WEIR_DESCRIBED.
 */
WEIR_API int weir_receive(weir_endpoint *endpoint, weir_peer peer, void *buffer, size_t length,
                          uint64_t tag, uint64_t ignore, uint32_t flags, void *context);

/*
 * Returns 1 and describes the message that such a receive would get now, or returns 0.
 * Flags: WEIR_CLAIM, WEIR_UNTAGGED, WEIR_NO_PROGRESS, WEIR_PATIENT, WEIR_POLL_FIRST.
 */
WEIR_API int weir_probe(weir_endpoint *endpoint, weir_peer peer, uint64_t tag, uint64_t ignore,
                        uint32_t flags, struct weir_completion *found);

/*
 * Receives a claimed message. A length of zero discards it, as truncated. Flags: WEIR_QUIET,
 * WEIR_DESCRIBED, and WEIR_UNTAGGED, which only comes back in the completion.
 */
WEIR_API int weir_receive_claimed(weir_endpoint *endpoint, weir_message message, void *buffer,
                                  size_t length, uint32_t flags, void *context);

/*
 * Asks to cancel a receive that was posted with `context`. It completes once either way: as
 * cancelled, or with its message. Returns WEIR_ENOTFOUND if none is waiting for a match.
 */
WEIR_API int weir_cancel(weir_endpoint *endpoint, void *context);

/*
 * Makes progress and returns up to `count` completions, which may be zero. Set the size of the
 * first element; it is the stride of the array.
 */
WEIR_API int weir_poll(weir_endpoint *endpoint, struct weir_completion *completions, int count);

/*
 * Returns 1 if a poll would have nothing to do or to report, and a probe nothing to find. It then
 * stands for either, at less cost. It may return 0 at any time, and never fails.
 */
WEIR_API int weir_is_idle(weir_endpoint *endpoint);

/*
 * Says when a buffer will next be sent or received: in `delay_ns`, or WEIR_NEVER. Weir can then pin
 * it in good time, and unpin it early. A wrong hint costs time and nothing else.
 */
WEIR_API int weir_hint(weir_endpoint *endpoint, const void *buffer, size_t length,
                       uint64_t delay_ns);

/* Reads a counter by its name in the statistics, such as "matched_engine". */
WEIR_API int weir_counter(weir_endpoint *endpoint, const char *name, uint64_t *value);

/*
 * For `weir queues`, in an MPI library: says that a message's `data` is its sender's rank. The hook
 * gives the rank that a pending send or receive names, from its context and flags, or -1. It may
 * run on any thread, and must not call Weir.
 */
WEIR_API int weir_set_rank_hook(weir_endpoint *endpoint,
                                int32_t (*hook)(void *context, uint32_t flags));

/* As if the endpoint had been opened with WEIR_THREAD_SAFE. No other call may overlap this one. */
WEIR_API int weir_make_thread_safe(weir_endpoint *endpoint);

/* The kinds of an MPI library's calls, as the statistics tell them apart. */
enum weir_call {
    WEIR_CALL_UNTIMED = -1, /* MPI is starting or ending */
    WEIR_CALL_NONE = 0,
    WEIR_CALL_SEND = 1,
    WEIR_CALL_RECEIVE = 2,
    WEIR_CALL_WAIT = 3,
    WEIR_CALL_BARRIER = 4,
    WEIR_CALL_REDUCTION = 5,
    WEIR_CALL_ALLTOALL = 6,
    WEIR_CALL_COLLECTIVE = 7, /* any other */
    WEIR_CALL_WINDOW = 8,
};

/*
 * For the statistics, in an MPI library. Returns 1 if they are wanted: a thread of Weir's then asks
 * the hook now and then, until weir_close(), for the enum weir_call that the application is blocked
 * in. Returns 0 if not. The hook must not call Weir.
 */
WEIR_API int weir_set_call_hook(weir_endpoint *endpoint, int (*hook)(void));

/* Counts a message, a collective or a window that the caller has left to the MPI library. */
WEIR_API int weir_count_declined(weir_endpoint *endpoint, enum weir_call call);

WEIR_API const char *weir_version(void);
WEIR_API const char *weir_strerror(int status);

/* The cause of this thread's last failed call. */
WEIR_API const char *weir_last_error(void);

enum weir_log_level { WEIR_LOG_ERROR = 1, WEIR_LOG_WARNING = 2, WEIR_LOG_INFO = 3 };

/* The library prints nothing itself. The hook may run on any thread, and must not call Weir. */
WEIR_API void weir_set_log(void (*hook)(void *context, int level, const char *text), void *context);

#ifdef __cplusplus
}
#endif

#endif
