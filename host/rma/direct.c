/*
 * Accesses that this processor carries out, on a part that is mapped here or that cross-memory
 * attach can reach. The owner of a part serves messages by the same means, so its atomics are
 * atomic against those of its neighbours.
 */
#include <errno.h>
#include <inttypes.h>

#include "host/rma/team_window.h"
#include "host/transport/shm/shm.h"

enum {
    STAGED_BYTES = 16 * 1024,
    /* How much one holding of the mutex covers, and one wait of a rank that frees its window. */
    UPDATE_BYTES = 64 * 1024,
    ATTACH_BYTES = 16 << 20,
};

static inline struct span target_at(const struct transfer *transfer, size_t done)
{
    struct span span = span_after(transfer->target, done);
    span.base += transfer->member->memory;
    return span;
}

ASIDE static int reach(struct member *member, bool outward, struct span here, struct span there,
                       size_t length)
{
    const struct weir_window *window = member->window;
    int status = channel_connect(member->peer);
    if (status)
        return status;
    if (!member->peer->connection->transport->is_shm)
        return WEIR_EUNREACHABLE;
    if (!control_enter(member->control, window->rank, window->visitor, &member->control->closed))
        return FAIL(WEIR_EACCESS, "%s has freed the window; close it on all ranks together",
                    member_name(member).text);
    status = shm_reach(member->peer->connection, outward, here, there, length);
    control_leave(member->control, window->rank);
    if (status == WEIR_EACCESS)
        error_describe("memory here or on %s is unmapped or read-only; check both buffers",
                       member_name(member).text);
    else if (status == WEIR_ESYSTEM)
        error_describe("a write to %s broke off halfway: %s; try --single-copy off",
                       member_name(member).text, strerror(errno));
    return status;
}

static inline int move(struct member *member, bool outward, struct span here, struct span there,
                       size_t length)
{
    if (member->reach != REACH_MAPPED)
        return reach(member, outward, here, there, length);
    span_copy(outward ? there : here, outward ? here : there, length);
    return WEIR_OK;
}

/* The owner's table has an odd version while it changes. */
static int copy_table(struct member *member)
{
    struct rma_control *control = member->control;
    struct attached *copy = &member->attached;
    const uint64_t version = atomic_load(&control->table_version);
    if (version == copy->version)
        return WEIR_OK;
    const size_t count = atomic_load(&control->table_count);
    const struct span table = {.base = atomic_load(&control->table)};
    int status = attached_reserve(copy, count);
    copy->count = copy->version = 0;
    if (!status)
        status = reach(member, false, span_of(copy->entries), table, count * sizeof *copy->entries);
    if ((!status || status == WEIR_EACCESS) &&
        (version % 2 || atomic_load(&control->table_version) != version))
        return WEIR_EAGAIN;
    if (!status) {
        copy->count = count;
        copy->version = version;
    }
    return status;
}

ASIDE static int check_attached(const struct transfer *transfer)
{
    struct member *member = transfer->member;
    const int status = member->reach == REACH_MAPPED ? WEIR_OK : copy_table(member);
    if (status || attached_covers_span(&member->attached, transfer->target, transfer->length))
        return status;
    return FAIL(WEIR_ERANGE, "%s has not attached all of the %zu bytes at %#" PRIxPTR,
                member_name(member).text, transfer->length, transfer->target.base);
}

ASIDE static int torn(const struct member *member)
{
    return FAIL(WEIR_EPEER, "a rank has died in the middle of an atomic on the window of %s",
                member_name(member).text);
}

#define DEFINE_INSTRUCTION(name, word)                                                             \
    static inline void name(struct word_update update, void *place)                                \
    {                                                                                              \
        _Atomic(word) *target = place;                                                             \
        word operand = 0, old;                                                                     \
        if (update.operation != WEIR_FETCH)                                                        \
            memcpy(&operand, update.operand, sizeof operand);                                      \
        if (update.operation == WEIR_SUM && update.type <= WEIR_UINT64) {                          \
            old = atomic_fetch_add(target, operand);                                               \
        } else {                                                                                   \
            word value = old = atomic_load(target);                                                \
            for (;; value = old) {                                                                 \
                atomic_apply(update.operation, update.type, (char *)&value, (char *)&operand,      \
                             update.compare, sizeof value);                                        \
                if (value == old || atomic_compare_exchange_weak(target, &old, value))             \
                    break;                                                                         \
            }                                                                                      \
        }                                                                                          \
        if (update.result)                                                                         \
            memcpy(update.result, &old, sizeof old);                                               \
    }

DEFINE_INSTRUCTION(update_32, uint32_t)
DEFINE_INSTRUCTION(update_64, uint64_t)

/* While it can it takes no mutex, so a rank that is descheduled or dies holds nobody up. */
int direct_update_word(const struct member *member, void *place, size_t length,
                       struct word_update update)
{
    const struct weir_window *window = member->window;
    struct rma_control *control = member->control;
    const bool visits = window->visitor &&
                        !atomic_load_explicit(&control->serialized, memory_order_relaxed) &&
                        control_enter(control, window->rank, window->visitor, &control->serialized);
    if (!visits && !control_begin_update(control))
        return torn(member);
    if (length == 8)
        update_64(update, place);
    else
        update_32(update, place);
    if (visits)
        control_leave(control, window->rank);
    else
        control_end_update(control);
    return WEIR_OK;
}

