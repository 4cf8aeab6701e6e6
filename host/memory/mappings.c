#include "host/memory/mappings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

/* PROCMAP_QUERY of Linux 6.11, which older headers lack. */
struct map_query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint32_t device_major, device_minor, name_size, build_id_size;
    uint64_t name, build_id;
};
_Static_assert(sizeof(struct map_query) == 104, "the kernel's layout");

#define MAP_QUERY _IOWR('f', 17, struct map_query)
enum { QUERY_WRITABLE = 2, QUERY_SHARED = 8 };

/* A line reads "START-END rwxp OFFSET MAJOR:MINOR INODE NAME". */
static bool parse_line(char *line, struct mapping *mapping)
{
    mapping->start = strtoul(line, &line, 16);
    mapping->end = strtoul(line + 1, &line, 16);
    if (strlen(line) < sizeof " rwxp")
        return false;
    mapping->writable = line[2] == 'w';
    bool private = line[4] == 'p';
    (void)strtoul(line + sizeof " rwxp", &line, 16);
    mapping->anonymous = private && strncmp(line, " 00:00 0", strlen(" 00:00 0")) == 0;
    return true;
}

/* Reads on from where the last call stopped. */
static bool scan_for(FILE *maps, uintptr_t address, struct mapping *mapping)
{
    char *line = NULL;
    size_t room = 0;
    bool reached = false;
    while (!reached && getline(&line, &room, maps) > 0)
        reached = parse_line(line, mapping) && mapping->end > address;
    free(line);
    return reached && mapping->start <= address;
}

static bool find(FILE *maps, uintptr_t address, struct mapping *mapping)
{
    struct map_query query = {.size = sizeof query, .address = address};
    if (ioctl(fileno(maps), MAP_QUERY, &query) != 0)
        return errno != ENOENT && scan_for(maps, address, mapping);
    *mapping = (struct mapping){.start = query.start,
                                .end = query.end,
                                .writable = query.flags & QUERY_WRITABLE,
                                .anonymous = !(query.flags & QUERY_SHARED) && !query.inode &&
                                             !query.device_major && !query.device_minor};
    return true;
}

bool mappings_around(uintptr_t start, uintptr_t end, struct mapping *whole)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    bool found = find(maps, start, whole);
    struct mapping next;
    while (found && whole->end < end && (found = find(maps, whole->end, &next))) {
        whole->end = next.end;
        whole->anonymous &= next.anonymous;
        whole->writable &= next.writable;
    }
    fclose(maps);
    return found;
}
