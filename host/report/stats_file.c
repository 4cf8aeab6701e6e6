#include "host/report/stats_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"

/* Every rank rewrites the whole file, so in a larger job a list of them all would take too long. */
enum { MOST_LISTED_RANKS = 256, LARGEST_FILE = 256 << 20 };

static const uint64_t LOCK_PATIENCE = 5 * SECOND;

/* The functions from here to update_locked() return false with errno set. */
static bool load(int file, struct tally *tally)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return false;
    size_t size = status.st_size <= LARGEST_FILE ? (size_t)status.st_size : 0;
    char *text = calloc(1, size + 1);
    bool done = text && pread(file, text, size, 0) >= 0 && stats_parse(text, tally);
    free(text);
    return done;
}

static bool replace_contents(int file, const char *text, size_t padded, size_t length)
{
    /* Writing past this limit would end the application with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && padded > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    errno = ENOSPC; /* the cause of a short write */
    return pwrite(file, text, padded, 0) == (ssize_t)padded && ftruncate(file, (off_t)length) == 0;
}

bool stats_file_save(int file, const struct tally *tally)
{
    char *text = NULL;
    size_t padded = 0;
    FILE *stream = open_memstream(&text, &padded);
    if (!stream)
        return false;
    stats_print(stream, tally);
    /* Spaces cover the rest of the older text, in case this process is killed before it is cut. */
    off_t length = ftello(stream), older = lseek(file, 0, SEEK_END);
    if (older > length && older <= LARGEST_FILE)
        fprintf(stream, "%*s", (int)(older - length), "");
    bool complete = !ferror(stream);
    bool done =
        fclose(stream) == 0 && complete && replace_contents(file, text, padded, (size_t)length);
    free(text);
    return done;
}

/* Polls, so that a stopped holder cannot stall the job. This kind of lock also works over NFS. */
static bool lock(int file, uint64_t patience)
{
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    uint64_t deadline = now_ns() + patience;
    while (fcntl(file, F_OFD_SETLK, &whole) != 0) {
        if ((errno != EAGAIN && errno != EACCES && errno != EINTR) || now_ns() >= deadline)
            return false;
        usleep(500);
    }
    return true;
}

static bool still_running(const struct tally *tally, const char *host)
{
    for (size_t i = 0; i < tally->open_count; i++)
        if (strcmp(tally->open[i].origin.host, host) == 0 &&
            process_lives(tally->open[i].origin.pid))
            return true;
    return job_founder_lives(&tally->job);
}

static bool update_locked(int file, struct tally *tally, struct job *job, const struct event *event)
{
    if (!load(file, tally))
        return false;
    bool opened_earlier = event && (event->closed || event_is_progress(event));
    if (!job->launched && !opened_earlier && still_running(tally, job->self.host))
        job->name = tally->job;
    if (strcmp(tally->job.text, job->name.text) != 0) {
        if (opened_earlier && *tally->job.text)
            return true;
        tally_clear(tally);
        tally->job = job->name;
    }
    tally->totals_only = job->size > MOST_LISTED_RANKS;
    return tally_expect(tally, job->size) && (!event || tally_apply(tally, event)) &&
           stats_file_save(file, tally);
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
    else if (!lock(file, event && event_is_progress(event) ? 0 : LOCK_PATIENCE))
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
