/*
 * A move has one piece of work at a time: the pieces of its payload, and then the read-back. Where
 * it needs an alias or a lane that is still being made, it waits for that and is not relayed: the
 * firmware takes about as long as the host took to register the buffer.
 */
#include <stdlib.h>
#include <string.h>

#include "dpu/direct_parts.h"

/* How often a move starts again after another's fault has stopped its lane. */
enum { MOST_FLUSHES = 3 };

void direct_set_up(struct service *service, struct transport *transport)
{
    struct direct *direct = calloc(1, sizeof *direct);
    int status = direct ? importer_open(transport, &direct->importer)
                        : FAIL(WEIR_ENOMEM, "out of memory for alias keys");
    if (!status && (status = background_start(&direct->background)))
        importer_close(direct->importer);
    if (status) {
        log_line(WEIR_LOG_INFO, "no alias keys, so payloads are relayed: %s", weir_last_error());
        strncpy(service->no_direct, weir_last_error(), sizeof service->no_direct - 1);
        free(direct);
        return;
    }
    STAILQ_INIT(&direct->ready);
    STAILQ_INIT(&direct->crowded);
    service->direct = direct;
}

void direct_tear_down(struct service *service)
{
    struct direct *direct = service->direct;
    if (!direct)
        return;
    ASSERT(!direct->work && !direct->imports.count && STAILQ_EMPTY(&direct->ready));
    background_stop(&direct->background);
    importer_close(direct->importer);
    index_close(&direct->imports, NULL);
    free(direct);
    service->direct = NULL;
}

static bool may_alias(const struct client *client)
{
    const struct service *service = client->service;
    return service->direct && client->transport == service->transports[PATH_NETWORK];
}

void direct_greet(struct client *client)
{
    if (!may_alias(client))
        return;
    const struct importer *importer = client->service->direct->importer;
    const union wire_header card = {.type = ALIAS_CARD,
                                    .flags = importer_copy_limit(importer) ? ALIAS_COPIES : 0,
                                    .tag = importer_card(importer)};
    client_send(client, &card, NULL, 0, 0);
}

bool direct_on_message(struct client *client, const union wire_header *header, const void *payload,
                       size_t length)
{
    struct alias_grant grant;
    if (!may_alias(client) || length != (header->type == ALIAS_EXPORT ? sizeof grant : 0))
        return false;
    if (client->status)
        return true;
    if (header->type == ALIAS_EXPORT) {
        memcpy(&grant, payload, sizeof grant);
        import_add(client, header->id, header->tag, &grant);
    } else if (header->type == ALIAS_REVOKE) {
        import_revoke(client, header->id, header->tag);
    } else {
        lane_on_answer(client, (struct lane_offer){header->id, (uint32_t)header->tag},
                       (uint32_t)header->data);
    }
    return true;
}

bool direct_let_go(struct client *client)
{
    if (client->direct.lane)
        lane_stop(client->direct.lane);
    if (client->direct.loop)
        lane_stop(client->direct.loop);
    imports_revoke_all(client);
    return !client->direct.objects;
}

void direct_check(struct client *client)
{
    if (client->direct.lane)
        lane_check(client->direct.lane);
}

bool direct_submit(struct direct_move *move)
{
    if (!(move->target = import_hold(&move->to, move->length)))
        return false;
    struct direct *direct = move->to.client->service->direct;
    move->source = importer_copy_limit(direct->importer) && !move->from.detoured
                       ? import_hold(&move->from, move->length)
                       : NULL;
    move->moved = move->flushes = 0;
    STAILQ_INSERT_TAIL(&direct->ready, move, link);
    return true;
}

static void drop_source(struct direct_move *move)
{
    if (move->source)
        import_release(move->source);
    move->source = NULL;
}

static void finish(struct direct_move *move, bool moved)
{
    drop_source(move);
    import_release(move->target);
    move->done(move, moved);
}

