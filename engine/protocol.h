/*
 * The engine's half of the spill protocol, for a host at the far end of a link. Commands and events
 * each travel in order, and may cross. docs/architecture.md gives the rules and their reasons.
 */
#ifndef WEIR_ENGINE_PROTOCOL_H
#define WEIR_ENGINE_PROTOCOL_H

#include "engine/engine.h"

/* A receive's id is its place in the order of posting. It is never zero and never reused. */
enum { NO_RECEIVE = 0 };

/* COMMAND_RETIRE, EVENT_PUBLISHED and EVENT_CANCELLED are for the caller of publisher.h. */
enum command_kind { COMMAND_POST, COMMAND_SYNC, COMMAND_RETIRE };

struct command {
    enum command_kind kind;
    uint32_t epoch;
    uint64_t stamp;         /* the EVENT_FORWARDs that the host had processed when it sent this */
    struct match_entry key; /* its cookie is the id; a SYNC cancels it, unless it is NO_RECEIVE */
};

enum event_kind {
    EVENT_MATCH,
    EVENT_FORWARD,
    EVENT_BOUNCE,
    EVENT_SYNCED,
    EVENT_PUBLISHED,
    EVENT_CANCELLED
};

struct event {
    enum event_kind kind;
    uint64_t id;
    struct match_entry header;
};

struct window_entry {
    struct match_entry header;
    bool taken;
};

struct linked_engine {
    struct engine engine;
    struct window_entry *window; /* copies of the headers that were forwarded last */
    uint32_t window_size;
    uint32_t epoch;
    uint64_t forwarded;
    /* Sends an event to the host. It must not call the engine. */
    void (*emit)(void *context, const struct event *event);
    void *context;
};

enum command_result {
    COMMAND_DONE,    /* nothing of it remains in the engine */
    COMMAND_LISTED,  /* the receive is in the posted list */
    COMMAND_ILLEGAL, /* no correct host sends this; the engine is unchanged */
};

/* Any window size is correct, zero included. A small one makes more POSTs bounce. */
void engine_link(struct linked_engine *linked, struct match_list posted,
                 struct match_list unexpected, struct window_entry *window, uint32_t window_size,
                 void (*emit)(void *context, const struct event *event), void *context);

void engine_arrive(struct linked_engine *linked, const struct match_entry *header);
enum command_result engine_execute(struct linked_engine *linked, const struct command *command);

/* A SYNC that cancels nothing: for a published receive, which only its sender can give back. */
void engine_sync(struct linked_engine *linked, uint64_t id);

#endif
