/* What the counters say, in words. A new counter gets a row in FACTS. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"
#include "host/cli/complain.h"
#include "host/cli/explain/bars.h"
#include "host/cli/explain/sections.h"
#include "host/report/tally.h"
#include "host/settings/parse.h"

enum { RANKS_SHOWN = 16 };

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static int by_name(const void *first, const void *second)
{
    return strcmp(first, second);
}

static size_t count_hosts(const struct statistics *statistics)
{
    struct name *hosts = allocated(calloc(statistics->listed_count + 1, sizeof *hosts));
    for (size_t i = 0; i < statistics->listed_count; i++)
        hosts[i] = statistics->by_rank[i].host;
    qsort(hosts, statistics->listed_count, sizeof *hosts, by_name);
    size_t count = 0;
    for (size_t i = 0; i < statistics->listed_count; i++)
        count += *hosts[i].text && (i == 0 || by_name(&hosts[i - 1], &hosts[i]) != 0);
    free(hosts);
    return count;
}

static void explain_partial(struct sheet *sheet, const struct statistics *statistics)
{
    sheet_warning(sheet, "These figures are partial: the job was still running, ended badly, or "
                         "had ranks that did not report.");
    char list[RANKS_SHOWN * 24] = "";
    for (size_t i = 0; i < smaller(statistics->missing_count, RANKS_SHOWN); i++)
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%" PRIu64, i ? ", " : "",
                 statistics->missing_ranks[i]);
    if (statistics->missing_count > RANKS_SHOWN)
        sheet_paragraph(sheet, "%s ranks gave no final counters, starting with %s.",
                        figure_count(statistics->missing_count).text, list);
    else if (statistics->missing_count > 0)
        sheet_paragraph(sheet, "Rank%s %s gave no final counters.",
                        plural(statistics->missing_count), list);
    if (statistics->missing_endpoints > 0)
        sheet_paragraph(sheet, "%s endpoint%s never closed; the totals %s.",
                        figure_count(statistics->missing_endpoints).text,
                        plural(statistics->missing_endpoints),
                        statistics->keeps_last_counters ? "include the last known counters"
                                                        : "leave out what happened there");
}

static void explain_route(struct sheet *sheet, const char *adapter)
{
    static const char *const routes[] = {
        "as components of Open MPI", "as a layer on the MPI interface", "as a libfabric provider"};
    const int route = parse_choice(adapter, "components|layer|provider");
    if (route >= 0)
        sheet_paragraph(sheet, "Weir served MPI %s.", routes[route]);
    else if (*adapter)
        sheet_paragraph(sheet, "The route into MPI: %s.", adapter);
}

static const struct {
    const char *counter, *name;
} TRANSPORTS[] = {{"peers_shm", "shared memory"}, {"peers_rdma", "RDMA"}, {"peers_tcp", "TCP"}};

static void explain_transports(struct sheet *sheet, const struct statistics *statistics)
{
    char list[256] = "";
    for (size_t i = 0; i < COUNT_OF(TRANSPORTS); i++) {
        const uint64_t peers = total_of(statistics, TRANSPORTS[i].counter);
        if (peers > 0)
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s to %s peer%s",
                     *list ? ", and " : "", TRANSPORTS[i].name, figure_count(peers).text,
                     plural(peers));
    }
    if (*list)
        sheet_paragraph(sheet, "Counted over all ranks, it used %s.", list);
}

void explain_job(struct sheet *sheet, const struct statistics *statistics)
{
    const uint64_t opened = statistics->endpoints + statistics->missing_endpoints;
    const size_t hosts = count_hosts(statistics);
    char *where =
        hosts ? text_printf(", on %s host%s", figure_count(hosts).text, plural(hosts)) : NULL;
    if (statistics->ranks > 0)
        sheet_paragraph(sheet, "The job had %s rank%s, and opened %s endpoint%s of Weir%s.",
                        figure_count(statistics->ranks).text, plural(statistics->ranks),
                        figure_count(opened).text, plural(opened), where ? where : "");
    else if (opened > 0)
        sheet_paragraph(sheet, "The job ran without a launcher, and opened %s endpoint%s of Weir.",
                        figure_count(opened).text, plural(opened));
    else
        sheet_paragraph(sheet, "The job opened no endpoint of Weir.");
    free(where);
    explain_route(sheet, statistics->adapter.text);
    explain_transports(sheet, statistics);
    if (statistics->partial)
        explain_partial(sheet, statistics);
}

static void plot_sends(struct sheet *sheet, const struct statistics *statistics)
{
    const struct bar bars[] = {
        {"eager: sent at once, with the payload", total_of(statistics, "sent_eager")},
        {"rendezvous: the payload waited", total_of(statistics, "sent_rendezvous")},
    };
    bars_of_whole(sheet, "How messages were sent", bars, COUNT_OF(bars), figure_count);
}

static void plot_matches(struct sheet *sheet, const struct statistics *statistics)
{
    const uint64_t engine = total_of(statistics, "matched_engine");
    const uint64_t by_sender = smaller(total_of(statistics, "matched_by_sender"), engine);
    const struct bar bars[] = {
        {"in the engine", engine - by_sender},
        {"in the engine, by a waiting sender", by_sender},
        {"by the sender, to a published receive", total_of(statistics, "matched_tuple")},
        {"on the host, outside the engine", total_of(statistics, "matched_host")},
    };
    bars_of_whole(sheet, "Where messages were matched", bars, COUNT_OF(bars), figure_count);
}

#define SIZES(of)                                                                                  \
    of "_to_64b+" of "_to_512b+" of "_to_4kib+" of "_to_32kib+" of "_to_256kib+" of "_to_2mib+" of \
       "_to_16mib+" of "_larger"

/* From the smallest class that occurred to the largest. */
static void plot_sizes(struct sheet *sheet, const struct statistics *statistics, const char *title,
                       const char *counters)
{
    static const char *const labels[COUNTED_SIZES] = {
        "up to 64 B",    "up to 512 B", "up to 4 KiB",  "up to 32 KiB",
        "up to 256 KiB", "up to 2 MiB", "up to 16 MiB", "larger"};
    struct bar bars[COUNTED_SIZES];
    size_t first = COUNTED_SIZES, end = 0;
    char *names = text_printf("%s", counters), *rest = names;
    for (size_t i = 0; i < COUNTED_SIZES; i++) {
        bars[i] = (struct bar){labels[i], total_of(statistics, strsep(&rest, "+"))};
        if (bars[i].value > 0) {
            first = smaller(first, i);
            end = i + 1;
        }
    }
    free(names);
    if (first < end)
        bars_of_whole(sheet, title, bars + first, end - first, figure_count);
}

