#include "host/match/spill.h"

#include "host/base/error.h"

/* In the cookie of an entry of `sent`, above the slot. */
#define CANCELLING (UINT64_C(1) << 32)
#define ABANDONING (UINT64_C(1) << 33)
enum { TICKET_SHIFT = 34 }; /* then the low bits of the count of the SYNC that abandons it */

int spill_init(struct spill *spill, uint32_t capacity, const struct spill_handlers *handlers,
               void *context, struct counters *counters)
{
    *spill = (struct spill){
        .pending = table_create(HASHED_POSTED, 0),
        .sent = table_create(HASHED_POSTED, capacity),
        .forwarded = table_create(HASHED_UNEXPECTED, 0),
        .capacity = capacity,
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

/* The node of HASHED_NONE has age zero, which so counts as the greatest. */
bool spill_is_sent(const struct spill *spill, uint32_t hint)
{
    const struct hashed_node *nodes = spill->pending->nodes;
    return nodes[hint].age - 1 < nodes[spill->first_held].age - 1;
}

static uint32_t newest_sent(const struct spill *spill)
{
    return spill->pending->nodes[spill->first_held].older;
}

/* The entry in `sent`, or HASHED_NONE if that receive is not in the engine's hands. */
static uint32_t find_sent(struct spill *spill, uint64_t id)
{
    const struct hashed_node *nodes = spill->pending->nodes;
    if (id > spill->known) {
        for (uint32_t slot = newest_sent(spill); nodes[slot].age > spill->known;
             slot = nodes[slot].older)
            hashed_insert_key(spill->sent,
                              &(struct match_entry){.tag = nodes[slot].age, .cookie = slot});
        spill->known = larger(spill->known, nodes[newest_sent(spill)].age);
    }
    return hashed_find_key(spill->sent, &(struct match_entry){.tag = id});
}

/* Its slot in `pending`, or likewise HASHED_NONE. */
static uint32_t find_slot(struct spill *spill, uint64_t id)
{
    const uint32_t oldest = hashed_oldest(spill->pending);
    if (spill->pending->nodes[oldest].age == id)
        return oldest == spill->first_held ? HASHED_NONE : oldest;
    return (uint32_t)spill->sent->nodes[find_sent(spill, id)].entry.cookie;
}

void spill_trim(struct spill *spill, hint_setter *set_hint)
{
    overflow_shrink(&spill->forwarded);
    if (!overflow_shrink(&spill->pending))
        return;
    const uint32_t count = spill->pending->count;
    spill->first_held = spill->held ? count - spill->held + 1 : HASHED_NONE;
    for (uint32_t slot = 1; slot <= count; slot++) {
        const struct hashed_node *node = &spill->pending->nodes[slot];
        if (node->age <= spill->known) {
            uint64_t *cookie = &spill->sent->nodes[find_sent(spill, node->age)].entry.cookie;
            *cookie = (*cookie & ~(uint64_t)UINT32_MAX) | slot;
        }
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

ASIDE static void send_held(struct spill *spill)
{
    while (spill->held && spill->pending->count - spill->held < spill->capacity) {
        const uint32_t slot = spill->first_held;
        spill->first_held = spill->pending->nodes[slot].newer;
        spill->held--;
        send_command(spill, COMMAND_POST, slot);
    }
}

void spill_refill(struct spill *spill)
{
    if (UNLIKELY(spill->held))
        send_held(spill);
}

ASIDE static void forget_id(struct spill *spill, uint64_t id)
{
    hashed_remove_key(spill->sent, find_sent(spill, id));
}

static inline void resolve_sent(struct spill *spill, uint32_t slot)
{
    const uint64_t id = spill->pending->nodes[slot].age;
    if (UNLIKELY(id <= spill->known))
        forget_id(spill, id);
    hashed_remove_key(spill->pending, slot);
}

/* Takes a receive off the host's books, and returns its cookie. */
static uint64_t resolve(struct spill *spill, uint32_t slot)
{
    const struct hashed_node node = spill->pending->nodes[slot];
    spill->held -= !spill_is_sent(spill, slot);
    if (spill->first_held == slot)
        spill->first_held = node.newer;
    resolve_sent(spill, slot);
    return node.entry.cookie;
}

uint32_t spill_room(const struct spill *spill)
{
    const uint32_t most = (uint32_t)smaller(spill->capacity, spill->pending->capacity);
    const uint32_t count = spill->pending->count;
    return spill->forwarded->count || count > most ? 0 : most - count;
}

uint32_t spill_note_sent(struct spill *spill, const struct match_entry *key)
{
    ASSERT(!spill->held);
    return hashed_queue_key(spill->pending, key);
}

void spill_take(struct spill *spill, uint32_t hint)
{
    ASSERT(spill_is_sent(spill, hint));
    spill->counters->matched_engine++;
    resolve_sent(spill, hint);
}

ASIDE int spill_receive(struct spill *spill, const struct match_entry *key,
                        struct match_entry *header, uint32_t *hint)
{
    if (spill_probe(spill, key, true, header))
        return 1;
    const int status = overflow_reserve(&spill->pending, (size_t)spill->pending->count + 1);
    if (status)
        return status;
    *hint = hashed_queue_key(spill->pending, key);
    if (!spill->held++)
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

void spill_abandon(struct spill *spill, uint32_t slot)
{
    const uint32_t sent = find_sent(spill, spill->pending->nodes[slot].age);
    uint64_t *cookie = &spill->sent->nodes[sent].entry.cookie;
    if (sent == HASHED_NONE) {
        spill_cancel(spill, slot);
    } else if (!(*cookie & ABANDONING)) {
        *cookie |= CANCELLING | ABANDONING | (spill->syncs_sent + 1) << TICKET_SHIFT;
        send_command(spill, COMMAND_RETIRE, slot);
        send_command(spill, COMMAND_SYNC, slot);
    }
}

bool spill_is_published(const struct spill *spill, uint32_t hint)
{
    return hashed_is_hidden(spill->pending, hint);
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
    const uint32_t slot = find_slot(spill, event->id);
    if (slot == HASHED_NONE)
        return FAIL(WEIR_EENGINE, "the engine matched a receive that it was not holding");
    spill->counters->matched_engine++;
    spill->handlers->matched(spill->context, resolve(spill, slot), &event->header, true);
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

static void hold_again(struct spill *spill, uint32_t slot)
{
    const uint64_t id = spill->pending->nodes[slot].age;
    if (id <= spill->known) {
        forget_id(spill, id);
        spill->known = id - 1;
    }
    spill->first_held = slot;
    spill->held++;
}

/* The engine has ignored this POST and every later one. The named receive may have ended. */
static void on_bounce(struct spill *spill, uint64_t id)
{
    spill->epoch ^= 1;
    for (uint32_t slot; (slot = newest_sent(spill)) != HASHED_NONE;) {
        const uint64_t age = spill->pending->nodes[slot].age;
        if (age < id)
            break;
        if (age <= spill->known &&
            spill->sent->nodes[find_sent(spill, age)].entry.cookie & CANCELLING)
            spill->handlers->cancelled(spill->context, resolve(spill, slot));
        else
            hold_again(spill, slot);
    }
}

/* Whether the SYNC that has just been answered is the one behind this receive's RETIRE. */
static bool is_abandoned(struct spill *spill, uint64_t id)
{
    const uint64_t cookie = spill->sent->nodes[find_sent(spill, id)].entry.cookie;
    return cookie & ABANDONING &&
           cookie >> TICKET_SHIFT == (spill->syncs_done << TICKET_SHIFT) >> TICKET_SHIFT;
}

/* These events may name a receive that has ended already. */
static void on_news(struct spill *spill, const struct event *event)
{
    const uint32_t slot = find_slot(spill, event->id);
    spill->syncs_done += event->kind == EVENT_SYNCED;
    if (slot == HASHED_NONE)
        return;
    /* A published receive is its sender's: no forwarded header takes it, and no SYNC cancels it. */
    if (event->kind == EVENT_PUBLISHED)
        hashed_hide_key(spill->pending, slot);
    else if (event->kind == EVENT_CANCELLED || !spill_is_published(spill, slot) ||
             is_abandoned(spill, event->id))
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
