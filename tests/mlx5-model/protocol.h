/* What passes between the preloaded library and the card. Both come from one build.
 *
 * Each opened device is one SOCK_SEQPACKET connection. Every call but CALL_WAKE gets one reply,
 * which may carry a file descriptor. */
#ifndef MLX5_MODEL_PROTOCOL_H
#define MLX5_MODEL_PROTOCOL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define VARIABLE_PREFIX "MLX5_MODEL_"
#define DIRECTORY_VARIABLE VARIABLE_PREFIX "DIR"
#define SOCKET_NAME "card"
#define DEVICE_FOLDER "class/infiniband/mlx5_0"
#define COUNTS_ATTRIBUTE "model_counts"
#define EVENT_ATTRIBUTE "model_event/" /* opening HOST/WHAT below it makes that happen */

/* The number that sysfs gives for the device node, and that fstat must confirm. */
enum { DEVICE_MAJOR = 231, DEVICE_MINOR = 192 };

enum call_kind {
    CALL_OPEN,      /* body: the caller's settings, NAME=VALUE, each ended by a zero */
    CALL_ATTRIBUTE, /* body: a path below DEVICE_FOLDER; gives a file that holds its text */
    CALL_DOORBELLS, /* gives the file behind struct doorbells */
    CALL_COMMAND,   /* body: what libibverbs wrote to the device */
    CALL_IOCTL,     /* body: the header and the attributes; they come back in the reply */
    CALL_WAKE,
};

struct call {
    uint32_t kind;
    uint32_t pages_missing; /* a registration's range could not be faulted in */
    uint64_t lock_limit;    /* the bytes that the caller may pin */
    _Alignas(8) char body[2048];
};

struct reply {
    int32_t error;
    uint32_t cost_ns; /* how long the call must take in all */
    uint64_t address; /* where the caller wants the body */
    _Alignas(8) char body[1024];
};

enum {
    PAGE_BYTES = 4096,
    REGISTERS = 20,           /* two to a page, each with two halves that senders use in turn */
    STATIC_REGISTERS = 16,    /* of a context that does not ask for its pages one by one */
    DYNAMIC_MAPPING = 9 << 8, /* the kind of mapping of a page that it did ask for */
    REGISTER_BYTES = 512,
    REGISTER_OFFSET = 0x800,
    HALF_WORDS = REGISTER_BYTES / 2 / 8,
    ARM_OFFSET = 0x20,
};

/* One context's doorbell pages, shared with the card. The card takes a doorbell by swapping its
 * first word with zero, which pairs with the barrier that the driver puts before ringing. */
struct doorbells {
    _Atomic uint64_t pages[REGISTERS / 2][PAGE_BYTES / 8];
    /* Set by the card before it sleeps, and cleared by whoever wakes it. It is only a hint: the
     * card also wakes by its own timer. */
    atomic_bool card_sleeps;
};

static inline _Atomic uint64_t *register_half(struct doorbells *bells, int index, int half)
{
    int offset = REGISTER_OFFSET + index % 2 * REGISTER_BYTES;
    return &bells->pages[index / 2][offset / 8 + half * HALF_WORDS];
}

static inline _Atomic uint64_t *arm_register(struct doorbells *bells)
{
    return &bells->pages[0][ARM_OFFSET / 8];
}

static inline uint64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

#endif