static bool post(const struct direct *direct, struct direct_move *move)
{
    struct lane *lane = move->lane->lane;
    const struct alias_place to = {move->target->alias, move->to.address + move->moved};
    const uint64_t from = move->from.address + move->moved;
    move->piece = move->length - move->moved;
    if (!move->piece)
        return lane_read_back(lane, move, (struct alias_place){to.key, to.address - 1});
    if (!move->source)
        return lane_read(lane, move, to, from, move->from.key, &move->piece);
    move->piece = smaller(move->piece, importer_copy_limit(direct->importer));
    return lane_copy(lane, move, to, (struct alias_place){move->source->alias, from}, move->piece);
}

/* NULL if there is none to be had. The loop is asked for at once, so that both are made together.
 */
static struct client_lane *choose_lane(struct direct_move *move)
{
    if (move->from.client->status || move->to.client->status || move->target->is_bad ||
        move->target->is_revoked)
        return NULL;
    if (move->source && (move->source->is_bad || move->source->is_revoked))
        drop_source(move);
    struct client_lane *loop = loop_of(move->to.client);
    return !loop || move->source || move->moved == move->length ? loop : lane_to(move->from.client);
}

static struct direct_moves *obstacle(struct direct *direct, const struct direct_move *move)
{
    if (move->target->is_importing)
        return &move->target->waiters;
    if (move->source && move->source->is_importing)
        return &move->source->waiters;
    if (move->lane->stage != LANE_READY || move->lane->work == LANE_DEPTH)
        return &move->lane->waiters;
    return direct->work == IMPORTER_MOST_WORK ? &direct->crowded : NULL;
}

static void advance(struct direct *direct, struct direct_move *move)
{
    move->lane = choose_lane(move);
    struct direct_moves *waiters = move->lane ? obstacle(direct, move) : NULL;
    if (waiters) {
        STAILQ_INSERT_TAIL(waiters, move, link);
    } else if (move->lane && post(direct, move)) {
        move->lane->work++;
        direct->work++;
    } else {
        finish(move, false);
    }
}

/*
 * A copy does not say which of its aliases is bad. The source is the first suspect, since the move
 * can go on without it. Returns whether to go on.
 */
static bool recover(struct direct_move *move, enum lane_result result)
{
    static const char reason[] =
        "the card refuses access by an alias; unless its owner has ended, update the firmware";
    if (result == LANE_FLUSHED)
        return move->flushes++ < MOST_FLUSHES;
    if (result == LANE_BAD_PEER) {
        struct direct_client *peer = &move->lane->client->direct;
        peer->lane_failures += peer->lane_failures < MOST_DIRECT_FAILURES;
        return false;
    }
    if (move->source && move->piece) {
        drop_source(move);
        return true;
    }
    import_fail(move->target, reason);
    return false;
}

static void complete(struct direct *direct, struct direct_move *move, enum lane_result result)
{
    struct client_lane *lane = move->lane;
    const bool goes_on = result == LANE_DONE ? move->piece : recover(move, result);
    if (result == LANE_DONE) {
        move->moved += move->piece;
        if (lane == lane->client->direct.lane)
            lane->client->direct.lane_failures = 0;
    } else {
        lane_stop(lane);
    }
    lane_on_completion(lane);
    direct->work--;
    STAILQ_CONCAT(&direct->ready, &direct->crowded);
    if (goes_on) {
        STAILQ_INSERT_HEAD(&direct->ready, move, link);
        return;
    }
    struct direct_client *receiver = &move->to.client->direct;
    if (result == LANE_DONE && receiver->alias_failures < MOST_DIRECT_FAILURES)
        receiver->alias_failures = 0;
    finish(move, result == LANE_DONE);
}

int direct_poll(struct service *service)
{
    struct direct *direct = service->direct;
    int steps = background_collect(&direct->background);
    for (struct lane_completion completion;
         direct->work && steps < BURST && importer_poll(direct->importer, &completion); steps++)
        complete(direct, completion.owner, completion.result);
    struct direct_moves turn = STAILQ_HEAD_INITIALIZER(turn);
    STAILQ_CONCAT(&turn, &direct->ready);
    for (struct direct_move *move; (move = STAILQ_FIRST(&turn)); steps++) {
        STAILQ_REMOVE_HEAD(&turn, link);
        advance(direct, move);
    }
    return steps;
}
