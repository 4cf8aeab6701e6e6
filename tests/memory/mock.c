#include "tests/memory/mock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "host/base/error.h"
#include "host/memory/pool.h"

enum { MAX_KEYS = 1 << 20, MAX_DOMAINS = 4 };

struct mock mock;

static struct record {
    _Atomic bool live;
    unsigned access;
    uint64_t word;
} records[MAX_KEYS];
static _Atomic uint32_t last_key;

static struct memory_domain *domains[MAX_DOMAINS];
static size_t domain_count;

static size_t span_of(const void *address, size_t length)
{
    return page_span((uintptr_t)address, (uintptr_t)address + length);
}

static int mock_register(struct transport *transport, void *address, size_t length, unsigned access,
                         struct transport_region **region)
{
    mock.begun++;
    while (mock.stalling)
        usleep(100);
    size_t size = span_of(address, length);
    char *first_page = (char *)address - (uintptr_t)address % (size_t)getpagesize();
    if (madvise(first_page, size, access & WRITABLE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
        return FAIL(WEIR_EACCESS, "the mock cannot reach the memory");
    if (transport->pins && mock.limit && mock.pinned + size > mock.limit)
        return FAIL(WEIR_ELIMIT, "the mock is full");
    size_t pinned = atomic_fetch_add(&mock.pinned, size) + size;
    for (size_t peak = mock.peak; pinned > peak;)
        atomic_compare_exchange_weak(&mock.peak, &peak, pinned);

    uint32_t key = atomic_fetch_add(&last_key, 1) + 1;
    *region = malloc(sizeof **region);
    if (!*region || key >= MAX_KEYS)
        abort();
    **region = (struct transport_region){.address = address, .length = length, .key = key};
    /* Through the kernel, as a card would: the application may be unmapping it. */
    struct iovec to = {&records[key].word, sizeof(uint64_t)}, from = {address, sizeof(uint64_t)};
    process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    records[key].access = access;
    records[key].live = true;
    mock.registrations++;
    return WEIR_OK;
}

static void mock_deregister(struct transport *transport, struct transport_region *region)
{
    if (transport != &mock.transport || !atomic_exchange(&records[region->key].live, false))
        abort();
    mock.pinned -= span_of(region->address, region->length);
    free(region);
}

int set_up(void **state)
{
    static const struct transport_ops ops = {.register_memory = mock_register,
                                             .deregister_memory = mock_deregister};
    (void)state;
    mock = (struct mock){.transport = {.ops = &ops, .name = "mock", .pins = true}};
    return 0;
}

int tear_down(void **state)
{
    (void)state;
    mock.stalling = false;
    while (domain_count > 0)
        memory_close(domains[--domain_count]);
    return mock.pinned != 0;
}

struct memory_domain *open_domain(enum memory_policy policy, uint64_t limit)
{
    struct memory_config config = {.policy = policy, .limit = limit, .helper_core = -1};
    assert_int_equal(memory_open(&mock.transport, &config, &domains[domain_count]), WEIR_OK);
    return domains[domain_count++];
}

void need_watching(void)
{
    if (userfaultfd_works())
        return;
    print_message("LIMIT: userfaultfd is unavailable\n");
    skip();
}

const struct transport_region *borrow(struct memory_domain *domain, const void *bytes,
                                      size_t length, unsigned access)
{
    const struct transport_region *region;
    assert_int_equal(memory_acquire(domain, bytes, length, access, &region), WEIR_OK);
    assert_true(key_lives(region->key));
    assert_int_equal(records[region->key].access & access, access);
    assert_true((const char *)region->address <= (const char *)bytes);
    assert_true((const char *)region->address + region->length >= (const char *)bytes + length);
    return region;
}

uint32_t use(struct memory_domain *domain, const void *bytes, size_t length, unsigned access)
{
    const struct transport_region *region = borrow(domain, bytes, length, access);
    uint32_t key = region->key;
    memory_release(domain, region);
    return key;
}

bool key_lives(uint32_t key)
{
    return records[key].live;
}

uint64_t word_when_pinned(uint32_t key)
{
    return records[key].word;
}

struct memory_counters counters_of(struct memory_domain *domain)
{
    struct memory_counters counters;
    memory_read_counters(domain, &counters);
    return counters;
}

void assert_error_mentions(const char *text)
{
    if (!strstr(weir_last_error(), text))
        fail_msg("\"%s\" does not mention \"%s\"", weir_last_error(), text);
}