static void plot_messages(struct sheet *sheet, const struct statistics *statistics)
{
    plot_sizes(sheet, statistics, "Sizes of the application's messages", SIZES("messages"));
    plot_sends(sheet, statistics);
}

static void plot_collectives(struct sheet *sheet, const struct statistics *statistics)
{
    plot_sizes(sheet, statistics, "Sizes of collectives, by a rank's longer buffer",
               SIZES("collectives"));
    const struct bar bars[] = {{"Weir", total_of(statistics, "collectives")},
                               {"the MPI library", total_of(statistics, "library_collectives")}};
    if (bars[1].value > 0)
        bars_of_whole(sheet, "Who served the collectives", bars, COUNT_OF(bars), figure_count);
}

static void plot_background(struct sheet *sheet, const struct statistics *statistics)
{
    const uint64_t all = total_of(statistics, "message_bytes"),
                   away = smaller(total_of(statistics, "background_received_bytes"), all);
    const struct bar bars[] = {{"while the receiver was outside MPI", away},
                               {"within its calls", all - away}};
    if (away > 0)
        bars_of_whole(sheet, "When the bytes of messages arrived", bars, COUNT_OF(bars),
                      figure_bytes);
}

enum topic {
    SERVED,
    MESSAGES,
    COLLECTIVES,
    ONE_SIDED,
    BACKGROUND,
    MATCHING,
    PINNING,
    HARDWARE,
    TOPICS
};

static const struct {
    const char *heading;
    void (*plot)(struct sheet *sheet, const struct statistics *statistics);
} TOPIC_ROWS[TOPICS] = {
    [SERVED] = {"What Weir served", NULL},
    [MESSAGES] = {"Messages", plot_messages},
    [MATCHING] = {"Matching", plot_matches},
    [COLLECTIVES] = {"Collectives", plot_collectives},
    [ONE_SIDED] = {"One-sided communication", NULL},
    [BACKGROUND] = {"Progress while ranks computed", plot_background},
    [PINNING] = {"Memory pinned for RDMA", NULL},
    [HARDWARE] = {"The DPU and the RTL unit", NULL},
};

