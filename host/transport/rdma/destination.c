/*
 * Destinations: one address handle for each port that this end talks to, whatever its ranks.
 *
 * On Ethernet the kernel looks for the neighbour while it makes the handle, and waits a second for
 * one that does not answer. So a thread makes it, and datagrams are lost until it has.
 */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/thread.h"
#include "host/transport/rdma/parts.h"

/* Ample for a neighbour that answers, so that a first datagram seldom needs repeating. */
#define USUAL_LOOKUP (2 * MILLISECOND)

enum { MOST_LOOKUPS = 32 };

struct rdma_lookup {
    struct rdma_destination *destination;
    LIST_ENTRY(rdma_lookup) sibling;
    pthread_t thread;
    struct ibv_pd *protection;
    struct ibv_ah_attr address;
    struct ibv_ah *handle;
    int cause;
    atomic_bool done; /* only says when joining, which orders the rest, will not wait */
};

static uint64_t key_of(const struct wire_route *route)
{
    uint64_t halves[2];
    memcpy(halves, route->address, sizeof halves);
    const uint64_t mixed = (halves[0] * 31 + halves[1]) * UINT64_C(0x9e3779b97f4a7c15);
    return __builtin_bswap64(mixed ^ mixed << 32);
}

struct rdma_destination *rdma_destination_open(struct rdma *rdma, const struct wire_route *route)
{
    const uint64_t key = key_of(route);
    for (struct rdma_entry *entry = rdma_map_find(&rdma->destinations, key); entry;
         entry = rdma_map_from(entry->next, key)) {
        struct rdma_destination *known = CONTAINER_OF(entry, struct rdma_destination, entry);
        if (wire_same_port(&known->route, route)) {
            known->holds++;
            return known;
        }
    }
    struct rdma_destination *destination = malloc(sizeof *destination);
    if (!destination)
        return NULL;
    *destination = (struct rdma_destination){.rdma = rdma, .route = *route, .holds = 1};
    rdma_map_add(&rdma->destinations, &destination->entry, key);
    return destination;
}

void rdma_destination_release(struct rdma_destination *destination)
{
    if (!destination || --destination->holds)
        return;
    rdma_map_remove(&destination->rdma->destinations, &destination->entry);
    if (destination->handle)
        ibv_destroy_ah(destination->handle);
    free(destination);
}

static void *look_up(void *argument)
{
    struct rdma_lookup *lookup = argument;
    lookup->handle = ibv_create_ah(lookup->protection, &lookup->address);
    lookup->cause = lookup->handle ? 0 : errno ? errno : EINVAL;
    atomic_store_explicit(&lookup->done, true, memory_order_relaxed);
    return NULL;
}

static bool is_done(const struct rdma_lookup *lookup)
{
    return atomic_load_explicit(&lookup->done, memory_order_relaxed);
}

static void take_result(struct rdma_destination *destination, const struct rdma_lookup *lookup)
{
    destination->handle = lookup->handle;
    destination->cause = lookup->cause;
    destination->failed_at = now_ns();
    if (!destination->first_failed_at)
        destination->first_failed_at = destination->failed_at;
}

static void finish(struct rdma_destination *destination)
{
    struct rdma_lookup *lookup = destination->lookup;
    pthread_join(lookup->thread, NULL);
    take_result(destination, lookup);
    LIST_REMOVE(lookup, sibling);
    destination->rdma->lookup_count--;
    destination->lookup = NULL;
    free(lookup);
}

static bool start_thread(struct rdma_destination *destination, const struct rdma_lookup *wanted)
{
    struct rdma *rdma = destination->rdma;
    struct rdma_lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return false;
    *lookup = (struct rdma_lookup){destination, .protection = wanted->protection,
                                   .address = wanted->address};
    if (thread_start(&lookup->thread, "weir-neighbour", look_up, lookup)) {
        free(lookup);
        return false;
    }
    LIST_INSERT_HEAD(&rdma->lookups, lookup, sibling);
    rdma->lookup_count++;
    destination->lookup = lookup;
    destination->holds++;
    const uint64_t deadline = now_ns() + (destination->cause ? 0 : USUAL_LOOKUP);
    while (!is_done(lookup) && now_ns() < deadline)
        sched_yield();
    return true;
}

bool rdma_destination_resolve(struct rdma_destination *destination)
{
    struct rdma *rdma = destination->rdma;
    if (!destination->handle && !destination->lookup && rdma->lookup_count < MOST_LOOKUPS) {
        struct rdma_lookup lookup = {.protection = rdma->protection,
                                     .address =
                                         rdma_port_address(&rdma->port, &destination->route)};
        if (rdma->route.fabric != WIRE_ROCE || !start_thread(destination, &lookup)) {
            look_up(&lookup);
            take_result(destination, &lookup);
        }
    }
    ASSERT(destination->holds > !!destination->lookup);
    if (destination->lookup && is_done(destination->lookup)) {
        finish(destination);
        destination->holds--;
    }
    return destination->handle != NULL;
}

int rdma_destination_check(const struct rdma_destination *destination)
{
    const struct rdma *rdma = destination->rdma;
    const bool may_pass = rdma_is_neighbour_silent(destination->cause) || rdma->unwell_since;
    if (!destination->cause ||
        (may_pass && destination->failed_at - destination->first_failed_at <= rdma->port.outage))
        return WEIR_OK;
    char address[RDMA_ADDRESS_TEXT_SIZE];
    rdma_route_text(&destination->route, address);
    return FAIL(WEIR_EUNREACHABLE,
                "%s (%s) has no RDMA path to %s (%s): compare `weir info` on both hosts",
                rdma->host, rdma->port.device, address, strerror(destination->cause));
}

void rdma_lookups_reap(struct rdma *rdma, bool all)
{
    for (struct rdma_lookup *lookup = LIST_FIRST(&rdma->lookups), *next; lookup; lookup = next) {
        next = LIST_NEXT(lookup, sibling);
        struct rdma_destination *destination = lookup->destination;
        if (!all && !is_done(lookup))
            continue;
        finish(destination);
        rdma_destination_release(destination);
    }
}

void rdma_destination_note(struct rdma_destination *destination, uint64_t identity,
                           const struct wire_route *route)
{
    for (size_t index = 0; index < RDMA_WITNESSES; index++)
        if (destination->witnesses[index].identity == identity)
            return;
    destination->witnesses[destination->noted++ % RDMA_WITNESSES] =
        (struct rdma_witness){identity, *route};
}

void rdma_expect(struct transport *transport, const struct transport_contact *contact)
{
    struct rdma *rdma = rdma_of(transport);
    struct wire_route route;
    memcpy(&route, contact->route, sizeof route);
    struct rdma_destination *destination =
        route.fabric == rdma->route.fabric ? rdma_destination_open(rdma, &route) : NULL;
    if (!destination)
        return;
    rdma_destination_note(destination, contact->identity, &route);
    if (destination->expected) {
        rdma_destination_release(destination);
    } else {
        destination->expected = true;
        SLIST_INSERT_HEAD(&rdma->expected, destination, sibling);
    }
}

void rdma_destinations_close(struct rdma *rdma)
{
    rdma_lookups_reap(rdma, true);
    while (!SLIST_EMPTY(&rdma->expected)) {
        struct rdma_destination *destination = SLIST_FIRST(&rdma->expected);
        SLIST_REMOVE_HEAD(&rdma->expected, sibling);
        rdma_destination_release(destination);
    }
}
