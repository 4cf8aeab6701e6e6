/*
 * One copy, by cross-memory attach. The side that receives the data claims chunks from the front
 * and the other from the back: two waiting sides share the work, each keeps the same part in its
 * cache from one message to the next, and one side can do it all.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "host/transport/shm/internal.h"

enum {
    PAGE = 4096,
    LEAST_CHUNK = 16 * 1024,
    USUAL_CHUNK = 512 * 1024,
    MOST_WHOLE = 256 * 1024,
    MOST_WHOLE_BY_HINT = 2 * USUAL_CHUNK,
    MOST_CHUNKS = 1 << 15,
    BOTH_REFUSED = 1 << SENDER | 1 << RECEIVER,
    KEY_IS_WRONG = 1, /* beside CHUNK_REFUSED and CHUNK_FAILED */
};

static uint64_t chunk_size(uint64_t length)
{
    const uint64_t half = smaller(larger(length / 2, LEAST_CHUNK), USUAL_CHUNK);
    return round_up(larger(half + (length & 1), length / MOST_CHUNKS + 1), PAGE);
}

uint32_t chunk_count(uint64_t length)
{
    return length <= LEAST_CHUNK ? 1 : (uint32_t)((length - 1) / chunk_size(length) + 1);
}

/* Returns how many chunks from `first` on are now ours. */
static uint32_t claim(struct shm_descriptor *descriptor, uint64_t number, bool from_front, bool all,
                      uint32_t *first)
{
    uint64_t word = atomic_load_explicit(&descriptor->claim, memory_order_relaxed);
    for (;;) {
        const uint32_t front = word >> 16 & 0xffff, end = word & 0xffff;
        if (word >> 32 != (uint32_t)number || front >= end)
            return 0;
        const uint32_t count = all ? end - front : 1;
        *first = from_front ? front : end - count;
        const uint64_t rest = from_front ? word + ((uint64_t)count << 16) : word - count;
        if (atomic_compare_exchange_weak(&descriptor->claim, &word, rest))
            return count;
    }
}

/* Whoever finishes the last chunk moves the operation on. A refusal makes all of it go again. */
static void finish(struct shm_descriptor *descriptor, uint32_t count, uint32_t trouble)
{
    if (trouble)
        atomic_fetch_or(&descriptor->unfinished, trouble);
    const uint32_t left = atomic_fetch_sub(&descriptor->unfinished, count) - count;
    if (left & ~(CHUNK_FAILED | CHUNK_REFUSED))
        return;
    if (!left || left & CHUNK_FAILED)
        descriptor_enter(descriptor, left ? PHASE_FAILED : PHASE_DONE);
    else
        descriptor_enter(descriptor,
                         descriptor->flags & TRANSPORT_TRY ? PHASE_GIVEN_UP : PHASE_EMULATED);
}

/* Returns zero, CHUNK_REFUSED or CHUNK_FAILED. */
static uint32_t move(struct shm_connection *connection, bool outward, struct span here,
                     struct span there, size_t length)
{
    if (connection->peer == transport_of(connection)->segment) {
        span_copy(outward ? there : here, outward ? here : there, length);
        return 0;
    }
    /* Never write to a process that has merely inherited the peer's number. */
    if (!connection->pid || !connection_confirm_alive(connection, now_ns()))
        return CHUNK_REFUSED;
    return cross_memory_copy(connection->pid, outward, here, there, length);
}

static uint32_t copy_as_initiator(struct shm_connection *connection,
                                  const struct transport_operation *operation, uint64_t offset,
                                  size_t length)
{
    struct shm_key *key = segment_key(connection->peer, operation->key);
    const struct span here = {operation->layout, (uintptr_t)operation->local,
                              operation->offset + offset};
    uint32_t trouble = KEY_IS_WRONG;
    atomic_fetch_add(&key->users, 1);
    if (atomic_load(&connection->peer->closed))
        trouble = CHUNK_REFUSED;
    else if (key_allows(connection->peer, operation->key, operation->kind, operation->remote,
                        operation->length))
        trouble =
            move(connection, operation->kind == TRANSPORT_WRITE, here,
                 key_span(connection->peer, operation->key, operation->remote + offset), length);
    atomic_fetch_sub(&key->users, 1);
    return trouble;
}

static uint32_t copy_as_target(struct shm_connection *connection,
                               const struct shm_descriptor *descriptor, uint64_t total,
                               uint64_t offset, size_t length)
{
    struct shm_segment *segment = transport_of(connection)->segment;
    const uint64_t address = descriptor->remote;
    const uint32_t kind = descriptor->kind == TRANSPORT_READ ? TRANSPORT_READ : TRANSPORT_WRITE;
    if (!key_allows(segment, descriptor->key, kind, address, total))
        return KEY_IS_WRONG;
    const struct span here = key_span(segment, descriptor->key, address + offset);
    if (is_inline_write(kind, total)) {
        span_copy(here, (struct span){.base = (uintptr_t)descriptor->bytes}, total);
        return 0;
    }
    struct span there = {NULL, descriptor->local, offset};
    if (descriptor->is_strided)
        there =
            (struct span){pointer_to(descriptor->layout), there.base, descriptor->offset + offset};
    return move(connection, kind == TRANSPORT_READ, here, there, length);
}