static const char *operands_at(const struct transfer *transfer, size_t bytes, char *staging)
{
    const struct span origin = span_after(transfer->origin, transfer->done);
    if (!origin.layout)
        return span_start(origin);
    span_copy(span_of(staging), origin, bytes);
    return staging;
}

static const char *compares_at(const struct transfer *transfer)
{
    return atomic_vectors(transfer->operation) == 2 ? transfer->compare + transfer->done : NULL;
}

/* The result is written last: it may be the operands' own memory, and the write may be refused. */
static int update_staged(const struct transfer *transfer, size_t bytes)
{
    char old[STAGED_BYTES], changed[STAGED_BYTES], operands[STAGED_BYTES];
    const struct span target = target_at(transfer, transfer->done);
    int status = move(transfer->member, false, span_of(old), target, bytes);
    if (!status && transfer->operation != WEIR_FETCH) {
        char *values = transfer->fetches ? memcpy(changed, old, bytes) : old;
        atomic_apply(transfer->operation, transfer->type, values,
                     operands_at(transfer, bytes, operands), compares_at(transfer), bytes);
        status = move(transfer->member, true, span_of(values), target, bytes);
    }
    if (!status && transfer->fetches)
        span_copy(span_after(transfer->result, transfer->done), span_of(old), bytes);
    return status;
}

/* Goes along the blocks of both sides, which must each hold whole elements. Returns the bytes done.
 */
static size_t update_in_place(const struct transfer *transfer, size_t bytes)
{
    struct iovec targets[64], origins[64];
    size_t target_count = COUNT_OF(targets), origin_count = COUNT_OF(origins), done = 0;
    bytes = span_blocks(target_at(transfer, transfer->done), bytes, targets, &target_count);
    span_blocks(span_after(transfer->origin, transfer->done), bytes, origins, &origin_count);
    for (struct iovec *target = targets, *origin = origins;
         target < targets + target_count && origin < origins + origin_count;) {
        const size_t length = smaller(target->iov_len, origin->iov_len);
        if (length % transfer->element)
            break;
        atomic_apply(transfer->operation, transfer->type, target->iov_base, origin->iov_base, NULL,
                     length);
        done += length;
        *target = (struct iovec){(char *)target->iov_base + length, target->iov_len - length};
        *origin = (struct iovec){(char *)origin->iov_base + length, origin->iov_len - length};
        target += !target->iov_len;
        origin += !origin->iov_len;
    }
    return done;
}

static bool suits_in_place(const struct transfer *transfer)
{
    enum { LEAST_BLOCK = 256 };
    return transfer->member->reach == REACH_MAPPED && !transfer->fetches &&
           atomic_vectors(transfer->operation) == 1 &&
           span_mean_block(transfer->target) >= LEAST_BLOCK &&
           span_mean_block(transfer->origin) >= LEAST_BLOCK;
}

static size_t next_bytes(const struct transfer *transfer, size_t most)
{
    const size_t rest = transfer->length - transfer->done;
    return rest <= most ? rest : most - most % transfer->element;
}

ASIDE static int update_under_mutex(struct transfer *transfer)
{
    struct rma_control *control = transfer->member->control;
    const bool in_place = suits_in_place(transfer);
    int status = WEIR_OK;
    while (!status && transfer->done < transfer->length) {
        if (!control_begin_update(control))
            return torn(transfer->member);
        size_t bytes = in_place ? update_in_place(transfer, next_bytes(transfer, UPDATE_BYTES)) : 0;
        if (!bytes)
            status = update_staged(transfer, bytes = next_bytes(transfer, STAGED_BYTES));
        control_end_update(control);
        transfer->done += status ? 0 : bytes;
    }
    return status;
}

ASIDE static int move_by_attach(struct transfer *transfer)
{
    const struct span here = transfer->fetches ? transfer->result : transfer->origin;
    while (transfer->done < transfer->length) {
        const size_t bytes = next_bytes(transfer, ATTACH_BYTES);
        const int status =
            reach(transfer->member, !transfer->fetches, span_after(here, transfer->done),
                  target_at(transfer, transfer->done), bytes);
        if (status)
            return status;
        transfer->done += bytes;
    }
    return WEIR_OK;
}

static int update(struct transfer *transfer)
{
    char *place = span_start(target_at(transfer, 0));
    const bool has_operand = transfer->operation != WEIR_FETCH;
    if (transfer->member->reach != REACH_MAPPED || transfer->target.layout ||
        !is_one_word(place, transfer->length, transfer->element) ||
        (has_operand && transfer->origin.layout) || (transfer->fetches && transfer->result.layout))
        return update_under_mutex(transfer);
    return direct_update_word(
        transfer->member, place, transfer->length,
        (struct word_update){transfer->operation, transfer->type,
                             has_operand ? span_start(transfer->origin) : NULL, transfer->compare,
                             transfer->fetches ? span_start(transfer->result) : NULL});
}

ASIDE int direct_transfer(struct transfer *transfer)
{
    struct member *member = transfer->member;
    if (member->window->flavor == WEIR_DYNAMIC) {
        const int status = check_attached(transfer);
        if (status)
            return status;
    }
    if (transfer->kind == WEIR_ATOMIC)
        return update(transfer);
    if (member->reach != REACH_MAPPED)
        return move_by_attach(transfer);
    if (transfer->fetches)
        return move(member, false, transfer->result, target_at(transfer, 0), transfer->length);
    return move(member, true, transfer->origin, target_at(transfer, 0), transfer->length);
}
