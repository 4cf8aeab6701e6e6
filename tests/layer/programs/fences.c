/* Single behaviours of windows under the layer, on two ranks. The arguments name them. */
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "common.h"

enum { CELLS = 4, ROUNDS = 100, LATE_US = 60000 };

static MPI_Win win;
static int *cells;
#define PEER (1 - rank)

static void open_cells(void)
{
    MPI_Win_allocate(CELLS * sizeof *cells, sizeof *cells, MPI_INFO_NULL, WORLD, &cells, &win);
    memset(cells, 0, CELLS * sizeof *cells);
    MPI_Win_fence(0, win);
}

static int put(const int *value, int target, MPI_Aint cell)
{
    return MPI_Put(value, 1, MPI_INT, target, cell, 1, MPI_INT, win);
}

/* One fence to open, and one for each round. */
static void exchange(void)
{
    open_cells();
    for (int round = 1; round <= ROUNDS; round++) {
        put(&round, PEER, round % 2);
        put(&round, MPI_PROC_NULL, 0);
        MPI_Win_fence(0, win);
        CHECK(cells[round % 2] == round);
    }
    MPI_Win_free(&win);
}

static void early_put(void)
{
    static const int opening[] = {0, MPI_MODE_NOPRECEDE};
    static char memory[LARGE], outgoing[LARGE];
    MPI_Win_create(memory, LARGE, 1, MPI_INFO_NULL, WORLD, &win);
    for (int round = 0; round < 4; round++) {
        const int length = round < 2 ? TINY : LARGE;
        if (rank == 1) {
            fill(memory, length, -1);
            usleep(LATE_US);
            CHECK(filled(memory, length, -1));
            fill(memory, length, -2);
        }
        MPI_Win_fence(opening[round % 2], win);
        if (rank == 0)
            MPI_Put(fill(outgoing, length, round), length, MPI_BYTE, 1, 0, length, MPI_BYTE, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        CHECK(rank == 0 || filled(memory, length, round));
    }
    MPI_Win_free(&win);
}

static void stall(int signal)
{
    (void)signal;
    poll(NULL, 0, 3 * LATE_US / 1000);
}

/* Rank 1 stalls inside a fence that rank 0 leaves. Nothing may overtake rank 0's put. */
static void overtaking(void)
{
    static const int first = 1, second = 2;
    signal(SIGALRM, stall);
    for (int locks = 0; locks < 2; locks++) {
        open_cells();
        MPI_Win_fence(0, win);
        if (rank == 1) {
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = LATE_US / 2}, NULL);
        } else {
            usleep(LATE_US);
            put(&first, 1, 0);
        }
        MPI_Win_fence(locks ? MPI_MODE_NOSUCCEED : 0, win);
        if (rank == 0 && locks)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        if (rank == 0)
            MPI_Accumulate(&second, 1, MPI_INT, 1, 0, 1, MPI_INT, MPI_SUM, win);
        if (rank == 0 && locks)
            MPI_Win_unlock(1, win);
        MPI_Barrier(WORLD);
        MPI_Win_fence(0, win);
        CHECK(rank == 0 || cells[0] == first + second);
        MPI_Win_free(&win);
    }
}

/* Rank 0 reaches the fence only after calls that need rank 1's library, which waits in it. */
static void progress(void)
{
    static char message[LARGE];
    int value = 7, other_memory = 0;
    MPI_Win other;
    MPI_Win_create(&other_memory, sizeof other_memory, 1, MPI_INFO_NULL, WORLD, &other);
    open_cells();
    if (rank == 1) {
        MPI_Request request;
        MPI_Irecv(message, LARGE, MPI_BYTE, 0, 0, WORLD, &request);
        MPI_Win_fence(0, win);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(filled(message, LARGE, 3));
    } else {
        usleep(LATE_US);
        MPI_Ssend(fill(message, LARGE, 3), LARGE, MPI_BYTE, 1, 0, WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, other);
        MPI_Accumulate(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, MPI_SUM, other);
        MPI_Win_unlock(1, other);
        MPI_Win_fence(0, win);
    }
    MPI_Win_free(&win);
    MPI_Win_free(&other);
    CHECK(rank == 0 || other_memory == value);
}

