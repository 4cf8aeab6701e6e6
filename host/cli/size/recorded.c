/* A folder of trace files, as a workload. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/cli/complain.h"
#include "host/cli/size/collectives.h"
#include "host/cli/size/workload.h"
#include "host/report/job.h"
#include "host/settings/table.h"
#include "host/trace/folder.h"
#include "host/trace/printable.h"

/* Hosts' clocks may disagree, but a job's ranks start together. */
#define LATEST_START (3600 * SECOND)

struct recorded {
    struct workload workload;
    struct trace_folder folder;
    int file;
    struct trace_reader reader;
};

static void rewind_file(struct workload *workload, size_t member)
{
    struct recorded *recorded = CONTAINER_OF(workload, struct recorded, workload);
    if (recorded->file >= 0)
        close(recorded->file);
    recorded->file = trace_folder_file(&recorded->folder, recorded->folder.files[member].name);
    if (trace_reader_start(&recorded->reader, recorded->file) == WEIR_OK &&
        recorded->reader.header.source == workload->members[member].source)
        return;
    progress_stage(NULL);
    complain("the trace of %s was removed or replaced while it was being read",
             workload->members[member].label.text);
    exit(EXIT_FAILURE);
}

static size_t read_file(struct workload *workload, struct trace_event *events, size_t most)
{
    return trace_read(&CONTAINER_OF(workload, struct recorded, workload)->reader, events, most);
}

static struct member find_source(const struct workload *workload, uint64_t source)
{
    for (size_t i = 0; i < workload->count; i++)
        if (workload->members[i].source == source)
            return workload->members[i];
    return (struct member){.rank = NO_RANK, .label = {"a rank with no trace"}};
}

static void destroy(struct workload *workload)
{
    struct recorded *recorded = CONTAINER_OF(workload, struct recorded, workload);
    if (recorded->file >= 0)
        close(recorded->file);
    trace_folder_close(&recorded->folder);
    free(recorded);
}

static struct member member_of(const struct trace_header *header, uint64_t first_start)
{
    struct member member = {
        .source = header->source,
        .start = header->start_ns - first_start > LATEST_START ? 0 : header->start_ns - first_start,
        .events = UINT64_MAX,
        .rank = header->rank,
    };
    const bool ranked = header->rank != NO_RANK;
    snprintf(member.label.text, LABEL_SIZE, "%s %d on %s", ranked ? "rank" : "process",
             ranked ? header->rank : header->pid, header->host);
    return member;
}

/* Fixes the number of a file's events, and warns if it is not whole. */
static void count_events(struct recorded *recorded, size_t index)
{
    static const char *const faults[] = {
        [TRACE_CUT] = "is cut short, by a crash, a full disk or a job that still runs",
        [TRACE_DAMAGED] = "is damaged",
        [TRACE_UNREADABLE] = "cannot be read to its end",
    };
    struct member *member = &recorded->workload.members[index];
    struct walk walk;
    for (walk_start(&walk, &recorded->workload, index); walk_next(&walk);)
        continue;
    member->events = walk.done;
    collectives_add(&recorded->workload.collectives, &recorded->reader.collectives);
    if (recorded->reader.ending == TRACE_WHOLE)
        return;
    char *text = text_printf("the trace of %s (%s) %s; its first %" PRIu64 " events are used",
                             member->label.text, recorded->folder.files[index].name,
                             faults[recorded->reader.ending], walk.done);
    workload_warn(&recorded->workload, text);
    free(text);
}

static void add_members(struct recorded *recorded)
{
    const struct trace_folder *folder = &recorded->folder;
    struct workload *workload = &recorded->workload;
    uint64_t first_start = UINT64_MAX;
    for (size_t i = 0; i < folder->count; i++)
        first_start = smaller(first_start, folder->files[i].header.start_ns);
    workload->members = allocated(calloc(larger(folder->count, 1), sizeof *workload->members));
    workload->count = folder->count;
    progress_stage("checking the files");
    for (size_t i = 0; i < folder->count; i++) {
        workload->members[i] = member_of(&folder->files[i].header, first_start);
        count_events(recorded, i);
    }
}

struct workload *recorded_open(const char *path)
{
    struct recorded *recorded = allocated(calloc(1, sizeof *recorded));
    struct workload *workload = &recorded->workload;
    *workload = (struct workload){
        .rewind = rewind_file, .read = read_file, .find_source = find_source, .destroy = destroy};
    recorded->file = -1;
    if (trace_folder_open(&recorded->folder, path, workload_warn, workload) != WEIR_OK) {
        char reason[ERROR_TEXT_SIZE];
        snprintf(reason, sizeof reason, "%s", weir_last_error());
        make_printable(reason, sizeof reason);
        complain("%s", reason);
        workload_close(workload);
        return NULL;
    }
    const struct trace_header *first = &recorded->folder.files->header;
    workload->title = text_printf("%s", *first->program ? first->program : "a program");
    workload->ranks = recorded->folder.ranks;
    workload->linked = first->engine == PLACEMENT_DPU;
    add_members(recorded);
    return workload;
}
