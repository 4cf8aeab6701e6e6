#include "engine/protocol.h"

static void emit(struct linked_engine *linked, enum event_kind kind, uint64_t id,
                 const struct match_entry *header)
{
    const struct event event = {kind, id, *header};
    linked->emit(linked->context, &event);
}

static void forward(void *context, const struct match_entry *header)
{
    struct linked_engine *linked = context;
    if (linked->window_size)
        linked->window[linked->forwarded % linked->window_size] =
            (struct window_entry){*header, false};
    linked->forwarded++;
    emit(linked, EVENT_FORWARD, NO_RECEIVE, header);
}

void engine_link(struct linked_engine *linked, struct match_list posted,
                 struct match_list unexpected, struct window_entry *window, uint32_t window_size,
                 void (*emit)(void *context, const struct event *event), void *context)
{
    engine_init(&linked->engine, posted, unexpected, forward, linked);
    linked->window = window;
    linked->window_size = window_size;
    linked->epoch = 0;
    linked->forwarded = 0;
    linked->emit = emit;
    linked->context = context;
}

void engine_arrive(struct linked_engine *linked, const struct match_entry *header)
{
    struct match_entry receive;
    if (engine_match(&linked->engine, header, &receive))
        emit(linked, EVENT_MATCH, receive.cookie, header);
    else
        engine_keep(&linked->engine, header);
}

/* Whether a header that crossed the POST will match it on the host. */
static bool take_from_window(struct linked_engine *linked, const struct command *post)
{
    for (uint64_t number = post->stamp; number < linked->forwarded; number++) {
        struct window_entry *copy = &linked->window[number % linked->window_size];
        if (!copy->taken && match_accepts(&post->key, &copy->header)) {
            copy->taken = true;
            return true;
        }
    }
    return false;
}

static enum command_result post(struct linked_engine *linked, const struct command *command)
{
    struct match_entry header = {0};
    if (command->stamp > linked->forwarded || command->key.cookie == NO_RECEIVE)
        return COMMAND_ILLEGAL;
    if (command->epoch != linked->epoch)
        return COMMAND_DONE;
    if (linked->forwarded - command->stamp > linked->window_size) {
        linked->epoch ^= 1;
        emit(linked, EVENT_BOUNCE, command->key.cookie, &header);
        return COMMAND_DONE;
    }
    if (take_from_window(linked, command))
        return COMMAND_DONE;
    if (engine_is_full(&linked->engine))
        return COMMAND_ILLEGAL;
    if (!engine_post(&linked->engine, &command->key, &header))
        return COMMAND_LISTED;
    emit(linked, EVENT_MATCH, command->key.cookie, &header);
    return COMMAND_DONE;
}

void engine_sync(struct linked_engine *linked, uint64_t id)
{
    engine_flush(&linked->engine);
    emit(linked, EVENT_SYNCED, id, &(struct match_entry){0});
}

enum command_result engine_execute(struct linked_engine *linked, const struct command *command)
{
    if (command->kind == COMMAND_POST)
        return post(linked, command);
    if (command->kind != COMMAND_SYNC)
        return COMMAND_ILLEGAL;
    if (command->key.cookie != NO_RECEIVE)
        engine_cancel(&linked->engine, &command->key);
    engine_sync(linked, command->key.cookie);
    return COMMAND_DONE;
}
