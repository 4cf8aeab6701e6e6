/* Every kind of window, with fences and with locks. -DTHREADED asks for MPI_THREAD_MULTIPLE. */
#include "common.h"

#include <sys/mman.h>

/* A window is a counter, then a payload. */
enum { PAYLOAD = 100000, WINDOW = sizeof(long) + PAYLOAD, ADDITIONS = 10 };

static int next, previous;

/* `bases` gives each rank's window as a displacement, which is zero unless it is dynamic. */
static void exercise(MPI_Win window, char *memory, const MPI_Aint *bases)
{
    static char out[PAYLOAD], in[PAYLOAD];
    MPI_Aint payload = bases[next] + (MPI_Aint)sizeof(long);
    long one = 1, seen, highest = -1;
    memset(memory, 0, WINDOW);
    MPI_Win_fence(0, window);
    MPI_Put(fill(out, PAYLOAD, rank), PAYLOAD, MPI_BYTE, next, payload, PAYLOAD, MPI_BYTE, window);
    MPI_Accumulate(&one, 1, MPI_LONG, 0, bases[0], 1, MPI_LONG, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(filled(memory + sizeof(long), PAYLOAD, previous));

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    MPI_Get(in, PAYLOAD, MPI_BYTE, next, payload, PAYLOAD, MPI_BYTE, window);
    MPI_Win_unlock(next, window);
    CHECK(filled(in, PAYLOAD, rank));
    MPI_Barrier(WORLD);

    MPI_Win_lock_all(0, window);
    for (int i = 0; i < ADDITIONS; i++) {
        MPI_Fetch_and_op(&one, &seen, MPI_LONG, 0, bases[0], MPI_SUM, window);
        MPI_Win_flush(0, window);
        CHECK(seen > highest);
        highest = seen;
    }
    MPI_Win_unlock_all(window);
    MPI_Allreduce(MPI_IN_PLACE, &highest, 1, MPI_LONG, MPI_MAX, WORLD);
    CHECK(highest == size * (1L + ADDITIONS) - 1);
}

/* Under MPICH over libfabric each rank is alone on its node, and its neighbour is itself. */
static void shared(void)
{
    MPI_Comm node;
    MPI_Win window;
    MPI_Aint length;
    int *mine, *theirs, me, members, unit;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &me);
    MPI_Comm_size(node, &members);
    const char *on_this_host = getenv("OMPI_COMM_WORLD_LOCAL_SIZE") ?: getenv("MPI_LOCALNRANKS");
    CHECK(members == (on_this_host ? atoi(on_this_host) : size) || over_libfabric());
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, node, &mine, &window);
    MPI_Win_shared_query(window, (me + 1) % members, &length, &unit, &theirs);
    MPI_Win_fence(0, window);
    *mine = 100 + me;
    MPI_Win_fence(0, window);
    CHECK(*theirs == 100 + (me + 1) % members);
    MPI_Win_free(&window);
    MPI_Comm_free(&node);
}

/* MPI forbids it, but the stock stacks forgive it, and programs rely on that. */
static void memory_freed_first(void)
{
    enum { BYTES = 4 << 20 };
    MPI_Win window;
    void *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Barrier(WORLD);
    munmap(memory, BYTES);
    CHECK(MPI_Win_free(&window) == MPI_SUCCESS);
}

int main(void)
{
#ifdef THREADED
    start(MPI_THREAD_MULTIPLE);
#else
    start(MPI_THREAD_SINGLE);
#endif
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    MPI_Aint *bases = allocate(size, sizeof *bases), base;
    char *own = allocate(WINDOW, 1), *allocated;
    MPI_Win window;

    MPI_Win_create(own, WINDOW, 1, MPI_INFO_NULL, WORLD, &window);
    exercise(window, own, bases);
    MPI_Win_free(&window);

    MPI_Win_allocate(WINDOW, 1, MPI_INFO_NULL, WORLD, &allocated, &window);
    exercise(window, allocated, bases);
    MPI_Win_free(&window);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, own, WINDOW);
    MPI_Get_address(own, &base);
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, WORLD);
    exercise(window, own, bases);
    MPI_Win_detach(window, own);
    MPI_Win_free(&window);

    shared();
    memory_freed_first();
    free(own);
    free(bases);
    return finish();
}
