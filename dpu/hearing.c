#include "dpu/hearing.h"

#include <string.h>

#include "dpu/client.h"
#include "dpu/run.h"
#include "dpu/siblings.h"

static void inquire(struct client *client, const union wire_header *hello,
                    const struct wire_note *note, unsigned flags)
{
    const union wire_header header = {.type = PLAN_INQUIRY,
                                      .flags = (uint8_t)flags,
                                      .id = note->to_rank,
                                      .tag = hello->tag,
                                      .data = hello->data};
    if (!(hello->flags & RUN_ANSWER) && !client->outbox.count)
        client_transmit(client, &header, &note->from, sizeof note->from,
                        flags ? TRANSPORT_URGENT : 0);
}

static void on_hello(struct plan *plan, uint32_t index, const union wire_header *header,
                     const struct wire_note *note)
{
    const struct pair_state *pair = &plan->pair_states[index];
    if (pair->way == PAIR_BY_HOSTS) {
        inquire(plan->client, header, note, RUN_BY_HOST);
    } else if (note->hello.sends != pair->receives || note->hello.receives != pair->sends) {
        run_fail(plan, RUN_DISAGREES, note->from_rank, WEIR_ETRUNCATED);
    } else if (pair->way == PAIR_UNDECIDED && !plan->ending.cause) {
        if (!(header->flags & RUN_ANSWER))
            run_queue_pair(plan, index);
        run_decide(plan, index, PAIR_BY_DAEMONS);
    }
}

static void on_rts(struct plan *plan, struct pair_state *pair, const union wire_header *header,
                   const struct wire_note *note)
{
    uint32_t index = pair->unmet;
    while (index != NO_STEP && plan->steps[index].action != SCHEDULE_RECEIVE)
        index = plan->step_states[index].next_of_pair;
    if (index == NO_STEP || note->message.length > UINT64_MAX - note->message.address) {
        run_fail(plan, RUN_DISAGREES, note->from_rank, WEIR_ETRUNCATED);
        return;
    }
    struct step_state *state = &plan->step_states[index];
    pair->unmet = state->next_of_pair;
    state->has_rts = true;
    state->address = note->message.address;
    state->key = note->message.key;
    state->partner = note->message.step;
    plan->spoilt |= header->flags & RUN_SPOILT || note->message.length != plan->steps[index].length;
    run_queue_if_ready(plan, index);
}

static void on_fin(struct plan *plan, uint32_t pair, uint32_t index)
{
    if (index >= plan->head.schedule.step_count || plan->step_states[index].phase != STEP_OFFERED ||
        plan->step_states[index].pair != pair || !plan->pair_states[pair].unanswered)
        return;
    plan->pair_states[pair].unanswered--;
    plan->unanswered--;
    run_end_step(plan, index);
}

/* The pair's daemon reads nothing more, and ends none of its steps. */
static void part_with(struct plan *plan, uint32_t index, const struct wire_ending *ending)
{
    struct pair_state *pair = &plan->pair_states[index];
    plan->unanswered -= pair->unanswered;
    pair->unanswered = 0;
    if (pair->open)
        run_fail(plan, ending->cause, ending->rank, ending->status);
}

static void on_abort(struct plan *plan, uint32_t index, const struct wire_note *note)
{
    struct wire_ending ending = note->ending;
    if (!ending.cause || ending.cause >= RUN_CAUSES || ending.rank >= plan->head.schedule.ranks)
        ending = (struct wire_ending){WEIR_EPEER, RUN_GIVEN_UP, .rank = note->from_rank};
    part_with(plan, index, &ending);
}

static struct plan *find_run(const struct room *room, const union wire_header *header)
{
    struct plan *plan = room ? LIST_FIRST(&room->running) : NULL;
    while (plan && (plan->tag != header->tag || plan->serial != header->data))
        plan = LIST_NEXT(plan, in_room);
    return plan;
}

void hearing_take(struct service *service, uint64_t daemon, const union wire_header *header,
                  const struct wire_note *note)
{
    struct client *client = index_find(&service->identities, note->to, 0);
    if (!client || !client->attachment || client->status)
        return;
    struct plan *plan = find_run(client->attachment->room, header);
    if (!plan) {
        if (header->type == RUN_HELLO)
            inquire(client, header, note, 0);
        return;
    }
    if (header->type == RUN_HELLO && note->hello.signature != plan->head.signature &&
        note->from_rank < plan->head.schedule.ranks) {
        run_fail(plan, RUN_DISAGREES, note->from_rank, WEIR_ETRUNCATED);
        return;
    }
    const uint32_t index = plan_find_pair(plan, note->from_rank);
    if (index == plan->head.pair_count || plan->pairs[index].identity != note->from ||
        plan->pairs[index].daemon != daemon)
        return;
    struct pair_state *pair = &plan->pair_states[index];
    if (header->type == RUN_HELLO)
        on_hello(plan, index, header, note);
    else if (header->type == RUN_ABORT && pair->way != PAIR_BY_HOSTS)
        on_abort(plan, index, note);
    else if (header->type == RUN_RTS && pair->way == PAIR_BY_DAEMONS)
        on_rts(plan, pair, header, note);
    else if (header->type == RUN_FIN)
        on_fin(plan, index, note->message.step);
}

ASIDE bool hearing_on_message(struct client *client, const union wire_header *header,
                              const void *payload, size_t length)
{
    struct wire_note note;
    if (!wire_is_for_daemons(header->type)) {
        if (client->is_sibling) /* the other daemon's last word */
            sibling_close(client);
        return client->is_sibling;
    }
    if (length != sizeof note || client->inbox.count || client->identity > UINT32_MAX ||
        client->identity == client->transport->contact.identity) {
        client_drop(client, WEIR_EPEER, "this client sent what only another daemon may");
        return true;
    }
    client->is_sibling = true;
    memcpy(&note, payload, sizeof note);
    hearing_take(client->service, client->identity, header, &note);
    return true;
}

/* Neither daemon has begun a step of a pair that is undecided, so the hosts can carry it. */
void hearing_lose_sibling(const struct client *sibling)
{
    struct plan *plan;
    LIST_FOREACH (plan, &sibling->service->runs, in_service) {
        for (uint32_t i = 0; i < plan->head.pair_count; i++) {
            if (plan->pairs[i].daemon != sibling->identity)
                continue;
            if (plan->pair_states[i].way == PAIR_UNDECIDED)
                run_decide(plan, i, PAIR_BY_HOSTS);
            else if (plan->pair_states[i].way == PAIR_BY_DAEMONS)
                part_with(plan, i,
                          &(struct wire_ending){WEIR_EPEER, RUN_DAEMON_GONE,
                                                .rank = plan->pairs[i].rank});
        }
    }
}
