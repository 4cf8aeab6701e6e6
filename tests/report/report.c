/* Messages, the tally, the shared file and the collector, within one process. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weir.h>

#include "host/base/base.h"
#include "host/cli/collector.h"
#include "host/report/courier.h"
#include "host/report/stats_file.h"
#include "tests/support/seed.h"

static const char TOKEN[] = "0123456789abcdef0123456789abcdef";

enum { RANKS = 9, TEXT_SIZE = 1 << 18 };

static struct event event_of(int32_t rank, bool closed, uint64_t amount)
{
    struct event event = {.closed = closed,
                          .identity = 1,
                          .origin = {rank, 100 + rank, "node-1.test"},
                          .size = RANKS};
    for (size_t i = 0; closed && i < counter_row_count; i++)
        counter_set(&event.counters, &counter_rows[i], amount + i);
    return event;
}

static struct event progress_of(int32_t rank, uint64_t sequence, uint64_t amount)
{
    struct event event = event_of(rank, true, amount);
    event.closed = false;
    event.sequence = sequence;
    return event;
}

static void a_message_survives_the_trip(void **state)
{
    (void)state;
    struct event sent = event_of(3, true, UINT64_MAX - counter_row_count);
    struct event read;
    char text[MESSAGE_SIZE];
    size_t length = message_write(text, TOKEN, &sent);
    snprintf(text + length, sizeof text - length, " from_a_newer_version=5");
    assert_true(message_read(text, TOKEN, &read));
    assert_true(read.closed && read.identity == 1 && read.size == RANKS);
    assert_memory_equal(&read.origin, &sent.origin, sizeof sent.origin);
    assert_memory_equal(&read.counters, &sent.counters, sizeof sent.counters);
}

static void a_damaged_message_is_refused_or_stays_in_range(void **state)
{
    (void)state;
    uint64_t random = test_seed();
    struct event sent = event_of(3, true, 7);
    for (int round = 0; round < 20000; round++) {
        char text[MESSAGE_SIZE];
        size_t head = message_acknowledgement(text, TOKEN, true);
        size_t place = random_below(&random, smaller(message_write(text, TOKEN, &sent), 100));
        text[place] = (char)(text[place] ^ (1 + random_below(&random, 255)));
        struct event read;
        if (!message_read(text, TOKEN, &read))
            continue;
        assert_true(place >= head);
        assert_in_range(read.origin.rank + 1, 0, MOST_RANKS);
        assert_int_equal(strspn(read.origin.host, HOST_LETTERS), strlen(read.origin.host));
    }
}

static void sums_add_peaks_do_not_and_open_ranks_are_missing(void **state)
{
    (void)state;
    struct tally tally = {0};
    const struct event events[] = {event_of(0, false, 0), event_of(1, false, 0),
                                   event_of(1, false, 0), event_of(1, true, 100),
                                   event_of(0, true, 10)};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        assert_true(tally_apply(&tally, &events[i]));
    for (size_t i = 0; i < counter_row_count; i++)
        assert_int_equal(counter_get(&tally.totals, &counter_rows[i]),
                         counter_rows[i].peak ? 100 + i : 110 + 2 * i);
    assert_true(tally.endpoints == 2 && tally.open_count == 1 && tally.ranks == RANKS);
    assert_true(!tally.missing[0] && tally.missing[1] && tally.missing[RANKS - 1]);
    tally_clear(&tally);
}

static void assert_file_holds(int file, const struct tally *tally)
{
    static char expected[TEXT_SIZE];
    static char found[TEXT_SIZE];
    FILE *stream = fmemopen(expected, sizeof expected, "w");
    stats_print(stream, tally);
    fclose(stream);
    ssize_t length = pread(file, found, sizeof found - 1, 0);
    assert_true(length > 0);
    found[length] = '\0';
    assert_string_equal(found, expected);
}

static void the_file_builds_up_like_a_tally_in_memory(void **state)
{
    (void)state;
    uint64_t random = test_seed();
    int file = memfd_create("stats", 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    dprintf(file, "{\"format\": 1, \"ranks\": 3, \"missing_ranks\": [7,,-1 %9000s", "{");
    struct job jobs[] = {{.size = RANKS, .name = {"older"}, .launched = true},
                         {.size = RANKS, .name = {"newer"}, .launched = true}};
    struct tally tally = {0};
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        tally_clear(&tally);
        tally.job = jobs[i].name;
        for (int step = 0; step < 100; step++) {
            struct event event = event_of((int32_t)random_below(&random, RANKS) - 1,
                                          step > 0 && random_below(&random, 2), step);
            if (step > 0 && random_below(&random, 2))
                event = progress_of(event.origin.rank, 1, step);
            event.identity = UINT64_MAX - random_below(&random, 2);
            assert_true(tally_apply(&tally, &event));
            assert_int_equal(stats_file_update(path, &jobs[i], &event), WEIR_OK);
            assert_file_holds(file, &tally);
        }
    }
    struct event straggler = event_of(0, true, 5);
    assert_int_equal(stats_file_update(path, &jobs[0], &straggler), WEIR_OK);
    straggler = progress_of(0, 1, 5);
    assert_int_equal(stats_file_update(path, &jobs[0], &straggler), WEIR_OK);
    assert_file_holds(file, &tally);
    tally_clear(&tally);
    close(file);
}

static const struct tally *deliver(struct collector *collector, struct courier *courier,
                                   struct event event)
{
    assert_true(courier_deliver(courier, &event));
    while (collector_serve(collector, -1, 0))
        continue;
    return collector_tally(collector);
}

static struct collector *open_with_courier(struct courier *courier)
{
    struct collector *collector = collector_open(false);
    assert_non_null(collector);
    const char *contact = collector_contact(collector);
    assert_false(courier_start(courier, contact, strlen(contact) - 1));
    assert_true(courier_start(courier, contact, strlen(contact)));
    return collector;
}

static void the_collector_counts_an_endpoint_once_and_only_with_the_token(void **state)
{
    (void)state;
    struct courier courier;
    struct collector *collector = open_with_courier(&courier);
    struct courier stranger = courier;
    memcpy(stranger.token, TOKEN, sizeof TOKEN);
    assert_int_equal(deliver(collector, &stranger, event_of(0, true, 5))->endpoints, 0);
    deliver(collector, &courier, event_of(0, true, 5));
    deliver(collector, &courier, event_of(0, true, 5));
    const struct tally *tally = deliver(collector, &courier, event_of(0, false, 0));
    assert_true(tally->endpoints == 1 && tally->open_count == 0 && !tally->missing[0]);
    assert_int_equal(counter_get(&tally->totals, &counter_rows[0]), 5);
    collector_close(collector);
    assert_false(courier_deliver(&courier, &(struct event){0}));
}

static void progress_counts_once_and_late_progress_not_at_all(void **state)
{
    (void)state;
    struct courier courier;
    struct collector *collector = open_with_courier(&courier);
    deliver(collector, &courier, event_of(1, true, 1000));
    deliver(collector, &courier, progress_of(0, 1, 10));
    deliver(collector, &courier, progress_of(0, 3, 30));
    const struct tally *tally = deliver(collector, &courier, progress_of(0, 2, 20));
    assert_int_equal(counter_get(&tally->totals, &counter_rows[0]), 1030);
    assert_int_equal(counter_get(&tally->by_rank[0]->counters, &counter_rows[0]), 30);
    assert_true(tally->endpoints == 1 && tally->open_count == 1 && tally->missing[0]);
    deliver(collector, &courier, event_of(0, true, 50));
    deliver(collector, &courier, progress_of(0, 4, 40));
    assert_int_equal(counter_get(&tally->totals, &counter_rows[0]), 1050);
    assert_true(tally->endpoints == 2 && tally->open_count == 0 && !tally->missing[0]);
    collector_close(collector);
}

static void silent_connections_do_not_shut_out_reports(void **state)
{
    (void)state;
    struct courier courier;
    struct collector *collector = open_with_courier(&courier);
    struct sockaddr_un address;
    socklen_t size = collector_local_address(&address, courier.name, ROUTE_ABSTRACT);
    int silent[200];
    for (size_t i = 0; i < COUNT_OF(silent); i++) {
        silent[i] = socket(AF_UNIX, SOCK_SEQPACKET, 0);
        assert_int_equal(connect(silent[i], (struct sockaddr *)&address, size), 0);
        collector_serve(collector, -1, 0);
    }
    char text[MESSAGE_SIZE];
    struct event slow = event_of(1, true, 1);
    assert_true(
        send(silent[COUNT_OF(silent) - 1], text, message_write(text, courier.token, &slow), 0) > 0);
    assert_int_equal(deliver(collector, &courier, event_of(0, true, 1))->endpoints, 2);
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        close(silent[i]);
    collector_close(collector);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_survives_the_trip),
        cmocka_unit_test(a_damaged_message_is_refused_or_stays_in_range),
        cmocka_unit_test(sums_add_peaks_do_not_and_open_ranks_are_missing),
        cmocka_unit_test(the_file_builds_up_like_a_tally_in_memory),
        cmocka_unit_test(the_collector_counts_an_endpoint_once_and_only_with_the_token),
        cmocka_unit_test(progress_counts_once_and_late_progress_not_at_all),
        cmocka_unit_test(silent_connections_do_not_shut_out_reports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
