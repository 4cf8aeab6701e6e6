#include "host/match/spill.h"

#include "host/base/error.h"

/* In the cookie of an entry of `sent`, above the slot. */
#define CANCELLING (UINT64_C(1) << 32)

int spill_init(struct spill *spill, uint32_t capacity, const struct spill_handlers *handlers,
               void *context, struct counters *counters)
{
    *spill = (struct spill){
        .pending = table_create(HASHED_POSTED, 0),
        .sent = table_create(HASHED_POSTED, capacity),
        .forwarded = table_create(HASHED_UNEXPECTED, 0),
        .handlers = handlers,
        .context = context,
        .counters = counters,
    };
    if (spill->pending && spill->sent && spill->forwarded)
        return WEIR_OK;
    spill_destroy(spill);
    return FAIL(WEIR_ENOMEM, "out of memory for the host's match lists");
}

void spill_destroy(struct spill *spill)
{
    table_destroy(spill->pending);
    table_destroy(spill->sent);
    table_destroy(spill->forwarded);
    spill->pending = spill->sent = spill->forwarded = NULL;
}

static uint32_t find_sent(struct spill *spill, uint64_t id)
{
    return hashed_find_key(spill->sent, &(struct match_entry){.tag = id});
}

static uint32_t slot_of_sent(const struct spill *spill, uint32_t sent)
{
    return (uint32_t)spill->sent->nodes[sent].entry.cookie;
}

void spill_trim(struct spill *spill, hint_setter *set_hint)
{
    overflow_shrink(&spill->forwarded);
    if (!overflow_shrink(&spill->pending))
        return;
    spill->first_held = HASHED_NONE;
    for (uint32_t slot = spill->pending->count; slot; slot--) {
        const struct hashed_node *node = &spill->pending->nodes[slot];
        const uint32_t sent = find_sent(spill, node->age);
        uint64_t *cookie = &spill->sent->nodes[sent].entry.cookie;
        if (sent == HASHED_NONE)
            spill->first_held = slot;
        else
            *cookie = (*cookie & CANCELLING) | slot;
        set_hint(spill->context, node->entry.cookie, slot);
    }
}

static void send_command(struct spill *spill, enum command_kind kind, uint32_t slot)
{
    const struct hashed_node *node = &spill->pending->nodes[slot];
    struct command command = {kind, spill->epoch, spill->stamp, node->entry};
    command.key.cookie = node->age; /* NO_RECEIVE for HASHED_NONE */
    spill->syncs_sent += kind == COMMAND_SYNC;
    spill->handlers->command(spill->context, &command, node->entry.cookie);
}

void spill_refill(struct spill *spill)
{
    while (spill->first_held != HASHED_NONE && spill->sent->count < spill->sent->capacity) {
        const uint32_t slot = spill->first_held;
        const struct hashed_node *node = &spill->pending->nodes[slot];
        spill->first_held = node->newer;
        hashed_insert_key(spill->sent, &(struct match_entry){.tag = node->age, .cookie = slot});
        send_command(spill, COMMAND_POST, slot);
    }
}

/* Takes a receive off the host's books, and returns its cookie. */
static uint64_t resolve(struct spill *spill, uint32_t slot)
{
    const struct hashed_node node = spill->pending->nodes[slot];
    const uint32_t sent = find_sent(spill, node.age);
    if (sent != HASHED_NONE)
        hashed_remove_key(spill->sent, sent);
    if (spill->first_held == slot)
        spill->first_held = node.newer;
    hashed_remove_key(spill->pending, slot);
    return node.entry.cookie;
}

ASIDE int spill_receive(struct spill *spill, const struct match_entry *key,
                        struct match_entry *header, uint32_t *hint)
{
    if (spill_probe(spill, key, true, header))
        return 1;
    const int status = overflow_reserve(&spill->pending, (size_t)spill->pending->count + 1);
    if (status)
        return status;
    *hint = hashed_insert_key(spill->pending, key);
    if (spill->first_held == HASHED_NONE)
        spill->first_held = *hint;
    spill_refill(spill);
    spill->counters->spilled_posted += spill->first_held != HASHED_NONE;
    counter_raise(&spill->counters->peak_posted, spill->pending->count);
    return 0;
}

void spill_cancel(struct spill *spill, uint32_t hint)
{
    const uint32_t sent = find_sent(spill, spill->pending->nodes[hint].age);
    if (sent == HASHED_NONE) {
        spill->handlers->cancelled(spill->context, resolve(spill, hint));
    } else if (!(spill->sent->nodes[sent].entry.cookie & CANCELLING)) {
        spill->sent->nodes[sent].entry.cookie |= CANCELLING;
        send_command(spill, COMMAND_SYNC, hint);
    }
}

