#include "host/trace/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/base/file.h"
#include "host/trace/output.h"

enum { RANGES_SHOWN = 8 };

struct scan {
    struct trace_folder *folder;
    const char *path;
    void (*warn)(void *context, const char *text);
    void *context;
    size_t skipped;
};

__attribute__((format(printf, 2, 3))) static void say(const struct scan *scan, const char *format,
                                                      ...)
{
    char text[2 * ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    scan->warn(scan->context, text);
}

int trace_folder_file(const struct trace_folder *folder, const char *name)
{
    return openat(folder->descriptor, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static int describe(const struct trace_folder *folder, const char *name, struct trace_file *file)
{
    struct stat facts;
    const bool found = fstatat(folder->descriptor, name, &facts, 0) == 0;
    if (found && !S_ISREG(facts.st_mode))
        return FAIL(WEIR_EINVAL, "is not a regular file");
    const int descriptor = found ? trace_folder_file(folder, name) : -1;
    if (descriptor < 0)
        return FAIL(WEIR_ESYSTEM, "cannot be opened: %s", strerror(errno));
    const int status = trace_read_header(descriptor, &file->header);
    close(descriptor);
    file->bytes = (uint64_t)facts.st_size;
    file->written_ns = (uint64_t)facts.st_mtim.tv_sec * SECOND + (uint64_t)facts.st_mtim.tv_nsec;
    return status;
}

static int add_file(struct scan *scan, const char *name)
{
    struct trace_folder *folder = scan->folder;
    struct trace_file *file = &folder->files[folder->count];
    const int status = describe(folder, name, file);
    if (status == WEIR_EVERSION)
        return FAIL(status, "%s/%s %s", scan->path, name, weir_last_error());
    if (status) {
        say(scan, "%s/%s %s, and is left out", scan->path, name, weir_last_error());
        scan->skipped++;
        return WEIR_OK;
    }
    if (!(file->name = strdup(name)))
        return FAIL(WEIR_ENOMEM, "out of memory for the list of trace files");
    folder->count++;
    return WEIR_OK;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int add_files(struct scan *scan)
{
    struct dirent **entries;
    const int count = scandirat(scan->folder->descriptor, ".", &entries, is_visible, versionsort);
    if (count < 0)
        return FAIL(WEIR_ESYSTEM, "cannot list %s: %s", scan->path, strerror(errno));
    scan->folder->files = calloc((size_t)count + 1, sizeof *scan->folder->files);
    int status = scan->folder->files
                     ? WEIR_OK
                     : FAIL(WEIR_ENOMEM, "out of memory for the list of trace files");
    for (int i = 0; i < count; i++) {
        if (!status)
            status = add_file(scan, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static int by_rank(const void *first, const void *second)
{
    const struct trace_header *a = &((const struct trace_file *)first)->header;
    const struct trace_header *b = &((const struct trace_file *)second)->header;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->pid != b->pid)
        return a->pid < b->pid ? -1 : 1;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static int check_one_job(const struct scan *scan)
{
    const struct trace_file *files = scan->folder->files;
    uint64_t last_start = 0, first_end = UINT64_MAX;
    for (size_t i = 0; i < scan->folder->count; i++) {
        if (strcmp(files[i].header.job, files->header.job) != 0)
            return FAIL(WEIR_EINVAL,
                        "%s mixes the traces of different jobs, such as %s and %s; give each job a "
                        "folder of its own",
                        scan->path, files->name, files[i].name);
        if (i && files[i].header.source == files[i - 1].header.source)
            return FAIL(WEIR_EINVAL, "in %s, %s is a copy of %s; remove one", scan->path,
                        files[i].name, files[i - 1].name);
        last_start = larger(last_start, files[i].header.start_ns);
        first_end = smaller(first_end, files[i].written_ns);
    }
    /* A file's time comes from a coarser clock. */
    if (!*files->header.job && last_start > first_end + 20 * MILLISECOND)
        say(scan,
            "the processes in %s had no launcher, and some ended before others began: they may be "
            "of different runs",
            scan->path);
    return WEIR_OK;
}

static void list_range(char *list, size_t size, size_t *ranges, int32_t first, int32_t last)
{
    const size_t used = strlen(list);
    if (*ranges == RANGES_SHOWN)
        snprintf(list + used, size - used, " and more");
    else if (*ranges < RANGES_SHOWN && first == last)
        snprintf(list + used, size - used, "%s%d", used ? ", " : "", first);
    else if (*ranges < RANGES_SHOWN)
        snprintf(list + used, size - used, "%s%d-%d", used ? ", " : "", first, last);
    ++*ranges;
}

static void count_ranks(const struct scan *scan)
{
    struct trace_folder *folder = scan->folder;
    int32_t ranks = 0, processes = 0;
    for (size_t i = 0; i < folder->count; i++) {
        const struct trace_header *header = &folder->files[i].header;
        ranks = header->ranks > ranks ? header->ranks : ranks;
        ranks = header->rank >= ranks ? header->rank + 1 : ranks;
        processes += !i || header->pid != folder->files[i - 1].header.pid;
    }
    folder->ranks = (uint32_t)(ranks ? ranks : processes);

    char list[RANGES_SHOWN * 24] = "";
    size_t ranges = 0;
    int32_t expected = 0, missing = 0;
    for (size_t i = 0; i <= folder->count; i++) {
        const int32_t rank = i < folder->count ? folder->files[i].header.rank : ranks;
        if (rank > expected) {
            list_range(list, sizeof list, &ranges, expected, rank - 1);
            missing += rank - expected;
        }
        expected = rank + 1;
    }
    if (missing)
        say(scan,
            "rank%s %s of %d %s missing from %s, and so from these figures; if the hosts do not "
            "share the folder, copy their files into one",
            missing > 1 ? "s" : "", list, ranks, missing > 1 ? "are" : "is", scan->path);
}

int trace_folder_open(struct trace_folder *folder, const char *path,
                      void (*warn)(void *context, const char *text), void *context)
{
    *folder = (struct trace_folder){.descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (folder->descriptor < 0)
        return FAIL(WEIR_ENOTFOUND,
                    "cannot open the folder %s: %s; name the one that `weir run --trace` was given",
                    path, strerror(errno));
    struct scan scan = {folder, path, warn, context, 0};
    int status = add_files(&scan);
    if (status)
        return status;
    if (!folder->count)
        return FAIL(WEIR_ENOTFOUND, "%s %s no trace; record one with `weir run --trace DIR -- ...`",
                    path, scan.skipped ? "holds" : "is empty, and holds");
    qsort(folder->files, folder->count, sizeof *folder->files, by_rank);
    if (!(status = check_one_job(&scan)))
        count_ranks(&scan);
    return status;
}

void trace_folder_close(struct trace_folder *folder)
{
    for (size_t i = 0; i < folder->count; i++)
        free(folder->files[i].name);
    free(folder->files);
    if (folder->descriptor >= 0)
        close(folder->descriptor);
}

static bool names_a_trace(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && strcmp(suffix, TRACE_SUFFIX) == 0;
}

/* A file with no header yet is being made by another rank. */
static bool is_of_job(DIR *folder, const char *name, const struct job *job)
{
    struct trace_file file;
    return describe(&(struct trace_folder){.descriptor = dirfd(folder)}, name, &file) != WEIR_OK ||
           strcmp(file.header.job, job->launched ? job->name.text : "") == 0;
}

int trace_folder_prepare(const char *path, const struct job *job)
{
    DIR *folder = output_make_folder(path) && file_allows(path, W_OK | X_OK) ? opendir(path) : NULL;
    if (!folder)
        return FAIL(WEIR_ESYSTEM, "cannot write to the folder %s: %s", path, strerror(errno));
    const struct dirent *entry;
    while ((entry = readdir(folder)) && !names_a_trace(entry->d_name))
        continue;
    const bool taken = entry && !(job && is_of_job(folder, entry->d_name, job));
    const int status = taken ? FAIL(WEIR_EINVAL,
                                    "%s already holds a trace (%s); remove it, or name another "
                                    "folder",
                                    path, entry->d_name)
                             : WEIR_OK;
    closedir(folder);
    return status;
}
