#include "host/trace/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/report/job.h"

enum { MOST_FILES_OF_A_RANK = 1 << 16, PATH_SIZE = SETTING_TEXT_SIZE + 160 };

/* An identity also admits senders to a daemon, so a file gets only a digest of it. Never zero. */
static uint64_t public_name(uint64_t identity)
{
    return (identity * UINT64_C(0xd6e8feb86659fd93) >> 20) + 1;
}

static void put_wide(struct output *output, uint64_t value)
{
    output_put(output, (uint32_t)value);
    output_put(output, (uint32_t)(value >> 32));
}

static void put_control(struct output *output, enum trace_control control, uint32_t words)
{
    output_put(output, TRACE_CONTROL | control << TRACE_SLOT_SHIFT | words << TRACE_SIZE_SHIFT);
}

static void warn_once(struct trace *trace)
{
    if (!trace->output.error || trace->warned)
        return;
    trace->warned = true;
    log_line(WEIR_LOG_WARNING,
             "the trace %s stops here, and the job goes on: %s; give --trace a folder with more "
             "room",
             trace->path, strerror(trace->output.error));
}

int64_t trace_stamp(struct trace *trace)
{
    const int64_t now = quick_clock_read(&trace->clock);
    const uint64_t events = trace->dense > TRACE_DENSE_RUN ? TRACE_STRIDE : 1;
    const uint64_t gap = (uint64_t)(now - trace->stamped);
    trace->stamped = now;
    trace->dense = gap < events * TRACE_DENSE_NS ? trace->dense + (events == 1) : 0;
    trace->coast = trace->dense > TRACE_DENSE_RUN ? TRACE_STRIDE - 1 : 0;
    trace->pace = (uint32_t)(gap / TRACE_STRIDE);
    return now > trace->time ? now : trace->time;
}

void trace_record_slowly(struct trace *trace, uint32_t word, uint64_t source, uint64_t tag,
                         uint64_t ignore, int64_t now)
{
    struct output *output = &trace->output;
    if (output->error)
        return;
    const uint32_t slot = word >> TRACE_SLOT_SHIFT & (TRACE_SLOTS - 1);
    if (!trace_slot_holds(&trace->slots[slot], source, tag, ignore)) {
        trace->slots[slot] = (struct trace_slot){source, tag, ignore, 0};
        output_put(output, TRACE_KEY | slot << TRACE_SLOT_SHIFT |
                               (uint32_t)(ignore != 0) << TRACE_SIZE_SHIFT);
        put_wide(output, source == MATCH_ANY_SOURCE ? source : public_name(source));
        put_wide(output, tag);
        if (ignore)
            put_wide(output, ignore);
    }
    ASSERT(now >= trace->time);
    const uint64_t step = (uint64_t)(now - trace->time);
    trace->time = now;
    for (uint64_t left = step / TRACE_LONGEST_STEP, part; left; left -= part) {
        part = smaller(left, UINT32_MAX >> TRACE_SLOT_SHIFT);
        output_put(output, TRACE_WAIT | (uint32_t)part << TRACE_SLOT_SHIFT);
    }
    output_put(output, word | (uint32_t)(step % TRACE_LONGEST_STEP) << TRACE_STEP_SHIFT);
    warn_once(trace);
}

void trace_record_probe(struct trace *trace, const struct match_entry *key, bool claimed)
{
    struct trace_slot *slot = &trace->slots[trace_slot_of(key->source, key->tag, key->ignore)];
    if (claimed) {
        trace_record(trace, TRACE_CLAIM, key->source, key->tag, key->ignore, 0);
    } else if (slot->probed != trace->changes + 1 ||
               !trace_slot_holds(slot, key->source, key->tag, key->ignore)) {
        trace_record(trace, TRACE_PROBE, key->source, key->tag, key->ignore, 0);
        slot->probed = trace->changes + 1;
    }
}

void trace_record_cancel(struct trace *trace, const struct match_entry *key, uint32_t serial)
{
    put_control(&trace->output, TRACE_DISTANCE, 1);
    output_put(&trace->output, trace->posts - serial);
    trace_record(trace, TRACE_CANCEL, key->source, key->tag, key->ignore, 0);
}

