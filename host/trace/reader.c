#include "host/trace/reader.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/report/job.h"
#include "host/trace/printable.h"

/* Over 70 years. Times can then be added without overflow. */
#define LATEST_TIME (UINT64_C(1) << 61)

int trace_read_header(int file, struct trace_header *header)
{
    *header = (struct trace_header){0};
    const ssize_t count = pread(file, header, sizeof *header, 0);
    if (count < 0)
        return FAIL(WEIR_ESYSTEM, "cannot be read: %s", strerror(errno));
    if (memcmp(header->magic, TRACE_MAGIC, smaller((size_t)count, sizeof header->magic)) != 0)
        return FAIL(WEIR_EINVAL, "is not a Weir trace");
    if (header->format > TRACE_FORMAT)
        return FAIL(WEIR_EVERSION,
                    "has trace format version %u, which is newer than version %d that this Weir "
                    "reads; upgrade Weir",
                    header->format, TRACE_FORMAT);
    if ((size_t)count < sizeof *header)
        return FAIL(WEIR_EINVAL, "is not a Weir trace, or was cut short within its header");
    if (!header->format || header->header_bytes < sizeof *header || header->header_bytes % 4 ||
        header->rank < NO_RANK || header->rank >= MOST_RANKS || header->ranks < 0 ||
        header->ranks > MOST_RANKS || header->source == MATCH_ANY_SOURCE)
        return FAIL(WEIR_EINVAL, "has a damaged header");
    make_printable(header->job, sizeof header->job);
    make_printable(header->host, sizeof header->host);
    make_printable(header->program, sizeof header->program);
    return WEIR_OK;
}

int trace_reader_start(struct trace_reader *reader, int file)
{
    memset(reader, 0, offsetof(struct trace_reader, words));
    const int status = trace_read_header(file, &reader->header);
    reader->file = file;
    reader->offset = reader->header.header_bytes;
    return status;
}

static bool refill(struct trace_reader *reader)
{
    const ssize_t count =
        pread(reader->file, reader->words, sizeof reader->words, (off_t)reader->offset);
    reader->next = 0;
    reader->end = count < 0 ? 0 : (uint32_t)((size_t)count / sizeof *reader->words);
    reader->offset += reader->end * sizeof *reader->words;
    if (!reader->end)
        reader->ending = count < 0 ? TRACE_UNREADABLE : TRACE_CUT;
    return reader->end;
}

/* Zero at the end of the file, which also sets `ending`. */
static inline uint32_t take(struct trace_reader *reader)
{
    return LIKELY(reader->next < reader->end) || refill(reader) ? reader->words[reader->next++] : 0;
}

static inline uint64_t take_wide(struct trace_reader *reader)
{
    const uint64_t low = take(reader);
    return low | (uint64_t)take(reader) << 32;
}

static inline uint32_t slot_of(uint32_t word)
{
    return word >> TRACE_SLOT_SHIFT & (TRACE_SLOTS - 1);
}

static void end_as(struct trace_reader *reader, enum trace_ending ending)
{
    if (reader->ending == TRACE_GOES_ON)
        reader->ending = ending;
}

static void read_collective(struct trace_reader *reader)
{
    const uint32_t word = take(reader), ranks = take(reader), in_flight = take(reader);
    const uint32_t kind = word % (1 << TRACE_SIZE_SHIFT);
    struct collective_tally *tally = &reader->collectives;
    /* A cut leaves zeros, and a later release may have more kinds. */
    if (!in_flight || kind >= TRACE_COLLECTIVES)
        return;
    tally->calls[kind][word >> TRACE_SIZE_SHIFT & (TRACE_SIZE_CLASSES - 1)]++;
    tally->most_ranks[kind] = (uint32_t)larger(tally->most_ranks[kind], ranks);
    tally->most_in_flight = (uint32_t)larger(tally->most_in_flight, in_flight);
}

static void read_control(struct trace_reader *reader, uint32_t word)
{
    uint32_t length = word >> TRACE_SIZE_SHIFT;
    if (slot_of(word) == TRACE_UNWRITTEN)
        end_as(reader, length ? TRACE_DAMAGED : TRACE_CUT);
    else if (slot_of(word) == TRACE_CLOSED)
        end_as(reader, length ? TRACE_DAMAGED : TRACE_WHOLE);
    else if (slot_of(word) == TRACE_DISTANCE && length == 1)
        reader->distance = take(reader);
    else if (slot_of(word) == TRACE_COLLECTIVE && length == 3)
        read_collective(reader);
    else
        while (length-- && reader->ending == TRACE_GOES_ON) /* from a later release */
            take(reader);
}

static void read_state(struct trace_reader *reader, uint32_t word)
{
    if (word % 8 == TRACE_KEY) {
        struct match_entry *key = &reader->slots[slot_of(word)];
        key->source = take_wide(reader);
        key->tag = take_wide(reader);
        key->ignore = word >> TRACE_SIZE_SHIFT & 1 ? take_wide(reader) : 0;
    } else if (word % 8 == TRACE_WAIT) {
        reader->time += (uint64_t)(word >> TRACE_SLOT_SHIFT) * TRACE_LONGEST_STEP;
        if (reader->time > LATEST_TIME)
            end_as(reader, TRACE_DAMAGED);
    } else {
        read_control(reader, word);
    }
}

size_t trace_read(struct trace_reader *reader, struct trace_event *events, size_t most)
{
    size_t count = 0;
    while (count < most && reader->ending == TRACE_GOES_ON) {
        const uint32_t word = take(reader), kind = word % 8;
        if (kind < TRACE_POST || kind > TRACE_CANCEL) {
            read_state(reader, word);
            continue;
        }
        const struct match_entry *key = &reader->slots[slot_of(word)];
        /* The tables rely on it: a header names its source, and ignores nothing. */
        if (UNLIKELY(kind == TRACE_ARRIVAL && (key->source == MATCH_ANY_SOURCE || key->ignore))) {
            reader->ending = TRACE_DAMAGED;
            break;
        }
        reader->time += word >> TRACE_STEP_SHIFT;
        reader->posts += kind == TRACE_POST;
        const uint32_t serial = reader->posts - (kind == TRACE_CANCEL ? reader->distance : 0);
        events[count++] = (struct trace_event){
            .key = {key->tag, key->ignore, key->source, serial},
            .time = reader->time,
            .kind = kind,
            .size_class = word >> TRACE_SIZE_SHIFT & (TRACE_SIZE_CLASSES - 1),
        };
    }
    return count;
}
