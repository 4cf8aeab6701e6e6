#include "host/trace/output.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "host/base/base.h"

enum { CHUNK_BYTES = 1 << 20 };

static void stop(struct output *output, int error)
{
    output->error = error;
    output->end = output->next;
}

/* Returns how much was written, and leaves errno set if that is not all. */
static size_t write_at(int file, const char *bytes, size_t length, uint64_t offset)
{
    /* A write past `ulimit -f` would raise SIGXFSZ. */
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    const size_t allowed = limit.rlim_cur > offset ? smaller(length, limit.rlim_cur - offset) : 0;
    size_t done = 0;
    while (done < allowed) {
        errno = ENOSPC;
        const ssize_t count = pwrite(file, bytes + done, allowed - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return done;
    }
    errno = EFBIG;
    return done;
}

static size_t used_bytes(const struct output *output)
{
    return (size_t)(output->next - output->chunk) * sizeof *output->next;
}

static bool map_chunk(struct output *output)
{
    const int sharing = output->mapped ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
    void *chunk = mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE, sharing,
                       output->mapped ? output->file : -1, (off_t)output->offset);
    if (chunk == MAP_FAILED)
        return false;
    if (output->chunk)
        munmap(output->chunk, CHUNK_BYTES);
    output->chunk = output->next = chunk;
    return true;
}

/* Starts a chunk at `offset`. Writing zeros claims the room, with an error and not a signal. */
static void start_chunk(struct output *output)
{
    static char zeros[CHUNK_BYTES];
    output->flushed = 0;
    output->next = output->chunk;
    const size_t room =
        output->mapped ? write_at(output->file, zeros, CHUNK_BYTES, output->offset) : CHUNK_BYTES;
    output->shortage = room < CHUNK_BYTES ? errno : 0;
    if (room < sizeof *output->next || ((output->mapped || !output->chunk) && !map_chunk(output))) {
        stop(output, errno);
        return;
    }
    output->end = output->chunk + room / sizeof *output->next;
#ifdef MADV_POPULATE_WRITE
    madvise(output->chunk, room, MADV_POPULATE_WRITE); /* cheaper than a fault for each page */
#endif
}

bool output_make_folder(const char *path)
{
    for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        char *above = strndup(path, (size_t)(slash - path));
        if (above)
            mkdir(above, 0777);
        free(above);
    }
    return mkdir(path, 0777) == 0 || errno == EEXIST;
}

bool output_may_map(int file)
{
    struct statfs system;
    return fstatfs(file, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
}

void output_open(struct output *output, int file, bool mapped)
{
    *output = (struct output){.file = file, .mapped = mapped};
    start_chunk(output);
}

void output_flush(struct output *output)
{
    if (output->mapped || output->error || used_bytes(output) == output->flushed)
        return;
    output->flushed +=
        write_at(output->file, (char *)output->chunk + output->flushed,
                 used_bytes(output) - output->flushed, output->offset + output->flushed);
    if (output->flushed < used_bytes(output))
        stop(output, errno);
}

static void slide(struct output *output)
{
    output_flush(output);
    if (output->shortage)
        stop(output, output->shortage);
    if (output->error)
        return;
    output->offset += CHUNK_BYTES;
    start_chunk(output);
}

void output_put(struct output *output, uint32_t word)
{
    ASSERT(output->next <= output->end);
    if (output->next == output->end && !output->error) {
        const int saved = errno;
        slide(output);
        errno = saved;
    }
    if (output->next != output->end)
        *output->next++ = word;
}

void output_close(struct output *output)
{
    output_flush(output);
    if (output->mapped && !output->error &&
        ftruncate(output->file, (off_t)(output->offset + used_bytes(output))) != 0)
        output->error = errno;
    if (output->chunk)
        munmap(output->chunk, CHUNK_BYTES);
    if (close(output->file) != 0 && !output->error)
        output->error = errno;
}
