#include "host/match/adverts.h"

#include <stdlib.h>

#include "host/base/error.h"

enum { FIRST_LOG_SIZE = 128 };

static bool accepts(const struct advert *advert, uint64_t tag)
{
    return ((advert->tag ^ tag) & ~advert->ignore) == 0;
}

static struct logged *logged(const struct adverts *adverts, uint32_t number)
{
    return &adverts->log[number & (adverts->log_size - 1)];
}

int adverts_reserve(struct adverts *adverts)
{
    if (adverts->sent - adverts->seen < adverts->log_size)
        return WEIR_OK;
    const uint32_t size = adverts->log_size ? 2 * adverts->log_size : FIRST_LOG_SIZE;
    struct logged *log = malloc(size * sizeof *log);
    if (!log)
        return FAIL(WEIR_ENOMEM, "out of memory for the record of messages in flight");
    for (uint32_t number = adverts->seen; number != adverts->sent; number++)
        log[number & (size - 1)] = *logged(adverts, number);
    free(adverts->log);
    adverts->log = log;
    adverts->log_size = size;
    return WEIR_OK;
}

void adverts_log(struct adverts *adverts, uint64_t tag)
{
    *logged(adverts, adverts->sent++) = (struct logged){tag, false};
}

bool adverts_seen(struct adverts *adverts, uint32_t seen)
{
    if (seen - adverts->seen > adverts->sent - adverts->seen)
        return false;
    adverts->seen = seen;
    return true;
}

int adverts_read(struct adverts *adverts, const struct advert *advert)
{
    adverts->known++;
    for (uint32_t number = adverts->seen; number != adverts->sent; number++) {
        struct logged *message = logged(adverts, number);
        if (!message->taken && accepts(advert, message->tag)) {
            message->taken = true;
            return WEIR_OK;
        }
    }
    struct advert *kept = malloc(sizeof *kept);
    if (!kept)
        return FAIL(WEIR_ENOMEM, "out of memory for a peer's published receive");
    *kept = *advert;
    kept->next = NULL;
    *(adverts->oldest ? &adverts->newest->next : &adverts->oldest) = kept;
    adverts->newest = kept;
    return WEIR_OK;
}

struct advert *adverts_match(const struct adverts *adverts, uint64_t tag)
{
    struct advert *advert = adverts->oldest;
    while (advert && !accepts(advert, tag))
        advert = advert->next;
    return advert;
}

struct advert *adverts_named(const struct adverts *adverts, uint32_t name)
{
    struct advert *advert = adverts->oldest;
    while (advert && advert->name != name)
        advert = advert->next;
    return advert;
}

void adverts_drop(struct adverts *adverts, struct advert *advert)
{
    struct advert *older = NULL, **link = &adverts->oldest;
    for (; *link != advert; link = &older->next)
        older = *link;
    *link = advert->next;
    if (adverts->newest == advert)
        adverts->newest = older;
    free(advert);
}

void adverts_destroy(struct adverts *adverts)
{
    for (struct advert *advert = adverts->oldest, *next; advert; advert = next) {
        next = advert->next;
        free(advert);
    }
    free(adverts->log);
}
