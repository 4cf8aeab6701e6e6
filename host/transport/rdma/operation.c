/* Turns operations into work. scratch[0] counts the bytes that are posted. */
#include "host/transport/rdma/parts.h"

enum step { BLOCKED, MORE, POSTED };

static bool is_atomic(const struct transport_operation *operation)
{
    return operation->kind == TRANSPORT_FETCH_ADD || operation->kind == TRANSPORT_COMPARE_SWAP;
}

static bool is_fenced(const struct transport_operation *operation)
{
    return (operation->flags & TRANSPORT_FENCE) && !operation->scratch[0];
}

/* The processor reads inline data at once, which a fence forbids while earlier work is under way.
 */
static bool goes_inline(const struct rdma_peer *peer, const struct transport_operation *operation,
                        size_t length)
{
    return !operation->region || (length <= peer->link->inline_limit && !is_fenced(operation));
}

/* The card orders work behind earlier reads and atomics only if it is told to. */
static bool post_for(struct rdma_peer *peer, struct transport_operation *operation,
                     struct rdma_work *work, bool last, enum rdma_purpose purpose)
{
    bool notifies = work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    if ((notifies && peer->notices) ||
        ((notifies || purpose == RDMA_FOR_NOTICE) && !rdma_has_credit(peer)))
        return false;
    peer->unfenced &= peer->operations != 0;
    bool fence = peer->unfenced && (notifies || is_fenced(operation));
    work->flags |= fence ? IBV_SEND_FENCE : 0;
    work->immediate = operation->immediate;
    if (!rdma_post(peer, work, purpose, last ? operation : NULL))
        return false;
    peer->unfenced = (peer->unfenced && !fence) || purpose != RDMA_FOR_OPERATION;
    if (notifies)
        rdma_use_credit(peer, operation->flags);
    return true;
}

static bool post(struct rdma_peer *peer, struct transport_operation *operation,
                 struct rdma_work *work, bool last)
{
    enum rdma_purpose purpose = is_atomic(operation) ? RDMA_FOR_ATOMIC : RDMA_FOR_OPERATION;
    return post_for(peer, operation, work, last,
                    work->opcode == IBV_WR_RDMA_READ ? RDMA_FOR_READ : purpose);
}

/*
 * A fence holds up the whole link for a round trip, so a read's immediate is rather posted when it
 * completes. But a lone read of an owner that may not poll again soon is better left to the card.
 */
static bool notifies_on_completion(const struct rdma_peer *peer)
{
    const struct rdma *rdma = peer->rdma;
    return peer->operations || (rdma->delivering && !rdma->transport.in_background);
}

static enum step post_atomic(struct rdma_peer *peer, struct transport_operation *operation)
{
    struct rdma_work work = {
        .opcode = operation->kind == TRANSPORT_FETCH_ADD ? IBV_WR_ATOMIC_FETCH_AND_ADD
                                                         : IBV_WR_ATOMIC_CMP_AND_SWP,
        .queue = peer->profile.queue,
        .key = operation->key,
        .remote = operation->remote,
        .operand = operation->operand,
        .compare = operation->compare,
        .count = 1,
        .pieces = {rdma_piece(&operation->result, sizeof operation->result, 0)},
    };
    return post(peer, operation, &work, true) ? POSTED : BLOCKED;
}

static struct ibv_sge local_piece(const struct transport_operation *operation, size_t length)
{
    return rdma_piece((char *)operation->local + operation->scratch[0], length,
                      operation->region ? operation->region->local_key : 0);
}

/* One send, into the slot's own receive queue. */
static enum step post_fill(struct rdma_peer *peer, struct transport_operation *operation)
{
    struct wire_message message = rdma_message_for(peer, WIRE_FILL, &operation->header);
    size_t length = operation->length;
    struct rdma_work work = {
        .opcode = IBV_WR_SEND,
        .flags = goes_inline(peer, operation, sizeof message + length) ? IBV_SEND_INLINE : 0,
        .queue = operation->slot & WIRE_NUMBER_MASK,
        .count = length ? 2 : 1,
        .pieces = {rdma_piece(&message, sizeof message, 0)},
    };
    if (length)
        work.pieces[1] = local_piece(operation, length);
    return post(peer, operation, &work, true) ? POSTED : BLOCKED;
}

