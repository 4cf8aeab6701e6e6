/*
 * Accesses to a part that this processor does not reach. Contiguous puts and gets, and long blocks,
 * go as those of any window do. Atomics and short blocks go in pieces: each is one message that
 * lists its blocks, and the connection keeps them in order.
 */
#include "host/rma/team_window.h"

enum {
    /* It bounds the copies that wait for room on a connection, to 4 MiB. */
    MOST_PENDING = 512,
    LEAST_BLOCK_ALONE = TRANSPORT_MAX_PAYLOAD,
    LONGEST_CHECK = 1 << 30,
    MOST_RUNS = TRANSPORT_MAX_PAYLOAD / 2 / sizeof(struct rma_run),
};

struct piece {
    struct rma_piece header;
    union {
        struct rma_run runs[MOST_RUNS];
        char bytes[TRANSPORT_MAX_PAYLOAD - sizeof(struct rma_piece)];
    };
};

static size_t vectors_sent(const struct rma_piece *piece)
{
    return piece->kind == PIECE_CHECK || piece->operation == WEIR_FETCH
               ? 0
               : atomic_vectors(piece->operation);
}

static bool extend_run(struct rma_run *run, uint64_t offset, size_t length)
{
    if (run->length != length ||
        (run->count > 1 && offset != run->offset + run->count * run->stride))
        return false;
    if (run->count++ == 1)
        run->stride = offset - run->offset;
    return true;
}

/* Takes blocks until the runs and their data fill a message, or `most` bytes are listed. */
static void list_runs(struct piece *piece, struct span target, size_t most)
{
    struct rma_piece *header = &piece->header;
    const size_t vectors = vectors_sent(header);
    header->runs = 0;
    header->length = 0;
    while (header->length < most) {
        struct iovec blocks[128];
        size_t count = COUNT_OF(blocks);
        span_blocks(span_after(target, header->length), most - header->length, blocks, &count);
        for (size_t i = 0; i < count; i++) {
            const uint64_t offset = (uintptr_t)blocks[i].iov_base;
            const size_t used =
                (header->runs + 1u) * sizeof(struct rma_run) + vectors * header->length;
            if (header->runs == MOST_RUNS || used + vectors > sizeof piece->bytes)
                return;
            const size_t room = vectors ? (sizeof piece->bytes - used) / vectors : most;
            const size_t length = smaller(blocks[i].iov_len, room);
            if (!header->runs || !extend_run(&piece->runs[header->runs - 1], offset, length))
                piece->runs[header->runs++] = (struct rma_run){offset, 0, (uint32_t)length, 1};
            header->length += (uint32_t)length;
            if (length < blocks[i].iov_len)
                return;
        }
    }
}

static void plan_piece(const struct transfer *transfer, struct piece *piece)
{
    const struct span target = span_after(transfer->target, transfer->done);
    piece->header = (struct rma_piece){
        .kind = transfer->kind, .operation = transfer->operation, .type = transfer->type};
    list_runs(piece, target, smaller(transfer->length - transfer->done, TRANSPORT_MAX_PAYLOAD));
    const size_t excess = piece->header.length % transfer->element;
    if (excess)
        list_runs(piece, target, piece->header.length - excess);
    ASSERT(piece->header.length && piece->header.length % transfer->element == 0);
}

static int send_piece(struct transfer *transfer, struct piece *piece, struct ticket *ticket)
{
    const size_t length = piece->header.length, vectors = vectors_sent(&piece->header);
    const bool fetches = transfer->fetches && piece->header.kind != PIECE_CHECK;
    char *data = (char *)&piece->runs[piece->header.runs];
    if (vectors)
        span_copy(span_of(data), span_after(transfer->origin, transfer->done), length);
    if (vectors == 2)
        memcpy(data + length, transfer->compare + transfer->done, length);
    struct access model = {.type = RMA_PIECE,
                           .flags = fetches ? RMA_READS : 0,
                           .length = length,
                           .operands = piece,
                           .operands_length = (size_t)(data - (char *)piece) + vectors * length,
                           .ticket = ticket};
    if (fetches)
        model.result = span_after(transfer->result, transfer->done);
    /* A signal that is a message stays behind the piece, so it need not wait for the reply. */
    struct member *member = transfer->member;
    model.launched = !member->direct && member->window->epochs.access == ACCESS_FENCE;
    const int status = member_start(member, 0, &model);
    if (!status && model.launched)
        member_mark_written(member);
    return status;
}

