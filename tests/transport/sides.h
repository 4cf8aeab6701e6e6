/*
 * Runs a scenario in several processes, its sides, each with a transport of its own. The handlers
 * check what must hold in every scenario: order, content, and when they may be called.
 */
#ifndef WEIR_TESTS_TRANSPORT_SIDES_H
#define WEIR_TESTS_TRANSPORT_SIDES_H

#include <stdatomic.h>
#include <weir.h>

#include "host/base/base.h"
#include "host/transport/transport.h"

enum { MAX_SIDES = 12, KIB = 1 << 10, MIB = 1 << 20 };
enum {
    ALL_ACCESS = TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_READ | TRANSPORT_REMOTE_WRITE |
                 TRANSPORT_REMOTE_ATOMIC
};

struct scenario {
    const char *name;
    void (*run)(void); /* on every side */
    int sides;
    int variant;
};

/* Takes the program's arguments, and lists that each end with an empty scenario. */
int run_scenarios(int argc, char **argv, const struct scenario *const *lists, size_t count);

/* What a side tells the others behind the transport's back. meet() orders the plain fields. */
struct notice {
    struct transport_contact contact;
    uint64_t address;
    uint32_t key, slot;
    _Atomic uint64_t value; /* sequentially consistent, as are all atomics in these tests */
    _Atomic unsigned meetings;
    _Atomic bool exiting;
    const char *_Atomic file; /* where it last waited, for the report of a hang */
    _Atomic int line;
};

struct peer {
    int index;
    struct connection *connection;
    bool accepted, ended;
    int status; /* of ended() */
    uint64_t sent, received, submitted, completed;
    uint32_t immediates_sent, immediates;
};

struct side {
    int index, count, variant;
    bool light; /* the machine is slow: do less */
    bool polling, disconnecting;
    uint64_t random;
    struct transport *transport;
    struct notice *notices;
    struct peer peers[MAX_SIDES];
    void (*on_message)(struct peer *peer);
    void (*on_immediate)(struct peer *peer);
    void (*on_filled)(struct transport_slot *slot, const struct transport_header *header,
                      size_t length);
};

extern struct side self;
extern const struct transport_handlers checking_handlers;

#define MINE (&self.notices[self.index])
#define OTHER (&self.notices[1 - self.index])

_Noreturn void side_fail(const char *file, int line, const char *what, long long got);
/* Ends this side by SIGKILL, which the scenario then expects. */
_Noreturn void side_die(void);
void side_close(void);
void check_equal(const char *file, int line, const char *what, long long got, long long wanted);

#define CHECK(condition) ((condition) ? (void)0 : side_fail(__FILE__, __LINE__, #condition, 0))
#define CHECK_EQUAL(got, wanted)                                                                   \
    check_equal(__FILE__, __LINE__, #got " == " #wanted, (long long)(got), (long long)(wanted))

/* The ways to wait. */
void step_polling(void);
void step_absent(void);  /* makes no call */
void step_serving(void); /* as a service thread: polls when woken, and four times a second */
void step_asleep(void);  /* polls only when woken */

void note_wait(const char *file, int line);
#define WAIT_BY(step, condition)                                                                   \
    for (note_wait(__FILE__, __LINE__); !(condition);)                                             \
    step()
#define WAIT(condition) WAIT_BY(step_polling, condition)

/* A barrier of all sides. */
bool all_have_met(void);
#define MEET_BY(step)                                                                              \
    do {                                                                                           \
        MINE->meetings++;                                                                          \
        WAIT_BY(step, all_have_met());                                                             \
    } while (0)
#define MEET() MEET_BY(step_polling)

struct peer *connect_to(int index);
/* Connects two sides, and returns once a message has gone each way. */
struct peer *pair_up(void);
void disconnect_from(struct peer *peer);

/* Messages are numbered, and the receiver checks each byte. */
int try_send(struct peer *peer, size_t length, unsigned flags);
int try_send_packed(struct peer *peer, size_t length);
void send_message(struct peer *peer, size_t length, unsigned flags);

void paint(void *bytes, size_t length, uint64_t pattern);
bool painted(const void *bytes, size_t length, uint64_t pattern);
bool all_zero(const void *bytes, size_t length);

/* Zeroed pages between two inaccessible ones. */
uint8_t *map_pages(size_t length);
struct transport_region *register_bytes(void *bytes, size_t length, unsigned access);
struct transport_region *new_region(size_t length, unsigned access);
/* Puts the region's address and key on this side's notice. */
void publish(const struct transport_region *region);

struct task {
    struct transport_operation operation;
    struct peer *peer;
    uint64_t number;
    bool done;
    int status;
};

/* An operation between the start of `local` (which may be NULL) and the peer's published region. */
struct task task_for(struct peer *peer, enum transport_kind kind,
                     const struct transport_region *local, size_t offset, size_t length);
/* Immediates are numbered here, and the target checks their order. */
void start_task(struct task *task, unsigned flags);
void finish_task(struct task *task);
void run_task(struct task *task, unsigned flags);

#endif