/* An empty write carries an immediate, or merely takes its turn. */
static enum step post_notice(struct rdma_peer *peer, struct transport_operation *operation)
{
    if (operation->kind == TRANSPORT_FILL) {
        struct wire_filled filled = {.length = operation->length, .slot = operation->slot};
        if (!rdma_post_message(peer, WIRE_FILLED, &operation->header, &filled, sizeof filled,
                               operation))
            return BLOCKED;
        rdma_use_credit(peer, operation->flags);
        return POSTED;
    }
    struct rdma_work work = {
        .opcode =
            operation->flags & TRANSPORT_IMMEDIATE ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
        .queue = peer->profile.queue,
        .key = peer->profile.mailbox_key,
        .remote = peer->profile.mailbox,
    };
    return post(peer, operation, &work, true) ? POSTED : BLOCKED;
}

static enum step post_data(struct rdma_peer *peer, struct transport_operation *operation)
{
    size_t left = operation->length - operation->scratch[0];
    size_t length = smaller(left, peer->profile.max_transfer);
    bool reads = operation->kind == TRANSPORT_READ;
    bool immediate = operation->flags & TRANSPORT_IMMEDIATE;
    bool defers = reads && immediate && length == left && notifies_on_completion(peer);
    bool needs_notice = operation->kind == TRANSPORT_FILL || (reads && immediate && !defers);
    bool last = length == left && !needs_notice;
    struct rdma_work work = {
        .opcode = last && immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
        .queue = peer->profile.queue,
        .key = operation->key,
        .remote = operation->remote + operation->scratch[0],
        .count = 1,
        .pieces = {local_piece(operation, length)},
    };
    if (reads)
        work.opcode = IBV_WR_RDMA_READ;
    else if (goes_inline(peer, operation, length))
        work.flags = IBV_SEND_INLINE;
    if (defers ? !post_for(peer, operation, &work, true, RDMA_FOR_NOTICE)
               : !post(peer, operation, &work, last))
        return BLOCKED;
    operation->scratch[0] += length;
    return last ? POSTED : MORE;
}

static const char *flaw(const struct rdma_peer *peer, const struct transport_operation *operation)
{
    if (is_atomic(operation))
        return peer->rdma->port.limits.atomic_cap == IBV_ATOMIC_NONE
                   ? "the card has no atomic operations"
                   : NULL;
    if (operation->kind > TRANSPORT_FILL)
        return "an operation is of no known kind";
    size_t free_length = operation->kind == TRANSPORT_READ ? 0 : TRANSPORT_MAX_INLINE;
    if (!operation->region && operation->length > free_length)
        return "an operation's local memory has no region";
    if (operation->kind == TRANSPORT_FILL && peer->rdma->xrc &&
        operation->length > peer->profile.max_transfer - sizeof(struct wire_message))
        return "a fill is longer than any slot";
    return NULL;
}

/*
 * The card's fence does not hold back the processor's copy, nor the fetching of local bytes that an
 * earlier write to oneself has yet to change.
 */
static bool needs_quiet(const struct rdma_peer *peer, const struct transport_operation *operation)
{
    if (!is_fenced(operation))
        return false;
    bool copies = !operation->region && !is_atomic(operation) &&
                  (operation->length || operation->kind == TRANSPORT_FILL);
    return copies || peer->connection.identity == peer->rdma->transport.contact.identity;
}

static enum step post_next(struct rdma_peer *peer, struct transport_operation *operation)
{
    const char *cause = flaw(peer, operation);
    if (peer->operations && (cause || needs_quiet(peer, operation)))
        return BLOCKED;
    if (cause) {
        rdma_peer_fail(peer, WEIR_EINVAL, "%s", cause);
        return BLOCKED;
    }
    if (is_atomic(operation))
        return post_atomic(peer, operation);
    if (operation->kind == TRANSPORT_FILL && peer->rdma->xrc)
        return post_fill(peer, operation);
    if (operation->scratch[0] == operation->length)
        return post_notice(peer, operation);
    return post_data(peer, operation);
}

int rdma_post_backlog(struct rdma_peer *peer)
{
    int done = 0;
    for (; peer->ready && peer->backlog; done++) {
        enum step step = post_next(peer, peer->backlog);
        if (step == BLOCKED)
            break;
        if (step == POSTED)
            peer->backlog = peer->backlog->next;
    }
    rdma_peer_refresh(peer);
    return done;
}

void rdma_submit(struct rdma_peer *peer, struct transport_operation *operation)
{
    operation->next = NULL;
    operation->scratch[0] = 0;
    if (peer->backlog)
        peer->backlog_last->next = operation;
    else
        peer->backlog = operation;
    peer->backlog_last = operation;
    rdma_post_backlog(peer);
    if (peer->backlog || peer->notices)
        rdma_make_blocked(peer);
}