void trace_record_collective(struct trace *trace, enum trace_collective kind, uint32_t ranks,
                             uint64_t bytes, uint32_t in_flight)
{
    put_control(&trace->output, TRACE_COLLECTIVE, 3);
    output_put(&trace->output, kind | trace_size_class(bytes) << TRACE_SIZE_SHIFT);
    output_put(&trace->output, ranks);
    output_put(&trace->output, in_flight);
    warn_once(trace);
}

static struct trace_header make_header(const struct settings *settings, uint64_t identity)
{
    struct job job;
    job_identify(&job);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct trace_header header = {
        .format = TRACE_FORMAT,
        .header_bytes = sizeof header,
        .rank = job.self.rank,
        .ranks = job.size,
        .pid = job.self.pid,
        .engine = settings->engine,
        .posted = (uint32_t)settings->posted,
        .unexpected = (uint32_t)settings->unexpected,
        .source = public_name(identity),
        .start_ns = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec,
    };
    memcpy(header.magic, TRACE_MAGIC, sizeof header.magic);
    if (job.launched)
        snprintf(header.job, sizeof header.job, "%s", job.name.text);
    snprintf(header.host, sizeof header.host, "%s", job.self.host);
    snprintf(header.program, sizeof header.program, "%s", program_invocation_short_name);
    return header;
}

/* A file that has no header yet is being made by a running process, so it is of this job. */
static bool is_of_another_job(const char *path, const struct trace_header *mine)
{
    struct trace_header theirs;
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    const bool whole = read(file, &theirs, sizeof theirs) == sizeof theirs;
    close(file);
    return whole && *theirs.host && memcmp(theirs.job, mine->job, sizeof theirs.job) != 0;
}

/* Never replaces a file. Returns its descriptor, or a negative status. */
static int create_file(const char *folder, const struct trace_header *header, char path[PATH_SIZE])
{
    output_make_folder(folder);
    for (int number = 0; number < MOST_FILES_OF_A_RANK; number++) {
        if (header->rank == NO_RANK)
            snprintf(path, PATH_SIZE, "%s/process-%s-%d.%d" TRACE_SUFFIX, folder, header->host,
                     header->pid, number);
        else
            snprintf(path, PATH_SIZE, "%s/rank-%d.%d" TRACE_SUFFIX, folder, header->rank, number);
        const int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file >= 0)
            return file;
        if (errno != EEXIST)
            break;
        if (!number && is_of_another_job(path, header))
            return FAIL(WEIR_EINVAL, "%s holds the trace of another job; name an empty folder",
                        folder);
    }
    return FAIL(WEIR_ESYSTEM, "cannot create %s: %s; name a folder that every host can write", path,
                strerror(errno));
}

struct trace *trace_open(const struct settings *settings, uint64_t identity)
{
    if (!*settings->trace)
        return NULL;
    const struct trace_header header = make_header(settings, identity);
    struct trace *trace = calloc(1, sizeof *trace);
    char *path = malloc(PATH_SIZE);
    const int file = trace && path ? create_file(settings->trace, &header, path)
                                   : FAIL(WEIR_ENOMEM, "out of memory");
    if (file < 0) {
        log_line(WEIR_LOG_WARNING, "this endpoint is not traced: %s", weir_last_error());
        free(trace);
        free(path);
        return NULL;
    }
    trace->path = path;
    output_open(&trace->output, file, output_may_map(file));
    uint32_t words[sizeof header / sizeof(uint32_t)];
    memcpy(words, &header, sizeof header);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        output_put(&trace->output, words[i]);
    trace_flush(trace);
    quick_clock_start(&trace->clock);
    return trace;
}

void trace_flush(struct trace *trace)
{
    if (!trace)
        return;
    output_flush(&trace->output);
    warn_once(trace);
}

void trace_close(struct trace *trace)
{
    if (!trace)
        return;
    put_control(&trace->output, TRACE_CLOSED, 0);
    output_close(&trace->output);
    warn_once(trace);
    free(trace->path);
    free(trace);
}
