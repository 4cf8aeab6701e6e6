#include "host/memory/pool.h"

#include <pthread.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/memory/limit.h"
#include "host/memory/watch.h"

enum { PIECES = 4 };

#define EMPTY_POOL                                                                                 \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER, .settled = PTHREAD_COND_INITIALIZER,                    \
        .refused_at = SIZE_MAX, .least_ns = NEVER, .least_page_ns = NEVER                          \
    }

static struct pool {
    pthread_mutex_t lock;
    pthread_cond_t settled;
    struct memory_domain *domains;
    unsigned in_transport; /* threads that have let go of the lock to pin or unpin */

    size_t committed;  /* shares, and what is pinned or about to be outside them */
    size_t refused_at; /* the system refused this much, though the budget allowed it */

    size_t pinned, peak;
    uint64_t first_pinned_at, changed_at;
    double byte_nanoseconds;

    /* Written under the lock. Storing `applied` publishes the stale marks to pool_up_to_date(). */
    _Atomic uint64_t applied;
    _Atomic uint64_t least_ns, least_page_ns; /* the quickest registrations so far; advice only */
} pool = EMPTY_POOL;

static unsigned generation;

void pool_lock(void)
{
    pthread_mutex_lock(&pool.lock);
}

void pool_unlock(void)
{
    pthread_mutex_unlock(&pool.lock);
}

void pool_wait(void)
{
    pthread_cond_wait(&pool.settled, &pool.lock);
}

void pool_reset(void)
{
    pool = (struct pool)EMPTY_POOL;
    generation++;
}

bool pool_inherited(const struct memory_domain *domain)
{
    return domain->generation != generation;
}

void pool_add(struct memory_domain *domain)
{
    if (!pool.domains) {
        pool.peak = 0;
        pool.first_pinned_at = 0;
        pool.byte_nanoseconds = 0;
        pool.refused_at = SIZE_MAX;
        pool.least_ns = NEVER;
        pool.least_page_ns = NEVER;
    }
    domain->generation = generation;
    domain->next = pool.domains;
    pool.domains = domain;
}

void pool_remove(struct memory_domain *domain)
{
    struct memory_domain **link = &pool.domains;
    while (*link != domain)
        link = &(*link)->next;
    *link = domain->next;
}

struct memory_domain *pool_domains(void)
{
    return pool.domains;
}

static uintptr_t page_start(uintptr_t address)
{
    return address & ~((uintptr_t)getpagesize() - 1);
}

size_t page_span(uintptr_t start, uintptr_t end)
{
    return round_up(end, (size_t)getpagesize()) - page_start(start);
}

static size_t pages_of(const struct entry *entry)
{
    return page_span(entry->start, entry->end) / (size_t)getpagesize();
}

/* Built on minima, since a first touch or a lost time slice inflates any one measurement. */
uint64_t pool_cost(const struct entry *entry)
{
    uint64_t least = pool.least_ns, page = pool.least_page_ns;
    if (least == NEVER || page == NEVER)
        return 0;
    return larger(least, page * pages_of(entry));
}

static void note_cost(const struct entry *entry, uint64_t nanoseconds)
{
    pool.least_ns = smaller(pool.least_ns, nanoseconds);
    pool.least_page_ns = smaller(pool.least_page_ns, nanoseconds / pages_of(entry));
}

bool pool_up_to_date(void)
{
    return pool.applied == watch_logged();
}

static void mark_stale(uintptr_t start, uintptr_t end)
{
    for (struct memory_domain *domain = pool.domains; domain; domain = domain->next)
        for (size_t i = index_search(domain, start);
             i < domain->count && domain->index[i]->start < end; i++)
            domain->index[i]->state |= ENTRY_STALE;
}

void pool_catch_up(void)
{
    uint64_t position = pool.applied;
    while (position != watch_logged()) {
        struct change change = watch_next(&position);
        mark_stale(change.start, change.end);
    }
    pool.applied = position;
}

static uint64_t configured_limit(void)
{
    size_t limit = SIZE_MAX;
    for (struct memory_domain *domain = pool.domains; domain; domain = domain->next)
        if (domain->config.limit)
            limit = smaller(limit, domain->config.limit);
    return limit;
}

size_t pool_budget(void)
{
    size_t budget = smaller(configured_limit(), limit_of_system());
    return budget == SIZE_MAX ? budget : page_start(budget);
}

size_t pool_piece(void)
{
    size_t room = smaller(pool_budget(), pool.refused_at), page = (size_t)getpagesize();
    /* A piece may straddle one page more than its length suggests. */
    return larger(page_start(room / PIECES), 2 * page) - page;
}

static void count_pinned(size_t pinned)
{
    uint64_t now = now_ns();
    if (pool.first_pinned_at)
        pool.byte_nanoseconds += (double)pool.pinned * (double)(now - pool.changed_at);
    else if (pinned)
        pool.first_pinned_at = now;
    pool.changed_at = now;
    pool.pinned = pinned;
    pool.peak = larger(pool.peak, pinned);
}

void pool_read_counters(struct memory_counters *counters)
{
    count_pinned(pool.pinned);
    uint64_t elapsed = larger(pool.changed_at - pool.first_pinned_at, 1);
    counters->registered_bytes = pool.pinned;
    counters->registered_peak_bytes = pool.peak;
    counters->registered_mean_bytes = (uint64_t)(pool.byte_nanoseconds / (double)elapsed);
}

