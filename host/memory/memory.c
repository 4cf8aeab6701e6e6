#include "host/memory/memory.h"

#include <pthread.h>
#include <stdlib.h>

#include "host/base/error.h"
#include "host/memory/cache.h"
#include "host/memory/helper.h"
#include "host/memory/pool.h"
#include "host/memory/watch.h"
#include "host/transport/rdma/rdma.h"

#define LONGEST_DELAY (3600 * SECOND)

/* Held while a domain that pins opens or closes. */
static pthread_mutex_t lifecycle = PTHREAD_MUTEX_INITIALIZER;

/* The child has none of the threads and none of the pins. The kernel keeps the parent's valid. */
static void reset_in_child(void)
{
    lifecycle = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    watch_reset();
    helper_reset();
    pool_reset();
}

static void install_hooks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
    rdma_on_growth(pool_trim);
}

static int no_memory(void)
{
    return FAIL(WEIR_ENOMEM, "out of memory for the records of registered memory");
}

static int join_pool(struct memory_domain *domain)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_hooks);
    domain->index = malloc(MAX_ENTRIES * sizeof(struct entry *));
    if (domain->config.policy == MEMORY_HELPER)
        domain->history = calloc(1, sizeof *domain->history);
    if (!domain->index || (domain->config.policy == MEMORY_HELPER && !domain->history))
        return no_memory();

    pthread_mutex_lock(&lifecycle);
    int status = helper_hold(domain->config.helper_core);
    if (status == WEIR_OK) {
        if (!domain->config.unwatched)
            watch_start(helper_wake);
        pool_lock();
        pool_add(domain);
        pool_unlock();
    }
    pthread_mutex_unlock(&lifecycle);
    return status;
}

static void free_domain(struct memory_domain *domain)
{
    free(domain->history);
    free(domain->index);
    free(domain);
}

int memory_open(struct transport *transport, const struct memory_config *config,
                struct memory_domain **domain)
{
    struct memory_domain *made = calloc(1, sizeof *made);
    if (!made)
        return no_memory();
    made->transport = transport;
    made->pins = transport->pins;
    made->config = *config;
    int status = made->pins ? join_pool(made) : WEIR_OK;
    if (status == WEIR_OK)
        *domain = made;
    else
        free_domain(made);
    return status;
}

const char *memory_obstacle(const struct memory_domain *domain)
{
    return domain->pins && !domain->config.unwatched ? watch_obstacle() : NULL;
}

static bool in_pool(const struct memory_domain *domain)
{
    return domain->pins && !pool_inherited(domain);
}

void memory_close(struct memory_domain *domain)
{
    if (!domain)
        return;
    if (in_pool(domain)) {
        pthread_mutex_lock(&lifecycle);
        pool_lock();
        cache_clear(domain);
        pool_remove(domain);
        pool_unlock();
        helper_drop();
        pthread_mutex_unlock(&lifecycle);
    }
    free_domain(domain);
}

static int pass_through(struct memory_domain *domain, const void *address, size_t length,
                        unsigned access, const struct transport_region **region)
{
    return domain->transport->ops->register_memory(domain->transport, (void *)address, length,
                                                   access, (struct transport_region **)region);
}

/* An empty range needs no key, so this stands for its region. */
static const struct transport_region nothing = {.key = UINT32_MAX};

/* True if the transport needs no entry for this region, which is then given back. */
static bool given_back(struct memory_domain *domain, const struct transport_region *region)
{
    if (!domain->pins)
        domain->transport->ops->deregister_memory(domain->transport,
                                                  (struct transport_region *)region);
    return !in_pool(domain) || region == &nothing;
}

static int make_request(const struct memory_domain *domain, const void *address, size_t length,
                        unsigned access, struct request *request)
{
    if (pool_inherited(domain))
        return FAIL(WEIR_EFORKED, "this endpoint belongs to the parent process; open a new one");
    *request = (struct request){(uintptr_t)address, (uintptr_t)address + length, access};
    if (request->end < request->start || request->end > (uintptr_t)INTPTR_MAX)
        return FAIL(WEIR_EACCESS, "%zu bytes at %p lie outside the address space", length, address);
    return WEIR_OK;
}

static bool try_borrow(struct entry *entry)
{
    uint64_t state = entry->state;
    while (state % ENTRY_USER == ENTRY_PINNED)
        if (atomic_compare_exchange_weak(&entry->state, &state, state + ENTRY_USER))
            return true;
    return false;
}