/* Post and start, then a lock with requests, each between epochs of fences. */
static void other_epochs(void)
{
    const int values[] = {1, 2, 3, 4}, peer = PEER;
    MPI_Group world, group;
    MPI_Request request;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &peer, &group);
    open_cells();
    put(&values[0], peer, 0);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_post(group, 0, win);
    MPI_Win_start(group, 0, win);
    put(&values[1], peer, 1);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    CHECK(cells[1] == values[1]);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    MPI_Rput(&values[2], 1, MPI_INT, peer, 2, 1, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(peer, win);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    put(&values[3], peer, 3);
    MPI_Win_fence(0, win);
    CHECK(memcmp(cells, values, sizeof values) == 0);
    MPI_Win_free(&win);
}

static void other_flavours(void)
{
    static int attached;
    const int value = 5;
    MPI_Aint own, theirs;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, &attached, sizeof attached);
    MPI_Get_address(&attached, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, PEER, 0, &theirs, 1, MPI_AINT, PEER, 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Win_fence(0, win);
    put(&value, PEER, theirs);
    MPI_Win_fence(0, win);
    CHECK(attached == value);
    MPI_Win_detach(win, &attached);
    MPI_Win_free(&win);

    MPI_Comm node;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Win_allocate_shared(sizeof value, 1, MPI_INFO_NULL, node, &cells, &win);
    MPI_Win_fence(0, win);
    if (rank == 0)
        put(&value, 0, 0);
    MPI_Win_fence(0, win);
    CHECK(rank != 0 || *cells == value);
    MPI_Win_free(&win);
}

/* A named type with a gap is not a run of bytes, and the gap must keep its contents. */
static void gaps(void)
{
    struct pair {
        short value;
        int index;
    } memory[2], outgoing[2];
    memset(memory, 0x11, sizeof memory);
    memset(outgoing, 0x22, sizeof outgoing);
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(outgoing, 2, MPI_SHORT_INT, PEER, 0, 2, MPI_SHORT_INT, win);
    MPI_Win_fence(0, win);
    CHECK(memory[1].index == outgoing[1].index && ((char *)memory)[sizeof(short)] == 0x11);
    MPI_Win_free(&win);
}

static int handled, handled_class;

static void handler(MPI_Win *which, int *code, ...)
{
    CHECK(*which == win);
    MPI_Error_class(*code, &handled_class);
    handled++;
}

static bool raised(int code, int expected)
{
    int class;
    MPI_Error_class(code, &class);
    const bool once = handled == 1;
    handled = 0;
    return once && class == expected && handled_class == expected;
}