static void enter_transport(void)
{
    pool.in_transport++;
    pool_unlock();
}

static void leave_transport(void)
{
    pool_lock();
    pool.in_transport--;
    pthread_cond_broadcast(&pool.settled);
}

static size_t *account_of(struct entry *entry)
{
    return entry->share ? &entry->share->used : &pool.committed;
}

void pool_unpin(struct entry *entry)
{
    uint64_t stale = entry->state & ENTRY_STALE, idle = stale | ENTRY_PINNED;
    if (!atomic_compare_exchange_strong(&entry->state, &idle, stale | ENTRY_BUSY))
        return;
    struct transport *transport = entry->domain->transport;
    enter_transport();
    transport->ops->deregister_memory(transport, entry->registration);
    leave_transport();
    size_t size = page_span(entry->start, entry->end);
    ASSERT(*account_of(entry) >= size && pool.pinned >= size);
    *account_of(entry) -= size;
    count_pinned(pool.pinned - size);
    entry->state &= ~(uint64_t)ENTRY_BUSY;
}

/* A stale entry if there is one, else the least recently used, sparing those that are expected. */
static struct entry *choose_victim(void)
{
    struct entry *victim = NULL;
    uint64_t oldest = NEVER, now = now_ns();
    for (struct memory_domain *domain = pool.domains; domain; domain = domain->next) {
        for (size_t i = 0; i < domain->count; i++) {
            struct entry *entry = domain->index[i];
            uint64_t state = entry->state;
            if (state == (ENTRY_PINNED | ENTRY_STALE))
                return entry;
            uint64_t age = entry->wanted_until > now ? now : entry->used_at;
            if (state == ENTRY_PINNED && age < oldest) {
                victim = entry;
                oldest = age;
            }
        }
    }
    return victim;
}

void pool_trim(void)
{
    pool_lock();
    size_t budget = pool.committed ? pool_budget() : 0;
    for (struct entry *victim; pool.committed > budget && (victim = choose_victim());)
        pool_unpin(victim);
    pool_unlock();
}

/* False if there is nothing left to try. */
static bool free_something(void)
{
    struct entry *victim = choose_victim();
    if (victim)
        pool_unpin(victim);
    else if (pool.in_transport)
        pool_wait();
    else
        return false;
    return true;
}

int pool_reserve(size_t size)
{
    size_t budget = pool_budget();
    while (size > budget || pool.committed > budget - size)
        if (size > budget || !free_something())
            return limit_explain(size, pool.committed, configured_limit());
    pool.committed += size;
    return WEIR_OK;
}

void pool_unreserve(size_t size)
{
    ASSERT(pool.committed >= size);
    pool.committed -= size;
}

static int charge(struct entry *entry, size_t size)
{
    struct memory_share *share = entry->share;
    if (!share)
        return pool_reserve(size);
    if (size > share->size - share->used)
        return FAIL(WEIR_ELIMIT,
                    "cannot pin %zu bytes: %zu of the %zu set aside for them are in use; raise "
                    "--registration-limit and `ulimit -l`",
                    size, share->used, share->size);
    share->used += size;
    return WEIR_OK;
}

static int register_entry(struct entry *entry, size_t size)
{
    struct transport *transport = entry->domain->transport;
    uintptr_t start = entry->exact ? entry->start : page_start(entry->start);
    size_t length = entry->exact ? entry->end - entry->start : size;
    enter_transport();
    uint64_t began = now_ns();
    /* What is pinned exactly is a window's, which a program may read at any time. */
    const unsigned access = entry->access | (entry->exact ? 0 : TRANSPORT_ANY_ORDER);
    int status = transport->ops->register_memory(transport, (void *)start, length, access,
                                                 &entry->registration);
    uint64_t took = now_ns() - began;
    leave_transport();
    if (status == WEIR_OK)
        note_cost(entry, took);
    return status;
}

/* The system may refuse what the budget allows: other libraries pin too, and keys run out. */
static int register_evicting(struct entry *entry, size_t size)
{
    int status;
    while ((status = register_entry(entry, size)) == WEIR_ELIMIT) {
        struct entry *victim = choose_victim();
        if (!victim) {
            pool.refused_at = smaller(pool.refused_at, pool.pinned + size);
            return limit_explain_refusal(size, pool.pinned);
        }
        pool_unpin(victim);
    }
    return status;
}

int pool_pin(struct entry *entry, unsigned users)
{
    size_t size = page_span(entry->start, entry->end);
    ASSERT(!(entry->state & (ENTRY_PINNED | ENTRY_BUSY)));
    entry->state |= ENTRY_BUSY;
    int status = charge(entry, size);
    if (status == WEIR_OK && (status = register_evicting(entry, size)) != WEIR_OK)
        *account_of(entry) -= size;
    if (status == WEIR_OK) {
        entry->region = *entry->registration;
        entry->domain->registrations++;
        count_pinned(pool.pinned + size);
        if (pool.pinned >= pool.refused_at)
            pool.refused_at = SIZE_MAX;
        entry->state += ENTRY_PINNED + (uint64_t)users * ENTRY_USER;
    }
    entry->state &= ~(uint64_t)ENTRY_BUSY;
    pthread_cond_broadcast(&pool.settled);
    return status;
}
