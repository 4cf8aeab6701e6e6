#include "host/report/stats_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"

enum { STATS_FORMAT = 1, LARGEST_FILE = 256 << 20 };

static const uint64_t LOCK_PATIENCE = 5 * SECOND;

void stats_print(FILE *stream, const struct tally *tally)
{
    fprintf(stream, "{\n  \"format\": %d,\n  \"job\": \"%s\",\n", STATS_FORMAT, tally->job.text);
    fprintf(stream, "  \"ranks\": %d,\n  \"endpoints\": %" PRIu64 ",\n", tally->ranks,
            tally->endpoints);
    for (size_t i = 0; i < counter_row_count; i++)
        fprintf(stream, "  \"%s\": %" PRIu64 ",\n", counter_rows[i].name,
                counter_get(&tally->totals, &counter_rows[i]));
    fputs("  \"missing_ranks\": [", stream);
    const char *separator = "";
    for (int32_t rank = 0; rank < tally->ranks; rank++) {
        if (tally->missing[rank]) {
            fprintf(stream, "%s%d", separator, rank);
            separator = ", ";
        }
    }
    fputs("],\n  \"missing_endpoints\": [", stream);
    for (size_t i = 0; i < tally->open_count; i++) {
        const struct origin *origin = &tally->open[i];
        fprintf(stream, "%s\n    {\"rank\": %d, \"pid\": %d, \"host\": \"%s\"}", i ? "," : "",
                origin->rank, origin->pid, origin->host);
    }
    fputs(tally->open_count ? "\n  ]\n}\n" : "]\n}\n", stream);
}

/*
 * The reader takes only what stats_print() writes. Anything else belongs to no job and is
 * replaced. This gives the text after a key, or "".
 */
static const char *after_key(const char *text, const char *key)
{
    char pattern[128];
    int length = snprintf(pattern, sizeof pattern, "\"%s\": ", key);
    const char *found = strstr(text, pattern);
    return found ? found + length : "";
}

static uint64_t number_at(const char *text, const char *key)
{
    return strtoull(after_key(text, key), NULL, 10);
}

static void copy_name_at(const char *text, const char *key, char *name, size_t capacity)
{
    const char *value = after_key(text, key);
    value += *value == '"';
    snprintf(name, capacity, "%.*s", (int)strspn(value, HOST_LETTERS), value);
}

static void parse_missing_ranks(const char *list, struct tally *tally)
{
    for (int32_t rank = 0; rank < tally->ranks; rank++)
        tally->missing[rank] = false;
    while (*list == '[' || *list == ',') {
        char *end = NULL;
        long rank = strtol(++list, &end, 10);
        if (end != list && rank >= 0 && rank < tally->ranks)
            tally->missing[rank] = true;
        list = end;
    }
}

static bool parse(const char *text, struct tally *tally)
{
    uint64_t ranks = number_at(text, "ranks");
    if (number_at(text, "format") != STATS_FORMAT || ranks > MOST_RANKS)
        return true;
    if (!tally_expect(tally, (int32_t)ranks))
        return false;
    copy_name_at(text, "job", tally->job.text, sizeof tally->job.text);
    tally->endpoints = number_at(text, "endpoints");
    for (size_t i = 0; i < counter_row_count; i++)
        counter_set(&tally->totals, &counter_rows[i], number_at(text, counter_rows[i].name));
    parse_missing_ranks(after_key(text, "missing_ranks"), tally);
    const char *entry = strchr(after_key(text, "missing_endpoints"), '{');
    for (; entry; entry = strchr(entry + 1, '{')) {
        struct origin origin = {.rank = (int32_t)number_at(entry, "rank"),
                                .pid = (int32_t)number_at(entry, "pid")};
        copy_name_at(entry, "host", origin.host, sizeof origin.host);
        if (!tally_add_open(tally, &origin))
            return false;
    }
    return true;
}

/* The functions from here to update_locked() return false with errno set. */
static bool load(int file, struct tally *tally)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return false;
    size_t size = status.st_size <= LARGEST_FILE ? (size_t)status.st_size : 0;
    char *text = calloc(1, size + 1);
    bool done = text && pread(file, text, size, 0) >= 0 && parse(text, tally);
    free(text);
    return done;
}

static bool replace_contents(int file, const char *text, size_t length)
{
    /* Writing past this limit would end the application with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && length > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    errno = ENOSPC; /* the cause of a short write */
    return pwrite(file, text, length, 0) == (ssize_t)length && ftruncate(file, (off_t)length) == 0;
}

static bool save(int file, const struct tally *tally)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return false;
    stats_print(stream, tally);
    bool complete = !ferror(stream);
    bool done = fclose(stream) == 0 && complete && replace_contents(file, text, length);
    free(text);
    return done;
}

/* Polls, so that a stopped holder cannot stall the job. This kind of lock also works over NFS. */
static bool lock(int file)
{
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    uint64_t deadline = now_ns() + LOCK_PATIENCE;
    while (fcntl(file, F_OFD_SETLK, &whole) != 0) {
        if ((errno != EAGAIN && errno != EACCES && errno != EINTR) || now_ns() > deadline)
            return false;
        usleep(500);
    }
    return true;
}

static bool still_running(const struct tally *tally, const char *host)
{
    for (size_t i = 0; i < tally->open_count; i++)
        if (strcmp(tally->open[i].host, host) == 0 && process_lives(tally->open[i].pid))
            return true;
    return job_founder_lives(&tally->job);
}

static bool update_locked(int file, struct tally *tally, struct job *job, const struct event *event)
{
    if (!load(file, tally))
        return false;
    bool closing = event && event->closed;
    if (!job->launched && !closing && still_running(tally, job->self.host))
        job->name = tally->job;
    if (strcmp(tally->job.text, job->name.text) != 0) {
        if (closing && *tally->job.text)
            return true;
        tally_clear(tally);
        tally->job = job->name;
    }
    return tally_expect(tally, job->size) && (!event || tally_apply(tally, event)) &&
           save(file, tally);
}

int stats_file_update(const char *path, struct job *job, const struct event *event)
{
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    if (file < 0)
        return FAIL(WEIR_ESYSTEM, "cannot write the statistics to %.200s: %m", path);
    static const char remedy[] = "put `weir run --stats` in front of the launcher instead";
    struct tally tally = {0};
    struct stat kind;
    int status = WEIR_OK;
    if (fstat(file, &kind) == 0 && !S_ISREG(kind.st_mode))
        status = FAIL(WEIR_EINVAL, "ranks cannot share %.200s, which is no regular file; %s", path,
                      remedy);
    else if (!lock(file))
        status = FAIL(WEIR_ESYSTEM, "cannot lock the statistics in %.200s: %m; %s", path, remedy);
    else if (!update_locked(file, &tally, job, event))
        status = FAIL(WEIR_ESYSTEM, "cannot update the statistics in %.200s: %m", path);
    tally_clear(&tally);
    /* A child that another thread has forked meanwhile would otherwise keep the lock. */
    fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
    close(file);
    return status;
}

char *absolute_path(const char *path)
{
    if (*path == '/')
        return strdup(path);
    char *folder = getcwd(NULL, 0);
    char *whole = NULL;
    if (folder && asprintf(&whole, "%s/%s", folder, path) < 0)
        whole = NULL;
    free(folder);
    return whole;
}