/* Returns the old stderr. The causes go to a file, where the suite reads them. */
static int open_for_errors(void *memory, MPI_Aint bytes)
{
    MPI_Errhandler errhandler;
    MPI_Win_create(memory, bytes, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_create_errhandler(handler, &errhandler);
    MPI_Win_set_errhandler(win, errhandler);
    MPI_Win_fence(0, win);
    const int saved = dup(STDERR_FILENO);
    dup2(open("errors", O_WRONLY | O_CREAT | O_APPEND, 0600), STDERR_FILENO);
    return saved;
}

static void bad_buffer(void)
{
    static char memory[LARGE];
    void *forbidden = mmap(NULL, LARGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const int saved = open_for_errors(memory, LARGE);
    const int early =
        MPI_Put(forbidden, rank ? 0 : LARGE, MPI_BYTE, 1, 0, rank ? 0 : LARGE, MPI_BYTE, win);
    const int late = MPI_Win_fence(0, win);
    dup2(saved, STDERR_FILENO);
    CHECK(rank == 1 || raised(early ? early : late, MPI_ERR_BUFFER));
    handled = 0;
    MPI_Win_free(&win);
}

static void errors(void)
{
    int memory[2] = {0}, value = 9;
    const int saved = open_for_errors(memory, sizeof(int));
    bool right = raised(put(&value, PEER, 1), MPI_ERR_RMA_RANGE);
    right &= raised(put(&value, PEER, (MPI_Aint)1 << 62), MPI_ERR_RMA_RANGE);
    right &= raised(MPI_Get(memory, 2, MPI_INT, PEER, 0, 2, MPI_INT, win), MPI_ERR_RMA_RANGE);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    right &= raised(put(&value, PEER, 0), MPI_ERR_RMA_SYNC);
    dup2(saved, STDERR_FILENO);
    CHECK(right && memory[0] == 0 && memory[1] == 0);

    MPI_Win_fence(0, win);
    CHECK(raised(put(&value, size, 0), MPI_ERR_RANK));
    CHECK(raised(MPI_Put(&value, -1, MPI_INT, PEER, 0, -1, MPI_INT, win), MPI_ERR_COUNT));
    CHECK(raised(MPI_Put(&value, 1, MPI_DATATYPE_NULL, PEER, 0, 1, MPI_DATATYPE_NULL, win),
                 MPI_ERR_TYPE));
#ifndef OPEN_MPI
    CHECK(raised(MPI_Compare_and_swap(&value, &value, &(float){0}, MPI_FLOAT, PEER, 0, win),
                 MPI_ERR_TYPE));
#endif
    CHECK(MPI_Win_fence(1 << 20, win) != MPI_SUCCESS && handled--);
    CHECK(put(&value, PEER, 0) == MPI_SUCCESS && MPI_Win_fence(0, win) == MPI_SUCCESS);
    CHECK(!handled && memory[0] == value && memory[1] == 0);
    MPI_Win_free(&win);
}

/* MPICH refuses to free a window in the middle of an epoch, and Open MPI delivers the put. */
static void unfinished(void)
{
    int memory = 0, value = 4;
    MPI_Win_create(&memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    put(&value, PEER, 0);
#ifndef OPEN_MPI
    CHECK(MPI_Win_free(&win) != MPI_SUCCESS);
    MPI_Win_fence(0, win);
#endif
    CHECK(MPI_Win_free(&win) == MPI_SUCCESS && memory == value);
}

/* The handle is that of another window, which must not show. */
static void attributes(void)
{
    MPI_Aint *bytes;
    MPI_Group group;
    void *base;
    int *unit, *flavor, found, members;
    open_cells();
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &found);
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &bytes, &found);
    MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &unit, &found);
    CHECK(found && base == cells && *bytes == CELLS * sizeof(int) && *unit == sizeof(int));
    MPI_Win_get_group(win, &group);
    MPI_Group_size(group, &members);
    MPI_Group_free(&group);
    MPI_Win_free(&win);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    CHECK(members == size && *flavor == MPI_WIN_FLAVOR_DYNAMIC);
    MPI_Win_free(&win);
}

static int count_deletion(MPI_Win window, int key, void *count, void *state)
{
    (void)window, (void)key, (void)state;
    ++*(int *)count;
    return MPI_SUCCESS;
}

/* A window inherits nothing from an earlier one, whose handle it may have. */
static void fresh_handles(void)
{
    int key, deletions = 0;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    for (int round = 0; round < 5; round++) {
        char name[MPI_MAX_OBJECT_NAME];
        MPI_Errhandler handler;
        void *value;
        int found, length;
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_get_attr(win, key, &value, &found);
        MPI_Win_get_name(win, name, &length);
        MPI_Win_get_errhandler(win, &handler);
        CHECK(!found && strcmp(name, "used") != 0 && handler == MPI_ERRORS_ARE_FATAL);
        MPI_Errhandler_free(&handler);
        if (round == 1)
            MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        else if (round == 2)
            MPI_Win_set_name(win, "used");
        else if (round == 3)
            MPI_Win_set_attr(win, key, &deletions);
        MPI_Win_free(&win);
        CHECK(win == MPI_WIN_NULL && deletions == (round >= 3));
    }
    MPI_Win_free_keyval(&key);
}

/* Rank 0's part is empty, and then has no address. */
static void apart(void)
{
    MPI_Info info;
    MPI_Aint bytes;
    int *base, unit;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Win_allocate_shared(rank * (MPI_Aint)sizeof *cells, sizeof *cells, info, WORLD, &cells,
                            &win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &base);
    CHECK(bytes == 0 && !base);
    MPI_Win_shared_query(win, 1, &bytes, &unit, &base);
    CHECK(bytes == sizeof *cells && base && (rank == 0 || base == cells));
    MPI_Win_free(&win);
    MPI_Info_free(&info);
}