void spill_retire(struct spill *spill, uint32_t hint)
{
    send_command(spill, COMMAND_RETIRE, hint);
    resolve(spill, hint);
    spill_refill(spill);
}

bool spill_take(struct spill *spill, uint32_t hint, uint64_t receive)
{
    const struct hashed_node *node = &spill->pending->nodes[hint];
    if (hint >= spill->pending->untouched || !node->age || node->entry.cookie != receive ||
        !spill_is_sent(spill, hint))
        return false;
    spill->counters->matched_engine++;
    resolve(spill, hint);
    return true;
}

bool spill_is_published(const struct spill *spill, uint32_t hint)
{
    return hashed_is_hidden(spill->pending, hint);
}

bool spill_is_sent(struct spill *spill, uint32_t hint)
{
    return find_sent(spill, spill->pending->nodes[hint].age) != HASHED_NONE;
}

bool spill_probe(struct spill *spill, const struct match_entry *key, bool claim,
                 struct match_entry *header)
{
    const bool found = overflow_search(spill->forwarded, key, claim, header);
    spill->counters->matched_host += found && claim;
    return found;
}

uint64_t spill_sync(struct spill *spill)
{
    send_command(spill, COMMAND_SYNC, HASHED_NONE);
    return spill->syncs_sent;
}

static int on_match(struct spill *spill, const struct event *event)
{
    const uint32_t sent = find_sent(spill, event->id);
    if (sent == HASHED_NONE)
        return FAIL(WEIR_EENGINE, "the engine matched a receive that it was not holding");
    spill->counters->matched_engine++;
    spill->handlers->matched(spill->context, resolve(spill, slot_of_sent(spill, sent)),
                             &event->header, true);
    return WEIR_OK;
}

static int on_forward(struct spill *spill, const struct match_entry *header)
{
    spill->stamp++;
    const uint32_t slot = hashed_find_key(spill->pending, header);
    if (slot != HASHED_NONE) {
        spill->counters->matched_host++;
        spill->handlers->matched(spill->context, resolve(spill, slot), header, false);
        return WEIR_OK;
    }
    const int status = overflow_reserve(&spill->forwarded, (size_t)spill->forwarded->count + 1);
    if (status)
        return status;
    hashed_insert_header(spill->forwarded, header);
    spill->counters->spilled_unexpected++;
    counter_raise(&spill->counters->peak_unexpected, spill->forwarded->count);
    return WEIR_OK;
}

/* The engine has ignored this POST and every later one. The named receive may have ended. */
static void on_bounce(struct spill *spill, uint64_t id)
{
    spill->epoch ^= 1;
    for (uint32_t sent; (sent = hashed_newest(spill->sent)) != HASHED_NONE;) {
        const struct match_entry entry = spill->sent->nodes[sent].entry;
        if (entry.tag < id)
            break;
        if (entry.cookie & CANCELLING) {
            spill->handlers->cancelled(spill->context, resolve(spill, (uint32_t)entry.cookie));
        } else {
            hashed_remove_key(spill->sent, sent);
            spill->first_held = (uint32_t)entry.cookie;
        }
    }
}

/* These events may name a receive that has ended already. */
static void on_news(struct spill *spill, const struct event *event)
{
    const uint32_t sent = find_sent(spill, event->id);
    spill->syncs_done += event->kind == EVENT_SYNCED;
    if (sent == HASHED_NONE)
        return;
    const uint32_t slot = slot_of_sent(spill, sent);
    /* A published receive is its sender's: no forwarded header takes it, and no SYNC cancels it. */
    if (event->kind == EVENT_PUBLISHED)
        hashed_hide_key(spill->pending, slot);
    else if (event->kind == EVENT_CANCELLED || !spill_is_published(spill, slot))
        spill->handlers->cancelled(spill->context, resolve(spill, slot));
}

int spill_event(struct spill *spill, const struct event *event)
{
    int status = WEIR_OK;
    switch (event->kind) {
    case EVENT_MATCH:
        status = on_match(spill, event);
        break;
    case EVENT_FORWARD:
        status = on_forward(spill, &event->header);
        break;
    case EVENT_BOUNCE:
        on_bounce(spill, event->id);
        break;
    case EVENT_SYNCED:
    case EVENT_PUBLISHED:
    case EVENT_CANCELLED:
        on_news(spill, event);
        break;
    default:
        return FAIL(WEIR_EENGINE, "the engine sent an event of unknown kind %d", event->kind);
    }
    spill_refill(spill);
    return status;
}
