#include "host/worker/aliasing.h"

#include "host/transport/alias/alias.h"
#include "host/worker/worker.h"

static void announce_ended(struct worker *worker, struct exporter *exporter)
{
    for (struct export_name name; exporter_next_ended(exporter, &name);) {
        const union wire_header header = {
            .type = ALIAS_REVOKE, .id = name.key, .tag = name.generation};
        for (struct link *link = worker->links.first; link; link = link->next)
            if (link->aliasing.reader && name.readers >> (link->aliasing.reader - 1) & 1)
                worker_post(worker, &link->outbox, &header, NULL, 0, 0);
    }
}

static void report(struct link *link, bool is_final, const char *side, int length,
                   const char *reason)
{
    if (!link->aliasing.refused && (is_final || !link->aliasing.mentioned))
        log_line(WEIR_LOG_INFO, "%s alias keys, so weir-dpu relays payloads: %s%.*s",
                 is_final ? "no" : "trouble with", side, length, reason);
    link->aliasing.mentioned = true;
    link->aliasing.refused |= is_final;
}

void link_export(struct link *link, const struct transport_region *region, bool as_target)
{
    struct aliasing *aliasing = &link->aliasing;
    announce_ended(link->worker, aliasing->exporter);
    if (aliasing->refused || !aliasing->reader || !region->length ||
        !(as_target || aliasing->copies))
        return;
    struct export_name name;
    struct alias_grant grant;
    const int status = exporter_share(aliasing->exporter, region, memory_is_writable(region),
                                      aliasing->reader - 1, &name, &grant);
    if (status < 0)
        report(link, status == WEIR_ENOTFOUND, "", ERROR_TEXT_SIZE, weir_last_error());
    if (status <= 0)
        return;
    const union wire_header header = {.type = ALIAS_EXPORT, .id = name.key, .tag = name.generation};
    worker_post(link->worker, &link->outbox, &header, &grant, sizeof grant, 0);
}

static bool open_exporter(struct link *link)
{
    struct transport *transport = link->path->transport;
    if (!link->aliasing.exporter && transport->pins)
        link->aliasing.exporter = exporter_of(transport);
    return link->aliasing.exporter != NULL;
}

/* Only a daemon on this card is told a secret. */
static void on_card(struct link *link, const union wire_header *header)
{
    struct links *links = &link->worker->links;
    if (!links->exports || link->aliasing.reader || !open_exporter(link))
        return;
    if (header->tag == exporter_card(link->aliasing.exporter) &&
        links->readers < EXPORTER_READERS) {
        link->aliasing.reader = ++links->readers;
        link->aliasing.copies = header->flags & ALIAS_COPIES;
    } else if (link == links->engine) {
        report(link, true, "", ERROR_TEXT_SIZE,
               "the daemon is on another card; give both the same one with --device");
    }
}

static void on_lane(struct link *link, const union wire_header *header)
{
    union wire_header answer = {.type = ALIAS_ANSWER, .id = header->id, .tag = header->tag};
    if (open_exporter(link))
        answer.data = exporter_answer_lane(link->aliasing.exporter, link->connection,
                                           (struct lane_offer){header->id, (uint32_t)header->tag});
    worker_post(link->worker, &link->outbox, &answer, NULL, 0, TRANSPORT_URGENT);
}

bool aliasing_on_message(struct link *link, const union wire_header *header, const void *payload,
                         size_t length)
{
    if (header->type == ALIAS_CARD)
        on_card(link, header);
    else if (header->type == ALIAS_LANE)
        on_lane(link, header);
    else if (header->type == ALIAS_FAILED)
        report(link, header->flags & ALIAS_FINAL,
               "weir-dpu says: ", (int)smaller(length, ERROR_TEXT_SIZE), length ? payload : "");
    else
        return false;
    return true;
}

void aliasing_tidy(struct link *link)
{
    if (!link->aliasing.reader)
        return;
    exporter_tidy(link->aliasing.exporter);
    announce_ended(link->worker, link->aliasing.exporter);
}

void aliasing_end(struct link *link)
{
    struct aliasing *aliasing = &link->aliasing;
    if (aliasing->reader)
        exporter_revoke(aliasing->exporter, aliasing->reader - 1);
    if (aliasing->exporter)
        exporter_close_lane(aliasing->exporter, link->connection->identity);
    *aliasing = (struct aliasing){0};
}
