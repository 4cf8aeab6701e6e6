#include "host/match/matcher.h"

#include "host/base/error.h"

/* matcher_keep() has reserved room for every header, wherever it is. */
static void forward(void *context, const struct match_entry *header)
{
    struct matcher *matcher = context;
    hashed_insert_header(matcher->forwarded, header);
    matcher->counters->spilled_unexpected++;
}

int matcher_init(struct matcher *matcher, struct match_list posted, struct match_list unexpected,
                 struct counters *counters)
{
    engine_init(&matcher->engine, posted, unexpected, forward, matcher);
    matcher->counters = counters;
    matcher->set_hint = NULL;
    matcher->held = table_create(HASHED_POSTED, 0);
    matcher->forwarded = table_create(HASHED_UNEXPECTED, 0);
    if (matcher->held && matcher->forwarded)
        return WEIR_OK;
    matcher_destroy(matcher);
    return FAIL(WEIR_ENOMEM, "out of memory for the host's match lists");
}

void matcher_destroy(struct matcher *matcher)
{
    table_destroy(matcher->held);
    table_destroy(matcher->forwarded);
    matcher->held = matcher->forwarded = NULL;
}

void matcher_trim(struct matcher *matcher)
{
    if (overflow_shrink(&matcher->held))
        for (uint32_t slot = 1; slot <= matcher->held->count; slot++)
            matcher->set_hint(matcher->context, matcher->held->nodes[slot].entry.cookie, slot);
    /* The engine's headers may be forwarded at any time, and must then find room. */
    if (!matcher->engine.unexpected_count)
        overflow_shrink(&matcher->forwarded);
}

void matcher_list(struct matcher *matcher, const struct match_entry *key, uint32_t *hint)
{
    struct counters *counters = matcher->counters;
    if (LIKELY(!engine_is_full(&matcher->engine))) {
        ASSERT(!matcher->held->count);
        *hint = engine_list(&matcher->engine, key);
        counter_raise(&counters->peak_posted, matcher->engine.posted_count);
    } else {
        counters->spilled_posted++;
        *hint = hashed_insert_key(matcher->held, key);
        counter_raise(&counters->peak_posted,
                      (uint64_t)matcher->engine.posted_count + matcher->held->count);
    }
}

int matcher_receive(struct matcher *matcher, const struct match_entry *key,
                    struct match_entry *header, uint32_t *hint)
{
    if (overflow_search(matcher->forwarded, key, true, header)) {
        matcher->counters->matched_host++;
        return 1;
    }
    if (engine_claim(&matcher->engine, key, header)) {
        matcher->counters->matched_engine++;
        return 1;
    }
    const int status = LIKELY(!engine_is_full(&matcher->engine))
                           ? WEIR_OK
                           : overflow_reserve(&matcher->held, (size_t)matcher->held->count + 1);
    if (!status)
        matcher_list(matcher, key, hint);
    return status;
}

/* One place has just come free. The engine was full, so it has no header that could match. */
ASIDE FLAT static void move_to_engine(struct matcher *matcher)
{
    const uint32_t slot = hashed_oldest(matcher->held);
    const struct match_entry *key = &matcher->held->nodes[slot].entry;
    const uint32_t hint = engine_list(&matcher->engine, key);
    if (matcher->set_hint)
        matcher->set_hint(matcher->context, key->cookie, hint);
    hashed_remove_key(matcher->held, slot);
}

static inline void refill(struct matcher *matcher)
{
    if (UNLIKELY(matcher->held->count))
        move_to_engine(matcher);
}

bool matcher_arrive(struct matcher *matcher, const struct match_entry *header,
                    struct match_entry *receive)
{
    if (engine_match(&matcher->engine, header, receive)) {
        matcher->counters->matched_engine++;
        refill(matcher);
        return true;
    }
    if (!matcher->held->count || !hashed_take_key(matcher->held, header, receive))
        return false;
    matcher->counters->matched_host++;
    return true;
}

int matcher_keep(struct matcher *matcher, const struct match_entry *header)
{
    const size_t depth = (size_t)matcher->forwarded->count + matcher->engine.unexpected_count + 1;
    const int status = overflow_reserve(&matcher->forwarded, depth);
    if (status)
        return status;
    engine_keep(&matcher->engine, header);
    counter_raise(&matcher->counters->peak_unexpected, depth);
    return WEIR_OK;
}

unsigned matcher_guess(struct matcher *matcher, const struct match_entry *headers, unsigned count,
                       const struct hashed_node **guesses)
{
    const struct match_list *posted = &matcher->engine.posted;
    struct hashed *tables[] = {is_hashed(posted) ? posted->state : NULL, matcher->held};
    unsigned guessed = 0;
    for (size_t table = 0; table < COUNT_OF(tables); table++)
        for (unsigned i = 0; tables[table] && tables[table]->indexed && i < count; i++)
            __builtin_prefetch(guesses[guessed++] = hashed_guess_key(tables[table], &headers[i]));
    return guessed;
}

void matcher_retire(struct matcher *matcher)
{
    engine_retire(&matcher->engine);
    refill(matcher);
}

bool matcher_probe(struct matcher *matcher, const struct match_entry *key, bool claim,
                   struct match_entry *header)
{
    if (overflow_search(matcher->forwarded, key, claim, header)) {
        matcher->counters->matched_host += claim;
        return true;
    }
    if (!(claim ? engine_claim : engine_probe)(&matcher->engine, key, header))
        return false;
    matcher->counters->matched_engine += claim;
    return true;
}

/* The receive may have left that slot since, and another may have taken it. */
static bool remove_at(struct hashed *table, const struct match_entry *key, uint32_t hint)
{
    const struct hashed_node *node = &table->nodes[hint < table->untouched ? hint : HASHED_NONE];
    const bool is_there = node->age && node->entry.cookie == key->cookie;
    if (is_there)
        hashed_remove_key(table, hint);
    return is_there;
}

bool matcher_cancel(struct matcher *matcher, const struct match_entry *key, uint32_t hint)
{
    const struct match_list *posted = &matcher->engine.posted;
    if (remove_at(matcher->held, key, hint))
        return true;
    if (is_hashed(posted) && remove_at(posted->state, key, hint))
        engine_retire(&matcher->engine);
    else if (!engine_cancel(&matcher->engine, key))
        return false;
    refill(matcher);
    return true;
}