/* An access of several messages must touch nothing if its last lies outside what is attached. */
static int check_ahead(struct transfer *transfer)
{
    struct ticket *check = &transfer->check;
    struct piece piece;
    if (!transfer->checked)
        *check = (struct ticket){.pending = 1};
    while (transfer->checked < transfer->length && !check->status) {
        if (transfer->member->pending >= MOST_PENDING)
            return WEIR_EAGAIN;
        piece.header = (struct rma_piece){.kind = PIECE_CHECK};
        list_runs(&piece, span_after(transfer->target, transfer->checked),
                  smaller(transfer->length - transfer->checked, LONGEST_CHECK));
        transfer->checked += piece.header.length;
        check->status = send_piece(transfer, &piece, check);
    }
    if (check->pending > 1)
        return WEIR_EAGAIN;
    if (check->status)
        return FAIL(check->status, "an access to %s failed: %s", member_name(transfer->member).text,
                    check->reason ? check->reason : weir_strerror(check->status));
    return WEIR_OK;
}

static bool needs_check(const struct transfer *transfer)
{
    return transfer->member->window->flavor == WEIR_DYNAMIC && !transfer->done;
}

ASIDE static int send_pieces(struct transfer *transfer)
{
    struct piece piece;
    while (transfer->done < transfer->length) {
        plan_piece(transfer, &piece);
        int status = needs_check(transfer) && piece.header.length < transfer->length
                         ? check_ahead(transfer)
                         : WEIR_OK;
        if (!status && transfer->member->pending >= MOST_PENDING)
            status = WEIR_EAGAIN;
        if (status || (status = send_piece(transfer, &piece, transfer->ticket)))
            return status;
        transfer->done += piece.header.length;
    }
    return WEIR_OK;
}

/* Only a fence's signal vouches for a put that gets no reply. */
static inline bool may_ride_on_fence(const struct transfer *transfer)
{
    const struct weir_window *window = transfer->member->window;
    return window->epochs.access == ACCESS_FENCE && window->flavor != WEIR_DYNAMIC &&
           !transfer->fetches;
}

ASIDE static int send_blocks(struct transfer *transfer)
{
    struct member *member = transfer->member;
    const struct span here = transfer->fetches ? transfer->result : transfer->origin;
    int status = needs_check(transfer) && (here.layout || transfer->target.layout)
                     ? check_ahead(transfer)
                     : WEIR_OK;
    while (!status && transfer->done < transfer->length) {
        if (member->pending >= MOST_PENDING)
            return WEIR_EAGAIN;
        struct iovec near, far;
        size_t length = transfer->length - transfer->done;
        length = span_blocks(span_after(here, transfer->done), length, &near, &(size_t){1});
        length =
            span_blocks(span_after(transfer->target, transfer->done), length, &far, &(size_t){1});
        struct access model = {.type = transfer->fetches ? RMA_READ : RMA_WRITE,
                               .buffer = near.iov_base,
                               .length = length,
                               .ticket = transfer->ticket};
        status = member_start(member, (uintptr_t)far.iov_base, &model);
        if (!status && member->direct && may_ride_on_fence(transfer))
            member_mark_written(member);
        transfer->done += length;
    }
    return status;
}

int remote_step(struct transfer *transfer)
{
    if (transfer->kind == WEIR_ATOMIC)
        return send_pieces(transfer);
    const struct span here = transfer->fetches ? transfer->result : transfer->origin;
    if (!here.layout && !transfer->target.layout && !transfer->ticket &&
        may_ride_on_fence(transfer))
        return member_put(transfer->member, transfer->target.base, span_start(here),
                          transfer->length);
    if (smaller(span_mean_block(here), span_mean_block(transfer->target)) < LEAST_BLOCK_ALONE)
        return send_pieces(transfer);
    return send_blocks(transfer);
}

/* The target's side. */

