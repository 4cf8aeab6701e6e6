/* weir queues */
#include <inttypes.h>
#include <stdlib.h>

#include "host/cli/command.h"
#include "host/cli/figures.h"
#include "host/cli/json.h"
#include "host/cli/sheet.h"
#include "host/cli/top/near_miss.h"

enum { OPTION_JSON, OPTION_ALL };
enum { JSON_FORMAT = 1, USUAL_ROWS = 10 };

static const struct {
    const char *field, *count_field, *rank_field, *row, *plural;
} LISTS[CENSUS_LISTS] = {
    [CENSUS_POSTED] = {"posted", "posted_count", "source", "receive", "receives"},
    [CENSUS_UNEXPECTED] = {"unexpected", "unexpected_count", "source", "unexpected",
                           "unexpected messages"},
    [CENSUS_SENDS] = {"sends", "sends_count", "destination", "send", "sends"},
    [CENSUS_COLLECTIVES] = {"collectives", "collectives_count", NULL, NULL, "collectives"},
};

static void rank_cell(struct sheet *sheet, int32_t rank)
{
    sheet_cell(sheet, rank == CENSUS_ANY ? "any" : rank < 0 ? "?" : "%d", rank);
}

static void add_row(struct sheet *sheet, enum census_list list, const struct census_entry *entry)
{
    if (list == CENSUS_COLLECTIVES) {
        sheet_cell(sheet, "%s", collective_name(entry->kind));
        sheet_cell(sheet, "%u ranks", entry->ranks);
        sheet_cell(sheet, "-");
        sheet_cell(sheet, "-");
    } else {
        const int32_t tag = entry_tag(entry);
        sheet_cell(sheet, "%s", LISTS[list].row);
        rank_cell(sheet, entry->rank);
        rank_cell(sheet, entry->world_rank);
        sheet_cell(sheet, tag == CENSUS_ANY ? "any" : tag < 0 ? "internal" : "%d", tag);
    }
    sheet_cell(sheet, "%u", entry_communicator(entry));
    sheet_cell(sheet, "%s", figure_bytes(entry->length).text);
}

static void print_process(const struct answer *answer, size_t most_rows)
{
    const struct live_identity *identity = answer->identity;
    const struct census *census = answer->census;
    if (identity->rank != NO_RANK)
        printf("Rank %d, ", identity->rank);
    printf("%s, process %d", identity->program, identity->pid);
    uint64_t pending = 0;
    for (enum census_list list = 0; census && list < CENSUS_LISTS; list++)
        pending += census->counts[list];
    if (!pending) {
        puts(census ? ": nothing is pending"
                    : ": no answer; it is stopped, has ended, or runs another release of Weir");
        return;
    }
    puts(":");
    struct sheet sheet = {.file = stdout};
    sheet_headings(&sheet, "Pending|Peer|World rank|Tag|Communicator|Size");
    for (enum census_list list = 0; list < CENSUS_LISTS; list++)
        for (size_t i = 0; i < smaller(census_listed(census, list), most_rows); i++)
            add_row(&sheet, list, &census->entries[list][i]);
    sheet_table(&sheet, "lrrrrr");
    for (enum census_list list = 0; list < CENSUS_LISTS; list++)
        if (census->counts[list] > most_rows)
            printf("  and %s more %s%s\n", figure_count(census->counts[list] - most_rows).text,
                   LISTS[list].plural, most_rows < CENSUS_MOST ? "; see --all" : "");
}

static void print_text(const struct answers *answers, size_t most_rows)
{
    if (!answers->count)
        puts("No job of yours is using Weir on this host.");
    for (size_t i = 0; i < answers->count; i++)
        print_process(&answers->each[i], most_rows);
    for (size_t i = 0; i < answers->count; i++) {
        const struct remarks remarks = near_misses(answers, &answers->each[i]);
        for (size_t k = 0; k < remarks.count; k++) {
            printf("Near miss: %s.\n", remarks.texts[k]);
            free(remarks.texts[k]);
        }
    }
}

static void put_signed(struct json *json, const char *name, int32_t value)
{
    char *text = text_printf("%" PRId32, value);
    json_literal(json, name, text);
    free(text);
}

static void put_rank(struct json *json, const char *name, int32_t rank)
{
    if (rank == CENSUS_ANY)
        put_signed(json, name, rank);
    else
        json_rank(json, name, rank);
}

static void put_entry(struct json *json, enum census_list list, const struct census_entry *entry)
{
    json_open(json, NULL, '{');
    if (list == CENSUS_COLLECTIVES) {
        json_text(json, "kind", collective_name(entry->kind));
        json_integer(json, "ranks", entry->ranks);
    } else {
        put_rank(json, LISTS[list].rank_field, entry->rank);
        put_rank(json, "world_rank", entry->world_rank);
        put_signed(json, "tag", entry_tag(entry));
    }
    json_integer(json, "communicator", entry_communicator(entry));
    json_integer(json, "bytes", entry->length);
    json_close(json, '}');
}

static void put_process(struct json *json, const struct answers *answers,
                        const struct answer *answer)
{
    const struct census *census = answer->census;
    json_open(json, NULL, '{');
    json_integer(json, "pid", (uint32_t)answer->identity->pid);
    json_text(json, "program", answer->identity->program);
    json_text(json, "job", answer->identity->job);
    json_rank(json, "rank", answer->identity->rank);
    json_literal(json, "answered", census ? "true" : "false");
    for (enum census_list list = 0; list < CENSUS_LISTS; list++) {
        json_integer(json, LISTS[list].count_field, census ? census->counts[list] : 0);
        json_open(json, LISTS[list].field, '[');
        for (size_t i = 0; census && i < census_listed(census, list); i++)
            put_entry(json, list, &census->entries[list][i]);
        json_close(json, ']');
    }
    const struct remarks remarks = near_misses(answers, answer);
    json_open(json, "near_misses", '[');
    for (size_t i = 0; i < remarks.count; i++) {
        json_text(json, NULL, remarks.texts[i]);
        free(remarks.texts[i]);
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void print_json(const struct answers *answers)
{
    struct json json = {.file = stdout};
    json_open(&json, NULL, '{');
    json_integer(&json, "format", JSON_FORMAT);
    json_open(&json, "processes", '[');
    for (size_t i = 0; i < answers->count; i++)
        put_process(&json, answers, &answers->each[i]);
    json_close(&json, ']');
    json_close(&json, '}');
}

static int queues(struct invocation *invocation)
{
    struct snapshot snapshot;
    struct answers answers;
    if (!snapshot_take(&snapshot))
        return EXIT_FAILURE;
    const bool asked = inquiry_make(&snapshot, &answers);
    if (asked && invocation->values[OPTION_JSON])
        print_json(&answers);
    else if (asked)
        print_text(&answers, invocation->values[OPTION_ALL] ? CENSUS_MOST : USUAL_ROWS);
    if (asked)
        answers_free(&answers);
    free(snapshot.sightings);
    return asked ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command queues_command = {
    .name = "queues",
    .summary = "show what your running or stuck jobs are waiting for",
    .description = "Lists the pending receives, sends and collectives and the unexpected messages "
                   "of each of your ranks on this host, and points out near misses. The job needs "
                   "no option for this, and goes on undisturbed.",
    .options = {[OPTION_JSON] = {"json", NULL, "print all of it, as JSON"},
                [OPTION_ALL] = {"all", NULL, "show up to 10,000 entries of each list, not 10"}},
    .run = queues,
};
