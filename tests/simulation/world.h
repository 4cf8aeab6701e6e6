/*
 * A seeded simulation of a few ranks and a daemon. The library and the daemon are the product's,
 * driven through the public calls. Only the transports, the clock and the threads are simulated:
 * each rank is a coroutine, and one random sequence decides what moves next.
 */
#ifndef WEIR_TESTS_SIMULATION_WORLD_H
#define WEIR_TESTS_SIMULATION_WORLD_H

#include <ucontext.h>

#include "tests/simulation/inside.h"

enum { MOST_RANKS = 4, MOST_CALLS = 1024 };

/* What a simulated transport can do. Zero stands for none at all. */
enum traits {
    EMULATED = 1, /* it has only messages, and host/transport/emulation does the rest */
    PINS = 2,
    SLOTS = 4,
    TRIES = 8,
    SCATTERS = 16,
    SHARES = 32,
};

struct scenario {
    const char *name;
    unsigned traits[PATHS];
    bool has_daemon;
};

/* clang-format off */
/* The paths that a long run must reach: without a daemon, and with one. */
#define RARE_PATHS(X) \
    X(eager_pieces) X(pipeline) X(second_window) X(race) X(race_won_by_read) X(race_won_by_sender) \
    X(get) X(get_given_up) X(put) X(put_given_up) X(matched_by_sender) X(lock_contended) \
    X(emulated_operation) X(scattered) X(fill) X(fill_overtook) X(tuple_eager) X(tuple_rts) \
    X(tuple_returned) X(tuple_seen) X(no_room) X(no_registration) X(credit_request) \
    X(credit_denied) X(spilled_posted) X(spilled_unexpected) X(truncated) X(cancelled) \
    X(cancel_too_late) X(claimed) X(continued) X(served) X(refused) X(outlived_sender) \
    X(failed_by_death) X(died_with_lock)
#define DAEMON_PATHS(X) X(relayed) X(bounced) X(daemon_published) X(daemon_recalled) X(daemon_died)
/* clang-format on */

#define PATH_FIELD(name) uint64_t name;

struct coverage {
    RARE_PATHS(PATH_FIELD) DAEMON_PATHS(PATH_FIELD) uint64_t calls;
};

enum shape_kind { CONTIGUOUS, STRIDED, CALLBACKS };

/* One call of the application. Times are those of world_stamp(), and zero stands for not yet. */
struct call {
    struct continuation continuation; /* first, so that the request's context stays the same */
    enum weir_operation kind;
    struct rank *rank, *peer; /* NULL for a wildcard */
    uint64_t tag, ignore;
    uint32_t flags;
    uint64_t began, placed; /* before and after the call */
    uint64_t opened;        /* when it got its buffer; later than `began` for a claim */
    uint64_t cancelled, ended;
    int status;
    bool continues; /* its continuation takes the place of its completion */
    weir_message claim;
    struct call *message; /* the send that a receive or a probe has found */
    struct call *taker;   /* of a send */
    uint64_t seen;        /* of a send: when its receiver first learnt of it */

    enum shape_kind shape;
    char *bytes;
    size_t length, block, stride, extent;
};

enum fate { LIVES, CLOSES, DRAINS, KILLED, LOSES_ENGINE };

/* What the ranks do. They poll in each; SWEEP and CANCEL begin with calls of their own. */
enum phase { OPEN, PLAY, SETTLE, SWEEP, CANCEL };

struct rank {
    weir_endpoint *endpoint;
    ucontext_t context;
    uint8_t address[WEIR_ADDRESS_SIZE];
    weir_peer peers[MOST_RANKS];
    uint32_t node;
    bool attaches, ready, gone;
    enum fate fate;
    uint64_t killed_at;
    enum phase phase;
    struct rank *locked; /* the owner of the table whose lock it holds */
    bool is_filling;     /* part of a message of its own is in a slot */
    unsigned calls_left, send_share, service_share;
};

struct world {
    const struct scenario *scenario;
    uint64_t episode, random, now, stamps;
    uint64_t activity; /* grows whenever anything moves */
    enum phase phase;
    bool troubled; /* some rank has another fate than to live */

    /* An episode's character. Each `odds` is n for one time in n, or zero for never. */
    size_t eager_limit, room;
    uint64_t budget, tag_bits;
    unsigned sizes, window, wildcard_odds, mask_odds, shape_odds, refusal_odds, give_up_odds,
        registration_odds;
    unsigned huge_calls; /* so many come first, with more bytes than callbacks take at once */
    bool plain;          /* no probes or cancels, which make a daemon forward its headers */
    bool streams;        /* the second rank only sends */
    bool awaited;        /* most messages find their receive posted */

    unsigned rank_count, call_count;
    struct rank ranks[MOST_RANKS], *running;
    struct call *calls;
};

extern struct world world;
extern struct coverage coverage;
extern bool verbose; /* every packet is listed, and after a failure every call */

#define FOR_EACH_RANK(each)                                                                        \
    for (struct rank * (each) = world.ranks; (each) < world.ranks + world.rank_count; (each)++)
#define FOR_EACH_CALL(each)                                                                        \
    for (struct call * (each) = world.calls; (each) < world.calls + world.call_count; (each)++)
#define DEMAND(condition) ((condition) ? (void)0 : world_fail("%s", #condition))
#define ONE_OF(...)                                                                                \
    ((const uint64_t[]){__VA_ARGS__}[below(COUNT_OF(((const uint64_t[]){__VA_ARGS__})))])

/* world.c */
__attribute__((noreturn, format(printf, 1, 2))) void world_fail(const char *format, ...);
uint64_t below(uint64_t bound);
bool one_in(unsigned odds);
uint64_t world_stamp(void);
void rank_start(struct rank *rank, void (*program)(void));
void rank_resume(struct rank *rank);
/* From a rank: lets the others move. */
void world_yield(void);

static inline int number_of(const struct call *call)
{
    return (int)(call - world.calls);
}

static inline struct worker *worker_of(const struct rank *rank)
{
    return &inside_messenger(rank->endpoint)->worker;
}

/* episode.c */
void episode_run(const struct scenario *scenario, uint64_t episode);

/* program.c: the life of the running rank. */
void program_run(void);

/* completions.c: each checks one outcome, and records it. */
void note_found(struct call *call, const struct weir_completion *found);
void note_completion(struct rank *rank, const struct weir_completion *completion);
void check_failure(const struct call *call, int status, const char *reason);

/* buffers.c */
void buffers_reset(void);
/* Gives the call memory, with a send's payload in it. `length` may shrink. */
void buffer_prepare(struct call *call, size_t length, bool may_call_back);
/* What to pass to Weir. The caller frees the layout. */
void *buffer_argument(struct call *call, struct weir_buffer *description);
/* Checks the first bytes against the message, and blanks all that Weir was allowed to change. */
void buffer_take_back(struct call *call, size_t valid, size_t changed);
void buffer_check_blank(const struct call *call);

/* oracle.c */
bool accepts(const struct call *receive, const struct call *send);
/* Whether its sender has been promised that it will arrive. */
bool is_owed(const struct call *send);
/* A call that must still end with no further call of any application, or NULL. */
const struct call *oracle_overdue(void);
void oracle_judge(void);

#endif
