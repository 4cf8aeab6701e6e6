#include "host/collective/room.h"

#include <string.h>

/* Every element's size divides a page. */
enum { PAGE = 4096, LEAST_CHUNK = 32 * 1024, LARGEST_CLAIM = 512 * 1024, MOST_CHUNKS = 0xffff };

_Static_assert(ROOM_SLOTS * sizeof(struct slot) <= SHM_ROOM_BYTES, "the slots fit the room");

static uint64_t chunk_size(uint64_t length)
{
    return larger(LEAST_CHUNK, round_up(length / MOST_CHUNKS + 1, PAGE));
}

static void start_what_may(struct slot *slot)
{
    uint64_t word = atomic_load(&slot->started);
    for (;;) {
        uint32_t cursor = (uint32_t)word;
        while (schedule_next(&slot->schedule, slot->steps, slot->counters, &cursor)) {
        }
        if (cursor == (uint32_t)word ||
            atomic_compare_exchange_strong(&slot->started, &word, word >> 32 << 32 | cursor))
            return;
    }
}

struct slot *room_take(struct room *room, struct transport *shm, const struct schedule *schedule,
                       const struct schedule_step *steps)
{
    const uint32_t in_use = atomic_load_explicit(&room->in_use, memory_order_relaxed);
    const uint32_t available = ~(in_use | room->retired);
    struct slot *slots =
        available && schedule->step_count <= SLOT_STEPS && schedule->counter_count <= SLOT_STEPS
            ? shm_room(shm)
            : NULL;
    if (!slots)
        return NULL;
    const int number = __builtin_ctz(available);
    struct slot *slot = &slots[number];
    const uint64_t generation = slot_generation(slot);
    slot->schedule = *schedule;
    memcpy(slot->steps, steps, schedule->step_count * sizeof *steps);
    for (uint32_t i = 0; i < schedule->counter_count; i++)
        atomic_store_explicit(&slot->counters[i], 0, memory_order_relaxed);
    for (uint32_t i = 0; i < schedule->step_count; i++) {
        const uint64_t length = steps[i].length;
        const uint32_t count = length ? (uint32_t)((length - 1) / chunk_size(length) + 1) : 1;
        atomic_store_explicit(&slot->chunks[i].unclaimed, generation << 32 | count,
                              memory_order_relaxed);
        atomic_store_explicit(&slot->chunks[i].unfinished, count, memory_order_relaxed);
        atomic_store_explicit(&slot->chunks[i].ended, false, memory_order_relaxed);
    }
    atomic_store_explicit(&slot->status, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->left, schedule->step_count, memory_order_relaxed);
    start_what_may(slot);
    atomic_store_explicit(&room->slots, slots, memory_order_release);
    atomic_store_explicit(&room->in_use, in_use | UINT32_C(1) << number, memory_order_relaxed);
    return slot;
}

void room_give_back(struct room *room, struct slot *slot)
{
    const uint32_t bit = UINT32_C(1) << (slot - room->slots);
    if (atomic_load(&slot->left))
        room->retired |= bit;
    atomic_store(&slot->started, (uint64_t)(slot_generation(slot) + 1) << 32);
    atomic_fetch_and_explicit(&room->in_use, ~bit, memory_order_relaxed);
}

uint32_t room_steps_left(struct room *room)
{
    struct slot *slots = atomic_load_explicit(&room->slots, memory_order_acquire);
    uint32_t left = 0;
    for (uint32_t bits = slots ? atomic_load_explicit(&room->in_use, memory_order_relaxed) : 0;
         bits; bits &= bits - 1)
        left += atomic_load_explicit(&slots[__builtin_ctz(bits)].left, memory_order_relaxed);
    return left;
}

static uint32_t unclaimed_in(uint64_t word, uint32_t generation)
{
    return word >> 32 == generation ? (word & 0xffff) - (word >> 16 & 0xffff) : 0;
}

bool slot_has_unclaimed(struct slot *slot, uint32_t generation, uint32_t step)
{
    return unclaimed_in(atomic_load(&slot->chunks[step].unclaimed), generation);
}

/* A copy costs a system call, so even the last share is a quarter of the step. */
static uint64_t share_of(uint64_t left, uint64_t length, enum appetite appetite)
{
    const uint64_t share =
        appetite == CLAIM_ALL ? left : larger((left + 1) / 2, length / 4 / LEAST_CHUNK);
    return smaller(smaller(share, left), LARGEST_CLAIM / LEAST_CHUNK);
}

bool slot_claim(struct slot *slot, uint32_t generation, uint32_t step, enum appetite appetite,
                struct claim *claim)
{
    _Atomic uint64_t *unclaimed = &slot->chunks[step].unclaimed;
    const bool from_front = appetite != CLAIM_BACK;
    uint64_t word = atomic_load(unclaimed), count;
    do {
        if (!(count = unclaimed_in(word, generation)))
            return false;
        count = share_of(count, slot->steps[step].length, appetite);
    } while (!atomic_compare_exchange_weak(unclaimed, &word,
                                           from_front ? word + (count << 16) : word - count));
    const uint64_t length = slot->steps[step].length, size = chunk_size(length);
    const uint64_t offset = (from_front ? word >> 16 & 0xffff : (word & 0xffff) - count) * size;
    *claim = (struct claim){(uint32_t)count, offset, smaller(count * size, length - offset)};
    return true;
}

bool slot_finish(struct slot *slot, uint32_t step, const struct claim *claim)
{
    return atomic_fetch_sub(&slot->chunks[step].unfinished, claim->chunks) == claim->chunks;
}

void slot_end_step(struct slot *slot, uint32_t step)
{
    schedule_end(&slot->steps[step], slot->counters, false);
    /* Of two that end steps at once, the later to come here sees the counts of both. */
    atomic_fetch_add(&slot->started, 0);
    start_what_may(slot);
    atomic_store(&slot->chunks[step].unclaimed, 0);
    atomic_store(&slot->chunks[step].ended, true);
    atomic_fetch_sub(&slot->left, 1);
}

void slot_spoil(struct slot *slot, int status)
{
    atomic_compare_exchange_strong(&slot->status, &(int32_t){0}, status);
}