/* Each side has more blocks than a layout can. */
static void many_blocks(void)
{
    enum { BLOCKS = 150000, INTS = 4 * BLOCKS };
    int *lengths = allocate(BLOCKS, sizeof(int)), *places = allocate(BLOCKS, sizeof(int));
    int *out = allocate(INTS, sizeof(int)), *old = allocate(INTS, sizeof(int));
    int *memory = allocate(INTS, sizeof(int));
    MPI_Datatype type;
    MPI_Request request;
    for (int i = 0; i < INTS; i++)
        out[i] = i;
    for (int i = 0; i < BLOCKS; i++)
        lengths[i] = 1 + i % 2, places[i] = 4 * i;
    MPI_Type_indexed(BLOCKS, lengths, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Win_create(memory, INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, PEER, 0, win);
    MPI_Put(out, 1, type, PEER, 0, 1, type, win);
    MPI_Win_flush(PEER, win);
    MPI_Rget_accumulate(out, 1, type, old, 1, type, PEER, 0, 1, type, MPI_SUM, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < INTS; i++)
        CHECK(old[i] == (i % 4 < lengths[i / 4] ? i : 0));
    MPI_Win_unlock(PEER, win);
    MPI_Win_free(&win);
    for (int i = 0; i < INTS; i++)
        CHECK(memory[i] == 2 * old[i]);
    MPI_Type_free(&type);
    free(lengths), free(places), free(out), free(old), free(memory);
}

static void large_counts(void)
{
#if MPI_VERSION >= 4
    int value = 6, back = 0;
    MPI_Win_allocate_c(2 * sizeof value, sizeof value, MPI_INFO_NULL, WORLD, &cells, &win);
    cells[1] = 0;
    MPI_Win_fence(0, win);
    MPI_Put_c(&value, 1, MPI_INT, PEER, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Get_c(&back, 1, MPI_INT, PEER, 0, 1, MPI_INT, win);
    MPI_Accumulate_c(&value, 1, MPI_INT, PEER, 1, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK(back == value && cells[1] == value);
    MPI_Win_free(&win);
#endif
}

/* Scattered puts and gets over 32 MiB, twice in each place. */
static void firehose(void)
{
    enum { BYTES = 32 << 20, STRIDE = 512 << 10, LENGTH = 6000 };
    static char outgoing[LENGTH], incoming[LENGTH];
    char *memory = allocate(BYTES, 1);
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    for (int at = 0; at < BYTES; at += STRIDE) {
        MPI_Put(fill(outgoing, LENGTH, at), LENGTH, MPI_BYTE, PEER, at, LENGTH, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        MPI_Get(incoming, LENGTH, MPI_BYTE, PEER, at, LENGTH, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        CHECK(filled(incoming, LENGTH, at) && filled(memory + at, LENGTH, at));
    }
    MPI_Win_free(&win);
    free(memory);
}

/* Rank 1 is killed in a random epoch. Rank 0's handler must hear of it, in every later fence too.
 */
static void dead_peer(void)
{
    static char memory[LARGE], outgoing[LARGE];
    const int length = below(2) ? TINY : LARGE;
    open_for_errors(memory, LARGE);
    int code = MPI_SUCCESS;
    for (int left = below(20); code == MPI_SUCCESS; left--) {
        code = MPI_Put(outgoing, length, MPI_BYTE, PEER, 0, length, MPI_BYTE, win);
        if (rank == 1 && left == 0)
            raise(SIGKILL);
        if (code == MPI_SUCCESS)
            code = MPI_Win_fence(0, win);
    }
    CHECK(rank == 0 && raised(code, MPI_ERR_OTHER));
    CHECK(raised(MPI_Win_fence(0, win), MPI_ERR_OTHER));
    raise_flag("handled");
    exit(0);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"exchange", exchange},
        {"early-put", early_put},
        {"overtaking", overtaking},
        {"progress", progress},
        {"other-epochs", other_epochs},
        {"other-flavours", other_flavours},
        {"gaps", gaps},
        {"attributes", attributes},
        {"fresh-handles", fresh_handles},
        {"apart", apart},
        {"many-blocks", many_blocks},
        {"errors", errors},
        {"bad-buffer", bad_buffer},
        {"unfinished", unfinished},
        {"large-counts", large_counts},
        {"firehose", firehose},
        {"dead-peer", dead_peer},
    };
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
