/* Jobs that are short of cores or of address space. */
#include <sys/resource.h>

#include "common.h"

static void incast(void)
{
    enum { EACH = 10, LENGTH = 128 * 1024 };
    for (int i = 0; rank && i < EACH; i++)
        send_filled(0, i, LENGTH, rank * EACH + i);
    for (int i = 0; !rank && i < EACH; i++)
        for (int from = 1; from < size; from++)
            receive_filled(from, i, LENGTH, from * EACH + i);
}

static void window(void)
{
    int *slots = allocate(size, sizeof(int));
    MPI_Win window;
    MPI_Win_create(slots, size * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    const int mine = rank + 1;
    for (int to = 0; to < size; to++)
        MPI_Put(&mine, 1, MPI_INT, to, rank, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    for (int from = 0; from < size; from++)
        CHECK(slots[from] == from + 1);
    MPI_Win_free(&window);
    free(slots);
}

/* Up to three endpoints: for messages, for the library's own windows, and for the PMPI layer. */
static void mappings(void)
{
    size_t total = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    for (char line[512], *rest; fgets(line, sizeof line, file);) {
        const size_t start = strtoull(line, &rest, 16);
        if (strstr(line, "/SYSV"))
            total += strtoull(rest + 1, NULL, 16) - start;
    }
    fclose(file);
    CHECK(total > 0 && total <= (3 * 8 + 4 * (size_t)(size - 1)) << 20);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"incast", incast}, {"window", window}, {"mappings", mappings}};
    (void)count;
#ifdef LIMITED
    const rlim_t bytes = 600000 * (rlim_t)1024; /* as by `ulimit -v 600000` */
    if (setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) != 0)
        return 1;
#endif
    return run_named(tests, COUNT_OF(tests), arguments);
}