/* A sentence, for counters that are not zero. # stands for their sum, and ~ for a plural's s. */
static const struct fact {
    enum topic topic;
    const char *counters;
    figure_format format;
    const char *sentence;
} FACTS[] = {
    {SERVED, SIZES("messages"), figure_count, "Weir carried # message~ of the application's."},
    {SERVED, "collectives", figure_count, "Weir served # collective call~, over all ranks."},
    {SERVED, "window_accesses", figure_count,
     "Weir served # operation~ on MPI windows: puts, gets, accumulates and atomics."},
    {SERVED, "library_messages", figure_count,
     "It left # call~ to send or receive to the MPI library, as on an intercommunicator."},
    {SERVED, "library_collectives", figure_count,
     "It left # collective call~ to the MPI library, as for a user-defined reduction."},
    {SERVED, "library_windows", figure_count, "It left a window to the MPI library # time~."},
    {MESSAGES, MESSAGES_SENT, figure_count, "Weir sent # message~, with those within collectives."},
    {MESSAGES, "message_bytes", figure_bytes, "The application's messages of over 64 B held #."},
    {MESSAGES, "staged_bytes", figure_bytes,
     "Of the rendezvous payloads, # went through the transport's buffers, which takes a second "
     "copy."},
    {MESSAGES, "tcp_bytes", figure_bytes, "TCP carried #."},
    {MATCHING, MESSAGES_MATCHED, figure_count, "Weir matched # message~."},
    {MATCHING, "peak_posted", figure_count, "At most, one endpoint had # receive~ pending."},
    {MATCHING, "peak_unexpected", figure_count, "The longest unexpected queue had # message~."},
    {MATCHING, "peak_unexpected_bytes", figure_bytes,
     "Unexpected payloads took up to # in one endpoint."},
    {MATCHING, "spilled_posted", figure_count,
     "The engine had no room for # receive~, which the host held."},
    {MATCHING, "spilled_unexpected", figure_count,
     "The engine passed # unexpected message~ on to the host."},
    {COLLECTIVES, SIZES("collectives"), figure_count, "The ranks gave Weir # collective call~."},
    {COLLECTIVES, "dpu_collectives", figure_count, "The daemon weir-dpu ran # collective call~."},
    {ONE_SIDED, "region_accesses", figure_count,
     "Weir made # transfer~ to or from the memory of peers."},
    {ONE_SIDED, "fences", figure_count, "The ranks completed # fence~."},
    {ONE_SIDED, "fence_messages", figure_count, "Fences took # message~ of their own."},
    {ONE_SIDED, "firehose_hits", figure_count,
     "The target's memory was pinned already for # transfer~."},
    {ONE_SIDED, "firehose_moves", figure_count, "A peer had to pin other memory # time~."},
    {BACKGROUND, "background_received_bytes", figure_bytes,
     "Receives got # with no call by their rank."},
    {BACKGROUND, "background_sent_bytes", figure_bytes, "The service thread finished sends of #."},
    {BACKGROUND, "background_collectives", figure_count,
     "The service thread finished # collective~."},
    {BACKGROUND, "background_collective_bytes", figure_bytes,
     "In collectives, waiting ranks copied or reduced # for ranks that were outside MPI."},
    {BACKGROUND, "matched_by_sender", figure_count,
     "Waiting senders matched # message~ in their receivers' place."},
    {BACKGROUND, "service_runs", figure_count,
     "The service thread stepped in # time~ for a rank that was outside MPI."},
    {PINNING, "registrations", figure_count, "Memory was pinned # time~."},
    {PINNING, "registration_hits", figure_count, "The buffer was pinned already for # transfer~."},
    {PINNING, "registrations_waited", figure_count,
     "The application had to wait for # registration~."},
    {PINNING, "registration_wait_ns", figure_duration, "Waiting took #, over all ranks."},
    {PINNING, "registered_peak_bytes", figure_bytes, "A process had up to # pinned."},
    {PINNING, "registered_mean_bytes", figure_bytes, "Averaged over time, it was up to #."},
    {HARDWARE, "relayed", figure_count, "The daemon weir-dpu moved # payload~."},
    {HARDWARE, "direct_moves", figure_count, "It moved # payload~ in one step."},
    {HARDWARE, "dpu_collectives", figure_count, "The daemon ran # collective call~."},
    {HARDWARE, "dpu_fallbacks", figure_count,
     "The daemon could not take # endpoint~, which matched in process."},
    {HARDWARE, "rtl_cycles", figure_count, "The simulated RTL unit ran for # clock cycle~."},
};