/* Takes a new entry, or one that is unpinned, and drops it if it cannot be pinned. */
static int pin_or_drop(struct entry *entry)
{
    if (!entry)
        return no_memory();
    int status = pool_pin(entry, 1);
    if (status != WEIR_OK)
        cache_drop(entry);
    return status;
}

/* A known entry: the helper may be at work on it. False if it is of no use after all. */
static bool revive(struct entry *entry)
{
    while (entry->state & ENTRY_BUSY)
        pool_wait();
    return try_borrow(entry) || (entry->state == 0 && pin_or_drop(entry) == WEIR_OK);
}

static int enter_and_pin(struct memory_domain *domain, struct request request, struct entry **entry)
{
    *entry = cache_enter(domain, request, true);
    bool widened = *entry && ((*entry)->end - (*entry)->start > request.end - request.start ||
                              (*entry)->access != request.access);
    int status = pin_or_drop(*entry);
    if (status == WEIR_OK || !widened)
        return status;
    /* The neighbours may be read-only by now, or too much for the budget. */
    *entry = cache_enter(domain, request, false);
    return pin_or_drop(*entry);
}

/* `*entry` is what the cache had for the request, if anything. */
static int borrow_slowly(struct memory_domain *domain, struct request request, bool trusted,
                         struct entry **entry)
{
    uint64_t began = now_ns();
    int status = WEIR_OK;
    pool_lock();
    /* A helper that is short of processor time must not let pinned memory pile up. */
    if (domain->history && !(*entry && (*entry)->state & (ENTRY_PINNED | ENTRY_BUSY)))
        helper_unpin_overdue();
    if (!*entry || !revive(*entry)) {
        pool_unlock();
        bool writable, watched = trusted && watch_range(request.start, request.end, &writable);
        pool_lock();
        status = watched ? enter_and_pin(domain, request, entry)
                         : pin_or_drop(*entry = cache_loose(domain, request));
    }
    domain->waited += status == WEIR_OK;
    domain->wait_ns += now_ns() - began;
    pool_unlock();
    return status;
}

/* True if the stale marks in the index are complete. */
static bool index_trusted(const struct memory_domain *domain)
{
    if (domain->config.unwatched || !watch_settled())
        return false;
    if (UNLIKELY(!pool_up_to_date())) {
        pool_lock();
        pool_catch_up();
        pool_unlock();
    }
    return true;
}

static int borrow(struct memory_domain *domain, struct request request, struct entry **borrowed)
{
    bool trusted = index_trusted(domain);
    struct entry *entry = trusted ? cache_find(domain, request) : NULL;
    bool known = entry && !(entry->state & ENTRY_STALE), hit = known && try_borrow(entry);
    uint64_t now = now_ns();
    if (LIKELY(hit)) {
        uint64_t hits = atomic_load_explicit(&domain->hits, memory_order_relaxed);
        atomic_store_explicit(&domain->hits, hits + 1, memory_order_relaxed);
    } else {
        int status = borrow_slowly(domain, request, trusted, &entry);
        if (status != WEIR_OK)
            return status;
    }
    if (domain->history && entry->indexed)
        forecast_acquired(domain->history, entry, known && !hit, now);
    else
        entry->wanted_until = 0;
    entry->used_at = now;
    *borrowed = entry;
    return WEIR_OK;
}

int memory_acquire(struct memory_domain *domain, const void *address, size_t length,
                   unsigned access, const struct transport_region **region)
{
    if (!domain->pins)
        return pass_through(domain, address, length, access, region);
    struct request request;
    struct entry *entry = NULL;
    int status = make_request(domain, address, length, access, &request);
    if (status == WEIR_OK && length > 0)
        status = borrow(domain, request, &entry);
    if (status == WEIR_OK)
        *region = entry ? &entry->region : &nothing;
    return status;
}

bool memory_is_writable(const struct transport_region *region)
{
    ASSERT(region != &nothing);
    return CONTAINER_OF(region, struct entry, region)->access & ~(unsigned)TRANSPORT_REMOTE_READ;
}

void memory_release(struct memory_domain *domain, const struct transport_region *region)
{
    if (given_back(domain, region))
        return;
    struct entry *entry = CONTAINER_OF(region, struct entry, region);
    ASSERT(entry->state >= ENTRY_USER && entry->state & ENTRY_PINNED);
    uint64_t now = now_ns();
    uint64_t unpin_at = domain->history ? forecast_unpin_time(domain->history, entry, now) : NEVER;
    entry->used_at = now;
    entry->unpin_at = unpin_at;
    uint64_t state = atomic_fetch_sub(&entry->state, ENTRY_USER) - ENTRY_USER;
    if (state >= ENTRY_USER)
        return;
    if (LIKELY(!(state & ENTRY_STALE))) {
        helper_remind(unpin_at);
        return;
    }
    pool_lock();
    cache_drop(entry);
    domain->wait_ns += now_ns() - now;
    pool_unlock();
}

