/*
 * Why a window's fences can no longer end. The rank that finds out is the witness, and its words
 * go with the news, so that every rank reports the one cause. The news spreads along the fence's
 * rounds, to the ranks that are connected. The others get it in answer to their next fence.
 */
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>

#include "host/rma/window.h"

static void post(struct peer *peer, union rma_header header, const struct failure *failure)
{
    header.flags |= failure->at_once ? RMA_AT_ONCE : 0;
    header.epoch = failure->epoch;
    header.form = (uint8_t)-failure->status;
    channel_post(peer, &header, &failure->cause,
                 offsetof(struct rma_cause, text) + strlen(failure->cause.text));
}

static void tell(const struct member *member, uint8_t flags)
{
    union rma_header header = member_header(member, RMA_FAILURE);
    header.flags |= flags;
    post(member->peer, header, &member->window->failure);
}

/* Those that a fence sends to, and those that it hears from. */
static void tell_neighbours(struct weir_window *window, uint8_t flags)
{
    for (uint32_t step = 1; step < window->ranks; step *= 2) {
        tell(member_at(window, step), flags);
        if (step != window->ranks - step)
            tell(member_at(window, window->ranks - step), flags);
    }
}

/* False if the window knows of one that strikes as early. The caller then adds the text. */
static bool record(struct weir_window *window, int status, uint8_t epoch, bool at_once,
                   uint32_t witness)
{
    struct failure *failure = &window->failure;
    ASSERT(status < 0 && (witness < window->ranks || !window->ranks));
    if (failure->at_once || (!at_once && window_has_failed(window, epoch)))
        return false;
    failure->status = status;
    failure->epoch = epoch;
    failure->at_once = at_once;
    failure->cause.witness = witness;
    failure->cause.text[0] = '\0';
    window->held_outdated = true;
    return true;
}

/* Whoever found malloc() failing may not have looked for the reason. */
static void add_remedy(char text[RMA_CAUSE_SIZE])
{
    struct rlimit limit;
    const size_t length = strlen(text);
    if (!strstr(text, "ulimit") && !getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY)
        snprintf(text + length, RMA_CAUSE_SIZE - length, "; raise `ulimit -v`, which is %llu KiB",
                 (unsigned long long)limit.rlim_cur / 1024);
}

ASIDE void window_fail(struct weir_window *window, int status, const char *format, ...)
{
    if (!record(window, status, window->epoch, true, window->rank))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(window->failure.cause.text, sizeof window->failure.cause.text, format, arguments);
    va_end(arguments);
    if (status == WEIR_ENOMEM)
        add_remedy(window->failure.cause.text);
    /* Nobody else can see this fault, and it may be what keeps the neighbours out of reach. */
    for (uint32_t distance = 1; distance < window->ranks; distance++)
        tell(member_at(window, distance), 0);
}

ASIDE void window_fail_by(const struct member *member)
{
    struct weir_window *window = member->window;
    const struct peer *peer = member->peer;
    /* A rank that left in good order may have finished the fence that others are still in. */
    const bool orderly = peer->status == WEIR_ECLOSED || member->departed;
    if (!record(window, peer->status, orderly ? window->fence.epoch : window->epoch, !orderly,
                window->rank))
        return;
    /* The reason names a rank that a launcher started. Any other has only its place here. */
    char *text = window->failure.cause.text;
    if (member->job_rank != NO_RANK || peer->worker->status)
        snprintf(text, RMA_CAUSE_SIZE, "%.*s", RMA_CAUSE_SIZE - 1, channel_end_reason(peer));
    else
        snprintf(text, RMA_CAUSE_SIZE, "%s has ended: %s", member_name(member).text,
                 channel_end_reason(peer));
    tell_neighbours(window, 0);
}

void window_depart(struct weir_window *window)
{
    record(window, WEIR_EACCESS, window->epoch, fence_is_running(window), window->rank);
    tell_neighbours(window, RMA_DEPARTED);
}

ASIDE void failure_answer(const struct weir_window *window, struct peer *peer)
{
    post(peer, (union rma_header){.type = RMA_FAILURE, .offset = window->region.key},
         &window->failure);
}

ASIDE void failure_answer_gone(struct peer *peer, uint64_t key, uint8_t flags)
{
    const union rma_header header = {
        .type = RMA_FAILURE, .flags = RMA_GONE | flags, .form = -WEIR_EACCESS, .offset = key};
    channel_post(peer, &header, NULL, 0);
}

void failure_on_message(struct member *sender, const union rma_header *header, const void *payload,
                        size_t length)
{
    struct weir_window *window = sender->window;
    struct rma_cause cause = {.witness = member_rank(sender)};
    copy_bytes(&cause, payload, smaller(length, sizeof cause - 1));
    if (!header->form || cause.witness >= window->ranks) {
        channel_reject(sender->peer, "a failure that does not fit the window's group");
        return;
    }
    sender->departed |= header->flags & RMA_DEPARTED;
    /* Other ranks may still be in the last fence that a window did finish before it went. */
    const uint8_t epoch = header->flags & RMA_GONE ? window->epoch : header->epoch;
    if (!record(window, -(int)header->form, epoch, header->flags & RMA_AT_ONCE, cause.witness))
        return;
    window->failure.cause = cause;
    tell_neighbours(window, 0);
}

ASIDE int failure_error(const struct weir_window *window)
{
    const struct failure *failure = &window->failure;
    const struct rank_name witness = member_name(&window->members[failure->cause.witness]);
    ASSERT(failure->status);
    if (!failure->cause.text[0])
        return FAIL(failure->status,
                    "the fence cannot end: %s has freed the window; every rank must call every "
                    "fence",
                    witness.text);
    if (failure->cause.witness == window->rank)
        return FAIL(failure->status, "the fence cannot end on %s: %s", witness.text,
                    failure->cause.text);
    return FAIL(failure->status, "the fence cannot end: %s reports: %s", witness.text,
                failure->cause.text);
}