static void print_fact(FILE *file, const struct fact *fact, uint64_t value)
{
    for (const char *letter = fact->sentence; *letter; letter++) {
        if (*letter == '#')
            fputs(fact->format(value).text, file);
        else if (*letter == '~')
            fputs(plural(value), file);
        else
            fputc(*letter, file);
    }
}

/* What counters of zero say, in a file that has them. May be NULL. */
static const char *remark_on(const struct statistics *statistics, enum topic topic)
{
    if (!readings_have(&statistics->totals, "library_collectives") || !*statistics->adapter.text ||
        !total_of(statistics, MESSAGES_SENT "+collectives"))
        return NULL;
    if (topic == BACKGROUND && !total_of(statistics, BYTES_IN_BACKGROUND "+background_collectives"))
        return "No data moved in the background: messages were short, or ranks were in MPI when "
               "they came.";
    if (topic != SERVED)
        return NULL;
    if (strcmp(statistics->adapter.text, "provider") == 0)
        return "Through libfabric, collectives and windows are the MPI library's, and waits are "
               "not "
               "timed.";
    if (!total_of(statistics, "collectives+library_collectives"))
        return "It served no collective call: the job made none, or the MPI library ran them.";
    return total_of(statistics, "library_messages+library_collectives+library_windows")
               ? NULL
               : "It declined nothing.";
}

static void explain_topic(struct sheet *sheet, const struct statistics *statistics,
                          enum topic topic)
{
    char *text = NULL;
    size_t length = 0;
    FILE *words = allocated(open_memstream(&text, &length));
    for (const struct fact *fact = FACTS; fact < FACTS + COUNT_OF(FACTS); fact++) {
        const uint64_t value = total_of(statistics, fact->counters);
        if (fact->topic == topic && value > 0) {
            fputs(ftell(words) ? " " : "", words);
            print_fact(words, fact, value);
        }
    }
    const char *remark = remark_on(statistics, topic);
    if (remark)
        fprintf(words, "%s%s", ftell(words) ? " " : "", remark);
    fclose(words);
    if (length > 0) {
        sheet_heading(sheet, TOPIC_ROWS[topic].heading);
        sheet_paragraph(sheet, "%s", text);
        if (TOPIC_ROWS[topic].plot)
            TOPIC_ROWS[topic].plot(sheet, statistics);
    }
    free(text);
}

void explain_topics(struct sheet *sheet, const struct statistics *statistics)
{
    for (enum topic topic = 0; topic < TOPICS; topic++)
        explain_topic(sheet, statistics, topic);
}

static bool has_fact(const struct reading *reading)
{
    const struct readings alone = {&(struct reading){reading->name, 1}, 1};
    for (size_t i = 0; i < COUNT_OF(FACTS); i++)
        if (readings_sum(&alone, FACTS[i].counters) > 0)
            return true;
    return readings_sum(&alone, "peers_shm+peers_rdma+peers_tcp+" WAITING_TIMES "+sampled_ns") > 0;
}

/* The page lists all that are not zero. Plain text lists those that no sentence has told of. */
void explain_counters(struct sheet *sheet, const struct statistics *statistics)
{
    for (size_t i = 0; i < statistics->totals.count; i++) {
        const struct reading *reading = &statistics->totals.items[i];
        if (reading->value == 0 || (!sheet->html && has_fact(reading)))
            continue;
        if (sheet->cell_count == 0) {
            sheet_heading(sheet, sheet->html ? "Counters" : "Other counters");
            sheet_headings(sheet, "Counter|Value|Meaning");
        }
        const struct counter_row *row =
            counter_find(reading->name.text, strlen(reading->name.text));
        sheet_cell(sheet, "%s", reading->name.text);
        sheet_cell(sheet, "%s", figure_count(reading->value).text);
        sheet_cell(sheet, "%s", row ? row->help : "unknown to this release");
    }
    if (sheet->cell_count > 0)
        sheet_table(sheet, "lrp");
}