static bool worth_a_hint(struct memory_domain *domain, const void *address, size_t length,
                         struct request *request)
{
    return in_pool(domain) && length > 0 &&
           make_request(domain, address, length, TRANSPORT_REMOTE_READ, request) == WEIR_OK &&
           index_trusted(domain);
}

void memory_expect(struct memory_domain *domain, const void *address, size_t length,
                   uint64_t delay_ns)
{
    struct request request;
    bool writable;
    if (!worth_a_hint(domain, address, length, &request))
        return;
    request.access |= TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE;
    struct entry *entry = cache_find(domain, request);
    if (!entry || entry->state & ENTRY_STALE) {
        if (!watch_range(request.start, request.end, &writable))
            return;
        if (!writable)
            request.access = TRANSPORT_REMOTE_READ;
        pool_lock();
        entry = cache_enter(domain, request, true);
        if (entry && !entry->indexed) {
            cache_drop(entry);
            entry = NULL;
        }
        pool_unlock();
    }
    if (entry)
        forecast_expect(domain->history, entry, smaller(delay_ns, LONGEST_DELAY), now_ns());
}

void memory_done(struct memory_domain *domain, const void *address, size_t length)
{
    struct request request;
    if (!worth_a_hint(domain, address, length, &request))
        return;
    for (size_t i = index_search(domain, request.start);
         i < domain->count && domain->index[i]->start < request.end; i++) {
        domain->index[i]->wanted_until = 0;
        domain->index[i]->unpin_at = 0;
    }
    helper_remind(0);
}

static size_t ask_pool(struct memory_domain *domain, size_t (*question)(void))
{
    if (!domain->pins)
        return SIZE_MAX;
    pool_lock();
    size_t answer = question();
    pool_unlock();
    return answer;
}

size_t memory_budget(struct memory_domain *domain)
{
    return ask_pool(domain, pool_budget);
}

size_t memory_piece(struct memory_domain *domain)
{
    return ask_pool(domain, pool_piece);
}

int memory_reserve(struct memory_domain *domain, size_t size, struct memory_share *share)
{
    *share = (struct memory_share){0};
    if (!in_pool(domain))
        return WEIR_OK;
    pool_lock();
    int status = pool_reserve(size);
    pool_unlock();
    if (status == WEIR_OK)
        share->size = size;
    return status;
}

void memory_unreserve(struct memory_domain *domain, struct memory_share *share)
{
    if (!in_pool(domain))
        return;
    pool_lock();
    pool_unreserve(share->size);
    share->size = 0;
    pool_unlock();
}

int memory_pin(struct memory_domain *domain, struct memory_share *share, void *address,
               size_t length, unsigned access, const struct transport_region **region)
{
    if (!domain->pins)
        return pass_through(domain, address, length, access, region);
    struct request request;
    int status = make_request(domain, address, length, access, &request);
    *region = &nothing;
    if (status != WEIR_OK || length == 0)
        return status;
    pool_lock();
    struct entry *entry = cache_loose(domain, request);
    if (entry) {
        entry->exact = true;
        entry->share = share;
    }
    status = pin_or_drop(entry);
    pool_unlock();
    if (status == WEIR_OK)
        *region = &entry->region;
    return status;
}

void memory_unpin(struct memory_domain *domain, const struct transport_region *region)
{
    if (given_back(domain, region))
        return;
    struct entry *entry = CONTAINER_OF(region, struct entry, region);
    pool_lock();
    entry->state -= ENTRY_USER;
    cache_drop(entry);
    pool_unlock();
}

void memory_read_counters(struct memory_domain *domain, struct memory_counters *counters)
{
    *counters = (struct memory_counters){0};
    if (!in_pool(domain))
        return;
    pool_lock();
    pool_read_counters(counters);
    counters->registrations = domain->registrations;
    counters->registrations_waited = domain->waited;
    counters->registration_wait_ns = domain->wait_ns;
    pool_unlock();
    counters->registration_hits = atomic_load_explicit(&domain->hits, memory_order_relaxed);
}