static bool is_well_formed(const struct piece *piece, size_t length)
{
    const struct rma_piece *header = &piece->header;
    const size_t element = atomic_packed_element(header->operation, header->type);
    if (!header->runs || header->runs > MOST_RUNS ||
        length != sizeof *header + header->runs * sizeof(struct rma_run) +
                      vectors_sent(header) * header->length)
        return false;
    uint64_t total = 0;
    for (size_t i = 0; i < header->runs && total <= header->length; i++) {
        if (!piece->runs[i].length)
            return false;
        total += (uint64_t)piece->runs[i].count * piece->runs[i].length;
    }
    return total == header->length &&
           (header->kind == PIECE_CHECK ||
            (element && total % element == 0 && total <= TRANSPORT_MAX_PAYLOAD));
}

static enum refusal check_runs(const struct weir_window *window, const struct piece *piece)
{
    char *place;
    for (const struct rma_run *run = piece->runs; run < piece->runs + piece->header.runs; run++)
        for (uint64_t turn = 0; turn < run->count; turn++)
            if (region_locate(&window->region, run->offset + turn * run->stride, run->length, 0,
                              &place))
                return REFUSED_BOUNDS;
    return ACCEPTED;
}

static void copy_runs(const struct weir_window *window, const struct piece *piece, char *packed,
                      bool into_window)
{
    for (const struct rma_run *run = piece->runs; run < piece->runs + piece->header.runs; run++) {
        uintptr_t place = (uintptr_t)window->region.base + run->offset;
        for (uint32_t turn = 0; turn < run->count; turn++) {
            copy_bytes(into_window ? (char *)place : packed, into_window ? packed : (char *)place,
                       run->length);
            place += run->stride;
            packed += run->length;
        }
    }
}

/* `old` is NULL if nothing is fetched. */
static enum refusal update(struct weir_window *window, struct piece *piece, char *old)
{
    const struct rma_piece *header = &piece->header;
    const char *operands = (char *)&piece->runs[header->runs];
    struct transfer transfer = {.member = &window->members[window->rank],
                                .kind = WEIR_ATOMIC,
                                .operation = header->operation,
                                .type = header->type,
                                .fetches = old,
                                .length = header->length,
                                .element = atomic_packed_element(header->operation, header->type),
                                .target = {.base = piece->runs->offset},
                                .origin = span_of(operands),
                                .result = span_of(old),
                                .compare = operands + vectors_sent(header) / 2 * header->length};
    if (piece->runs->length == header->length)
        return direct_transfer(&transfer) ? REFUSED_TORN : ACCEPTED;
    char values[TRANSPORT_MAX_PAYLOAD];
    if (!control_begin_update(window->control))
        return REFUSED_TORN;
    copy_runs(window, piece, values, false);
    if (old)
        memcpy(old, values, header->length);
    if (header->operation != WEIR_FETCH) {
        atomic_apply(header->operation, header->type, values, operands, transfer.compare,
                     header->length);
        copy_runs(window, piece, values, true);
    }
    control_end_update(window->control);
    return ACCEPTED;
}

ASIDE void remote_serve(struct weir_window *window, struct peer *peer,
                        const union rma_header *header, const void *payload, size_t length)
{
    struct piece piece;
    char old[TRANSPORT_MAX_PAYLOAD];
    const bool fetches = header->flags & RMA_READS;
    if (length < sizeof piece.header || length > sizeof piece ||
        !is_well_formed(memcpy(&piece, payload, length), length) ||
        (fetches && piece.header.kind != WEIR_ATOMIC && piece.header.kind != WEIR_READ)) {
        channel_reject(peer, "a malformed piece of an access");
        return;
    }
    enum refusal refusal = window && window->flavor ? check_runs(window, &piece) : REFUSED_KEY;
    if (!refusal && piece.header.kind == WEIR_ATOMIC)
        refusal = update(window, &piece, fetches ? old : NULL);
    else if (!refusal && piece.header.kind == WEIR_READ)
        copy_runs(window, &piece, old, false);
    else if (!refusal && piece.header.kind == WEIR_WRITE && vectors_sent(&piece.header))
        copy_runs(window, &piece, (char *)&piece.runs[piece.header.runs], true);
    serve_reply(peer, header->id, refusal, piece.header.length, fetches ? old : NULL);
}