static uint32_t verdict_on(const struct shm_descriptor *descriptor, uint32_t trouble)
{
    if (trouble != KEY_IS_WRONG)
        return trouble;
    return descriptor->flags & TRANSPORT_TRY ? CHUNK_REFUSED : CHUNK_FAILED;
}

static void note_refusal(struct shm_connection *connection, struct shm_channel *channel,
                         enum side side)
{
    if (!(atomic_fetch_or(&channel->refused, 1u << side) & 1u << side) && !connection->status)
        log_line(WEIR_LOG_INFO,
                 "cross-memory attach to process %d is refused (a container, Yama, or a process "
                 "that is not dumpable); large messages take two copies",
                 (int)connection->pid);
}

/* Such a peer has nothing better to do, and will go on to the chunks that are left. */
static bool peer_copies_while_waiting(const struct shm_connection *connection)
{
    return atomic_load(&connection->out->copying[RECEIVER].now) == COPIER_WAITING ||
           (connection->in && atomic_load(&connection->in->copying[SENDER].now) == COPIER_WAITING);
}

bool attach_step(struct shm_connection *connection, uint64_t number,
                 const struct transport_operation *operation)
{
    const enum side side = operation ? SENDER : RECEIVER;
    struct shm_channel *channel = operation ? connection->out : connection->in;
    struct shm_descriptor *descriptor = descriptor_of(channel, number);
    const uint32_t kind = operation ? operation->kind : descriptor->kind;
    const uint64_t total = operation ? operation->length : descriptor->length;
    uint32_t first, refused = atomic_load_explicit(&channel->refused, memory_order_relaxed);

    if (is_inline_write(kind, total)) {
        if (side == RECEIVER) {
            if (!claim(descriptor, number, true, true, &first))
                return false;
            const uint32_t trouble = copy_as_target(connection, descriptor, total, 0, total);
            if (trouble)
                finish(descriptor, 1, verdict_on(descriptor, trouble));
            else
                descriptor_enter(descriptor, PHASE_DONE);
            return true;
        }
        refused &= 1 << SENDER;
    }
    const bool in_background = transport_of(connection)->base.in_background;
    if (refused == 1u << side ||
        (in_background && !refused && peer_copies_while_waiting(connection)))
        return false; /* the other side can do it */

    /*
     * In a stream of small operations each side takes whole ones, which halves the calls. On a
     * crowded core, an MPI library would yield between the two halves.
     */
    const bool whole =
        descriptor->flags & TRANSPORT_WHOLE
            ? total <= MOST_WHOLE_BY_HINT
            : total <= MOST_WHOLE &&
                  (transport_of(connection)->crowded ||
                   descriptor_is(descriptor_of(channel, number + 1), number + 1, PHASE_DIRECT));
    const bool receives = (kind == TRANSPORT_READ) == (side == SENDER);
    const uint32_t count =
        claim(descriptor, number, receives, whole || refused == BOTH_REFUSED, &first);
    if (!count)
        return false;

    const uint64_t offset = first * chunk_size(total);
    uint32_t trouble = refused == BOTH_REFUSED ? CHUNK_REFUSED : offset >= total ? CHUNK_FAILED : 0;
    if (!trouble) {
        const size_t length = smaller(count * chunk_size(total), total - offset);
        atomic_store(&channel->copying[side].now,
                     in_background ? COPIER_IN_BACKGROUND : COPIER_WAITING);
        if (atomic_load(&channel->left[!side]))
            connection_check_left(connection);
        if (connection->status)
            trouble = CHUNK_REFUSED;
        else if (operation)
            trouble = copy_as_initiator(connection, operation, offset, length);
        else
            trouble = copy_as_target(connection, descriptor, total, offset, length);
        atomic_store_explicit(&channel->copying[side].now, COPIER_NONE, memory_order_release);
        if (trouble == CHUNK_REFUSED)
            note_refusal(connection, channel, side);
    }
    connection->copies++;
    connection->base.indirect |= refused == BOTH_REFUSED;
    finish(descriptor, count, verdict_on(descriptor, trouble));
    return true;
}

static FILE *open_proc(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return fopen(path, "re");
}

/* The rest of the first record of the file that starts with one of the prefixes, as a number. */
static long find_record(FILE *file, int separator, const char *const *prefixes)
{
    char *record = NULL;
    size_t size = 0;
    long value = -1;
    while (file && value < 0 && getdelim(&record, &size, separator, file) > 0)
        for (const char *const *prefix = prefixes; *prefix; prefix++)
            if (strncmp(record, *prefix, strlen(*prefix)) == 0)
                value = strtol(record + strlen(*prefix), NULL, 10);
    free(record);
    if (file)
        fclose(file);
    return value;
}

/* Under Yama, lets the launcher's descendants attach. A wrapper around one rank is no launcher. */
void attach_allow_siblings(void)
{
    static const char *const rank[] = {"PMIX_RANK=", "PMI_RANK=", "SLURM_LOCALID=", NULL};
    static const char *const parent[] = {"PPid:", NULL};
    if (access("/proc/sys/kernel/yama/ptrace_scope", F_OK) != 0)
        return;
    pid_t launcher = getppid();
    while (find_record(open_proc(launcher, "environ"), '\0', rank) >= 0) {
        const long above = find_record(open_proc(launcher, "status"), '\n', parent);
        if (above <= 1)
            break;
        launcher = (pid_t)above;
    }
    if (launcher > 1)
        prctl(PR_SET_PTRACER, launcher, 0, 0, 0);
}
