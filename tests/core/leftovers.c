#include "tests/core/leftovers.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/shm.h>

#include "tests/conformance/job.h"

size_t open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK_THAT(folder);
    size_t count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

size_t segments_made_by(pid_t process)
{
    struct shm_info totals;
    struct shmid_ds facts;
    size_t count = 0;
    for (int index = shmctl(0, SHM_INFO, (void *)&totals); index >= 0; index--)
        count += shmctl(index, SHM_STAT, &facts) >= 0 && facts.shm_cpid == process;
    return count;
}

size_t segments_attached(void)
{
    FILE *file = fopen("/proc/self/maps", "re");
    CHECK_THAT(file);
    char line[512];
    size_t count = 0;
    while (fgets(line, sizeof line, file))
        count += strstr(line, "/SYSV") != NULL;
    fclose(file);
    return count;
}
