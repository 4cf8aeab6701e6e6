#include "host/message/local.h"

#include "host/message/published.h"

static struct local_matching *local_of(const struct matching *matching)
{
    return (struct local_matching *)matching;
}

FLAT static int post(struct matching *matching, struct request *receive)
{
    struct local_matching *local = local_of(matching);
    const struct match_entry key = posted_key(receive);
    struct match_entry header;
    const int found = matcher_receive(&local->matcher, &key, &header, &receive->hint);
    if (found > 0)
        posted_meet_message(receive, message_of_cookie(header.cookie), false);
    else if (!found && UNLIKELY(local->publisher.unpublished) &&
             published_is_wanted(matching, receive))
        published_advertise(&local->publisher, receive);
    return found < 0 ? found : WEIR_OK;
}

FLAT static void arrive(struct matching *matching, struct peer *peer,
                        const union wire_header *header, const void *payload, size_t length)
{
    struct matcher *matcher = &local_of(matching)->matcher;
    struct match_entry entry = {header->tag, 0, peer->identity, 0}, receive;
    trace_arrival(matching_trace(matching), peer->identity, header->tag,
                  wire_message_length(header, payload));
    if (matcher_arrive(matcher, &entry, &receive))
        posted_meet_header(posted_of_cookie(peer->worker, receive.cookie), peer, header, payload,
                           length);
    else if ((entry.cookie = (uintptr_t)message_create(peer, header, payload, length)))
        worker_survives(peer->worker, matcher_keep(matcher, &entry));
    if (UNLIKELY(peer->subscription) && matching->is_tagged)
        published_count_header(matching, peer);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the interface's */
static int probe(struct matching *matching, const struct match_entry *key, bool claim,
                 uint64_t *ticket, struct message **found)
{
    (void)ticket;
    struct match_entry header = {0};
    const bool present = matcher_probe(&local_of(matching)->matcher, key, claim, &header);
    *found = message_of_cookie(header.cookie);
    return present;
}

static bool retire(struct matching *matching, struct request *receive)
{
    publisher_end(&local_of(matching)->publisher, &receive->publication->publication);
    matcher_retire(&local_of(matching)->matcher);
    return true;
}

/* A published receive is its sender's to give back, for as long as that is there. */
static void withdraw(struct matching *matching, struct request *receive)
{
    const struct match_entry key = posted_key(receive);
    const bool published = receive->marks & REQUEST_HAS_SLOT;
    if (published && !receive->peer->settled)
        published_recall(receive);
    else if (published ? retire(matching, receive)
                       : matcher_cancel(&local_of(matching)->matcher, &key, receive->hint))
        posted_withdrawn(matching, receive);
}

static void unlist(struct matching *matching, struct peer *peer, uint32_t adverts)
{
    publisher_known(&local_of(matching)->publisher, &peer->subscription->subscriber, adverts);
}

static void depths(const struct matching *matching, uint64_t *posted, uint64_t *unexpected)
{
    const struct matcher *matcher = &local_of(matching)->matcher;
    *posted = (uint64_t)matcher->engine.posted_count + matcher->held->count;
    *unexpected = (uint64_t)matcher->engine.unexpected_count + matcher->forwarded->count;
}

static void trim(struct matching *matching)
{
    matcher_trim(&local_of(matching)->matcher);
}

static void destroy(struct matching *matching)
{
    table_destroy(local_of(matching)->publisher.unpublished);
    matcher_destroy(&local_of(matching)->matcher);
}

const struct matching_ops local_matching_ops = {post,   arrive, probe, withdraw, retire,
                                                unlist, depths, trim,  destroy};

int local_matching_open(struct local_matching *local, struct match_list posted,
                        struct match_list unexpected, bool publishes, struct counters *counters)
{
    local->base.ops = &local_matching_ops;
    local->base.counts_for_tuples = true;
    if (publishes) {
        struct hashed *unpublished = table_create(HASHED_POSTED, posted.capacity);
        if (!unpublished)
            return FAIL(WEIR_ENOMEM, "out of memory for the engine; lower --posted");
        posted = publisher_wrap(&local->publisher, posted, unpublished);
    }
    const int status = matcher_init(&local->matcher, posted, unexpected, counters);
    local->matcher.set_hint = posted_set_hint;
    local->matcher.context = local->base.worker;
    return status;
}
