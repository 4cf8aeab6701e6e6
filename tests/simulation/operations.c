/* The simulated transport's keys, slots and operations. */
#include <stdlib.h>

#include "tests/simulation/network.h"

enum { MOST_SLOTS = 12, LARGEST_PART = 64 * 1024 };

struct packet *packet_append(struct end *to, enum packet_kind kind, size_t length)
{
    struct packet *packet = malloc(sizeof *packet + length);
    *packet = (struct packet){.kind = kind, .length = length};
    TAILQ_INSERT_TAIL(&to->incoming, packet, link);
    world.activity++;
    return packet;
}

/* Moves the newest packet ahead of some messages. The first may be in its handler. */
static bool overtake(struct end *to, struct packet *packet)
{
    struct packet *place = packet;
    for (struct packet *before; (before = TAILQ_PREV(place, packets, link)) &&
                                (before != TAILQ_FIRST(&to->incoming) || !to->port->polling) &&
                                before->kind == MESSAGE && !one_in(4);)
        place = before;
    if (place != packet) {
        TAILQ_REMOVE(&to->incoming, packet, link);
        TAILQ_INSERT_BEFORE(place, packet, link);
    }
    return place != packet;
}

void connection_cut(struct end *end, int status)
{
    if (!end->cut)
        end->cut = end->other->cut = status;
}

static int register_memory(struct transport *transport, void *address, size_t length,
                           unsigned access, struct transport_region **region)
{
    struct port *port = port_of(transport);
    if (port->key_count == MOST_KEYS || (port->rank && one_in(world.registration_odds))) {
        coverage.no_registration++;
        return FAIL(WEIR_ELIMIT, "no more can be registered");
    }
    const uint32_t name = (port->kind + 1) * MOST_KEYS + port->key_count;
    struct key *key = &port->keys[port->key_count++];
    *key = (struct key){{address, length, name, name}, NULL, access, true};
    port->live_keys++;
    *region = &key->region;
    return WEIR_OK;
}

static void deregister_memory(struct transport *transport, struct transport_region *region)
{
    DEMAND(((struct key *)region)->lives);
    ((struct key *)region)->lives = false;
    port_of(transport)->live_keys--;
}

static void set_layout(struct transport *transport, const struct transport_region *region,
                       const struct weir_layout *layout)
{
    port_of(transport)->keys[region->key % MOST_KEYS].layout = layout;
}

static bool covers(const struct key *key, uint64_t address, uint64_t length)
{
    const uint64_t start = (uintptr_t)key->region.address;
    return key->lives && address >= start && address + length <= start + key->region.length;
}

bool port_allows(struct port *port, uint32_t key, enum transport_kind kind, uint64_t address,
                 uint64_t length)
{
    const struct key *found = &port->keys[key % MOST_KEYS];
    return !length || (found->region.key == key && covers(found, address, length) &&
                       found->access & (kind == TRANSPORT_READ ? TRANSPORT_REMOTE_READ
                                                               : TRANSPORT_REMOTE_WRITE));
}

static int open_slot(struct connection *connection, const struct transport_region *region,
                     void *buffer, size_t length, struct transport_slot **result)
{
    struct port *port = port_of(connection->transport);
    DEMAND(port_allows(port, region->key, TRANSPORT_FILL, (uintptr_t)buffer, length));
    if (port->live_slots == MOST_SLOTS || port->slot_count == MOST_KEYS)
        return FAIL(WEIR_ELIMIT, "all slots are in use");
    struct slot *slot = &port->slots[port->slot_count];
    *slot = (struct slot){{port->slot_count++, NULL}, (struct end *)connection, buffer, length, 0};
    port->live_slots++;
    *result = &slot->slot;
    return WEIR_OK;
}

static void close_slot(struct transport *transport, struct transport_slot *slot)
{
    DEMAND(((struct slot *)slot)->end);
    ((struct slot *)slot)->end = NULL;
    port_of(transport)->live_slots--;
}

static void check_local(const struct end *end, const struct transport_operation *operation)
{
    const bool is_read = operation->kind == TRANSPORT_READ;
    const struct key *key = (const struct key *)operation->region;
    DEMAND(operation->flags & TRANSPORT_TRY ? end->port->traits & TRIES
                                            : !operation->layout && !operation->offset);
    DEMAND(!operation->layout || end->port->traits & SCATTERS);
    if (end->port->traits & PINS && operation->length > (is_read ? 0 : TRANSPORT_MAX_INLINE))
        DEMAND(key == &end->port->keys[key ? key->region.key % MOST_KEYS : 0] &&
               covers(key, (uintptr_t)operation->local, operation->length) &&
               (!is_read || key->access & TRANSPORT_LOCAL_WRITE));
}

static void submit(struct connection *connection, struct transport_operation *operation)
{
    struct end *end = (struct end *)connection;
    DEMAND(!end->disconnected);
    check_local(end, operation);
    if (end->port->traits & EMULATED) {
        coverage.emulated_operation++;
        emulation_submit(&end->emulation, operation);
        return;
    }
    operation->next = NULL;
    operation->scratch[0] = 0; /* the bytes that have moved */
    *(end->first ? &end->last->next : &end->first) = operation;
    end->last = operation;
}

static void copy_side(char *base, const struct weir_layout *layout, size_t offset, char *packed,
                      size_t length, bool writes)
{
    coverage.scattered += layout != NULL;
    if (layout && writes)
        layout_unpack(layout, (uintptr_t)base, offset, packed, length);
    else if (layout)
        layout_pack(layout, (uintptr_t)base, offset, packed, length);
    else
        memcpy(writes ? base + offset : packed, writes ? packed : base + offset, length);
}

/* A card's read brings its last part only with its completion, which may follow its immediate. */
static size_t held_back(const struct end *end, const struct transport_operation *operation)
{
    return end->port->traits & PINS && operation->kind == TRANSPORT_READ
               ? smaller(operation->length, 64)
               : 0;
}

static int check_remote(struct end *end, const struct transport_operation *operation)
{
    struct port *target = end->other->port;
    const bool tries = operation->flags & TRANSPORT_TRY;
    if (operation->kind == TRANSPORT_FILL) {
        const struct slot *slot = &target->slots[operation->slot];
        if (slot->end != end->other || slot->filled || operation->length > slot->length ||
            operation->remote != (uintptr_t)slot->buffer)
            world_fail("a fill of slot %u, which is not open to it", operation->slot);
    }
    if (!port_allows(target, operation->key, operation->kind, operation->remote, operation->length))
        return tries ? WEIR_EAGAIN : WEIR_EACCESS;
    DEMAND(tries || !operation->length || !target->keys[operation->key % MOST_KEYS].layout);
    return WEIR_OK;
}

static void move_part(struct end *end, struct transport_operation *operation)
{
    static char packed[LARGEST_PART];
    const struct key *key = &end->other->port->keys[operation->key % MOST_KEYS];
    const size_t moved = operation->scratch[0];
    const size_t length =
        smaller(operation->length - held_back(end, operation) - moved,
                one_in(2) ? LARGEST_PART : 1 + below(operation->length / 2 + 1) % LARGEST_PART);
    if (!length)
        return;
    const size_t remote = operation->remote - (uintptr_t)key->region.address + moved;
    const bool is_read = operation->kind == TRANSPORT_READ;
    check_local(end, operation);
    if (is_read)
        copy_side(key->region.address, key->layout, remote, packed, length, false);
    copy_side(operation->local, operation->layout, operation->offset + moved, packed, length,
              is_read);
    if (!is_read)
        copy_side(key->region.address, key->layout, remote, packed, length, true);
    operation->scratch[0] += length;
}

static void finish_first(struct end *end, int status)
{
    struct transport_operation *operation = end->first;
    const size_t rest = status ? 0 : held_back(end, operation);
    const bool has_immediate = operation->flags & TRANSPORT_IMMEDIATE;
    const bool is_read = operation->kind == TRANSPORT_READ;
    end->first = operation->next;
    if (!status && operation->kind == TRANSPORT_FILL) {
        struct packet *packet = packet_append(end->other, FILLED, 0);
        end->other->port->slots[operation->slot].filled = true;
        packet->value = operation->slot;
        packet->header = operation->header;
        packet->length = operation->length;
        coverage.fill++;
        coverage.fill_overtook += overtake(end->other, packet);
    } else if (!status && has_immediate) {
        packet_append(end->other, IMMEDIATE, 0)->value = operation->immediate;
    }
    if (end->port->rank && has_immediate)
        ++*(!is_read ? &coverage.put : status ? &coverage.get_given_up : &coverage.get);
    struct packet *packet = packet_append(end, DONE, rest);
    packet->operation = operation;
    packet->status = status;
    copy_bytes(packet->payload, (char *)(uintptr_t)(operation->remote + operation->scratch[0]),
               rest);
    overtake(end, packet);
}

void operations_step(struct end *end)
{
    struct transport_operation *operation = end->first;
    while (operation->next && !(operation->next->flags & TRANSPORT_FENCE) && one_in(4))
        operation = operation->next;
    int status = check_remote(end, operation);
    world.activity++;
    if (!status)
        move_part(end, operation);
    if (operation != end->first)
        return;
    coverage.race_won_by_sender +=
        status == WEIR_EAGAIN && !(operation->flags & TRANSPORT_IMMEDIATE);
    if (!status && operation->flags & TRANSPORT_TRY && one_in(world.give_up_odds)) {
        status = WEIR_EAGAIN;
        end->connection.indirect |= one_in(16);
    }
    if (operation->kind == TRANSPORT_FILL)
        end->port->rank->is_filling = operation->scratch[0] < operation->length;
    if (status == WEIR_EACCESS)
        connection_cut(end, status);
    else if (status || operation->scratch[0] + held_back(end, operation) == operation->length)
        finish_first(end, status);
}

void operations_deliver(struct end *end, struct packet *packet)
{
    const struct transport_config *config = &end->port->config;
    struct transport_operation *operation = packet->operation;
    if (packet->kind == IMMEDIATE) {
        config->handlers->immediate(config->context, &end->connection, packet->value);
    } else if (packet->kind == FILLED) {
        struct slot *slot = &end->port->slots[packet->value];
        DEMAND(slot->end == end);
        config->handlers->filled(config->context, &slot->slot, &packet->header, packet->length);
    } else {
        if (packet->length)
            memcpy((char *)operation->local + operation->scratch[0], packet->payload,
                   packet->length);
        operation->done(operation, packet->status);
    }
}

void operations_fail(struct end *end, int status)
{
    emulation_abandon(&end->emulation, status);
    for (struct transport_operation *operation; (operation = end->first);) {
        end->first = operation->next;
        operation->done(operation, status);
    }
}

void operations_install(struct port *port)
{
    port->ops.submit = submit;
    port->ops.register_memory = register_memory;
    port->ops.deregister_memory = deregister_memory;
    port->ops.set_layout = port->traits & SCATTERS ? set_layout : NULL;
    port->ops.open_slot = port->traits & SLOTS ? open_slot : NULL;
    port->ops.close_slot = port->traits & SLOTS ? close_slot : NULL;
}
