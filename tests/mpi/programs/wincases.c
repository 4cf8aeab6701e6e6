/* Single behaviours of windows. The arguments name them. */
#include <poll.h>
#include <pthread.h>
#include <sys/time.h>

#include "death.h"

#define NEXT ((rank + 1) % size)
#define FAILS(class, call) CHECK(class_of(call) == (class))

enum { LATE_US = 60000 };

static MPI_Win win;

static int class_of(int code)
{
    int class = MPI_SUCCESS;
    MPI_Error_class(code, &class);
    return class;
}

static void *open_allocated(MPI_Aint bytes, int unit)
{
    void *memory;
    MPI_Win_allocate(bytes, unit, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    memset(memory, 0, bytes);
    MPI_Barrier(WORLD);
    return memory;
}

static int put(const int *value, int target, MPI_Aint cell)
{
    return MPI_Put(value, 1, MPI_INT, target, cell, 1, MPI_INT, win);
}

/* The library's MPI_Reduce_local says which pairs exist, and what they give. */
static void predefined(void)
{
    enum { COUNT = 3, BYTES = COUNT * 32 };
    const MPI_Op ops[] = {MPI_MAX,  MPI_MIN,  MPI_SUM, MPI_PROD, MPI_LAND,   MPI_LOR,
                          MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC};
    /* Beside each type, the one of C that its values consist of. */
    enum kind { BITS, TRUTHS, FLOATS, DOUBLES, WIDES };
    const struct {
        MPI_Datatype type;
        enum kind kind;
    } types[] = {
        {MPI_CHAR, BITS},
        {MPI_SIGNED_CHAR, BITS},
        {MPI_UNSIGNED_CHAR, BITS},
        {MPI_BYTE, BITS},
        {MPI_WCHAR, BITS},
        {MPI_SHORT, BITS},
        {MPI_UNSIGNED_SHORT, BITS},
        {MPI_INT, BITS},
        {MPI_UNSIGNED, BITS},
        {MPI_LONG, BITS},
        {MPI_UNSIGNED_LONG, BITS},
        {MPI_LONG_LONG, BITS},
        {MPI_UNSIGNED_LONG_LONG, BITS},
        {MPI_INT8_T, BITS},
        {MPI_UINT8_T, BITS},
        {MPI_INT16_T, BITS},
        {MPI_UINT16_T, BITS},
        {MPI_INT32_T, BITS},
        {MPI_UINT32_T, BITS},
        {MPI_INT64_T, BITS},
        {MPI_UINT64_T, BITS},
        {MPI_AINT, BITS},
        {MPI_OFFSET, BITS},
        {MPI_COUNT, BITS},
        {MPI_INTEGER, BITS},
        {MPI_INTEGER1, BITS},
        {MPI_INTEGER2, BITS},
        {MPI_INTEGER4, BITS},
        {MPI_INTEGER8, BITS},
        {MPI_CHARACTER, BITS},
        {MPI_C_BOOL, TRUTHS},
        {MPI_CXX_BOOL, TRUTHS},
        {MPI_LOGICAL, TRUTHS},
        {MPI_FLOAT, FLOATS},
        {MPI_REAL, FLOATS},
        {MPI_REAL4, FLOATS},
        {MPI_DOUBLE, DOUBLES},
        {MPI_DOUBLE_PRECISION, DOUBLES},
        {MPI_REAL8, DOUBLES},
        {MPI_LONG_DOUBLE, WIDES},
        {MPI_C_FLOAT_COMPLEX, FLOATS},
        {MPI_CXX_FLOAT_COMPLEX, FLOATS},
        {MPI_COMPLEX, FLOATS},
        {MPI_COMPLEX8, FLOATS},
        {MPI_C_DOUBLE_COMPLEX, DOUBLES},
        {MPI_CXX_DOUBLE_COMPLEX, DOUBLES},
        {MPI_DOUBLE_COMPLEX, DOUBLES},
        {MPI_COMPLEX16, DOUBLES},
        {MPI_C_LONG_DOUBLE_COMPLEX, WIDES},
        {MPI_CXX_LONG_DOUBLE_COMPLEX, WIDES},
        {MPI_2INT, BITS},
        {MPI_2INTEGER, BITS},
        {MPI_SHORT_INT, BITS},
        {MPI_LONG_INT, BITS},
        {MPI_FLOAT_INT, FLOATS},
        {MPI_2REAL, FLOATS},
        {MPI_DOUBLE_INT, DOUBLES},
        {MPI_2DOUBLE_PRECISION, DOUBLES},
        {MPI_LONG_DOUBLE_INT, WIDES},
    };
    int pairs = 0;
    open_allocated(BYTES, 1);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < COUNT_OF(types) * COUNT_OF(ops); i++) {
        MPI_Datatype type = types[i / COUNT_OF(ops)].type;
        MPI_Op op = ops[i % COUNT_OF(ops)];
        const enum kind kind = types[i / COUNT_OF(ops)].kind;
        union {
            char bytes[BYTES];
            float floats[BYTES / sizeof(float)];
            double doubles[BYTES / sizeof(double)];
            long double wides[BYTES / sizeof(long double)];
        } data[2], fetched;
        int each;
        MPI_Type_size(type, &each);
        memset(data, 0, sizeof data);
        for (size_t j = 0; j < 2 * (size_t)BYTES; j++) {
            const size_t at = j / 2;
            const int small = below(9) - 4;
            /* Sums of small bytes do not saturate, as the library's do with AVX. */
            if (kind == BITS)
                data[j % 2].bytes[at] = (char)below(11);
            else if (kind == TRUTHS && at % each == 0)
                data[j % 2].bytes[at] = (char)below(2);
            else if (kind == FLOATS && at < COUNT_OF(data->floats))
                data[j % 2].floats[at] = (float)small;
            else if (kind == DOUBLES && at < COUNT_OF(data->doubles))
                data[j % 2].doubles[at] = small;
            else if (kind == WIDES && at < COUNT_OF(data->wides))
                data[j % 2].wides[at] = small;
        }
        fetched = data[1];
        CHECK(!MPI_Accumulate(&data[1], COUNT, type, NEXT, 0, COUNT, type, MPI_REPLACE, win));
        MPI_Win_flush(NEXT, win);
        if (MPI_Reduce_local(&data[0], &data[1], COUNT, type, op) != MPI_SUCCESS)
            continue;
        pairs++;
        const int code = MPI_Accumulate(&data[0], COUNT, type, NEXT, 0, COUNT, type, op, win);
        MPI_Get_accumulate(NULL, 0, type, &fetched, COUNT, type, NEXT, 0, COUNT, type, MPI_NO_OP,
                           win);
        MPI_Win_flush(NEXT, win);
        bool right = !code;
        for (int j = 0; j < BYTES; j++)
            right &= (kind == WIDES && j % 16 >= 10) || fetched.bytes[j] == data[1].bytes[j];
        if (!right)
            fprintf(stderr, "type %d, operation %d\n", i / COUNT_OF(ops), i % COUNT_OF(ops));
        CHECK(right);
    }
    CHECK(pairs > 300);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

enum { RAGGED = 300000, RAGGED_ROOM = 4 * RAGGED };

/* Too many blocks for a layout, of one or two ints. `places` takes the place of each int. */
static MPI_Datatype ragged_type(int *places)
{
    int *lengths = allocate(RAGGED, sizeof(int)), *starts = allocate(RAGGED, sizeof(int));
    int blocks = 0;
    for (int listed = 0, at = 1; listed < RAGGED; at += 1 + below(2), blocks++) {
        starts[blocks] = at;
        lengths[blocks] = listed + 1 < RAGGED ? 1 + below(2) : 1;
        for (int i = 0; i < lengths[blocks]; i++)
            places[listed++] = at++;
    }
    MPI_Datatype type;
    MPI_Type_indexed(blocks, lengths, starts, MPI_INT, &type);
    MPI_Type_commit(&type);
    free(lengths);
    free(starts);
    return type;
}

static void ragged(void)
{
    static int places[3][RAGGED], origin[RAGGED_ROOM], result[RAGGED_ROOM], whole[RAGGED_ROOM];
    MPI_Datatype types[] = {ragged_type(places[0]), ragged_type(places[1]), ragged_type(places[2])};
    const MPI_Aint last = RAGGED_ROOM - 1 - places[2][RAGGED - 1];
    MPI_Request request;
    open_allocated(sizeof whole, sizeof(int));
    for (int i = 0; i < RAGGED_ROOM; i++)
        origin[i] = i + 1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, NEXT, 0, win);
    FAILS(MPI_ERR_RMA_RANGE, MPI_Put(origin, 1, types[0], NEXT, last + 1, 1, types[2], win));
    CHECK(!MPI_Put(origin, RAGGED, MPI_INT, NEXT, last, 1, types[2], win));
    MPI_Win_flush(NEXT, win);
    CHECK(!MPI_Rget_accumulate(origin, 1, types[0], result, 1, types[1], NEXT, last, 1, types[2],
                               MPI_SUM, win, &request));
    for (int i = 0; i < COUNT_OF(types); i++)
        MPI_Type_free(&types[i]);
    CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int i = 0; i < RAGGED; i++)
        result[places[1][i]] -= origin[i];
    MPI_Win_flush(NEXT, win);
    MPI_Get(whole, RAGGED_ROOM, MPI_INT, NEXT, 0, RAGGED_ROOM, MPI_INT, win);
    MPI_Win_unlock(NEXT, win);
    for (int i = 0; i < RAGGED; i++)
        whole[last + places[2][i]] -= origin[i] + origin[places[0][i]];
    for (int i = 0; i < RAGGED_ROOM; i++)
        CHECK(!whole[i] && !result[i]);
    MPI_Win_free(&win);
}

/* The result takes all of the target, of which the origin changes only the first cells. */
static void short_origin(void)
{
    enum { CELLS = 3000 };
    static int ones[CELLS], result[2 * CELLS];
    static const int counts[] = {0, 1, CELLS - 1};
    MPI_Datatype spaced;
    MPI_Type_vector(CELLS, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    int *cells = open_allocated(sizeof ones, sizeof(int));
    for (int round = 0; round < 2 * COUNT_OF(counts); round++) {
        const int count = counts[round / 2], step = 1 + round % 2;
        MPI_Request request;
        for (int i = 0; i < CELLS; i++) {
            ones[i] = 1;
            cells[i] = round + i + 1;
        }
        memset(result, 0, sizeof result);
        MPI_Barrier(WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, win);
        if (step == 1) {
            CHECK(!MPI_Get_accumulate(ones, count, MPI_INT, result, CELLS, MPI_INT, NEXT, 0, CELLS,
                                      MPI_INT, MPI_SUM, win));
            MPI_Win_flush_local(NEXT, win);
        } else {
            CHECK(!MPI_Rget_accumulate(ones, count, MPI_INT, result, 1, spaced, NEXT, 0, CELLS,
                                       MPI_INT, MPI_SUM, win, &request));
            CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE));
        }
        for (int i = 0, at = 0; i < CELLS; i++, at += step)
            CHECK(result[at] == round + i + 1);
        MPI_Win_unlock(NEXT, win);
        MPI_Barrier(WORLD);
        for (int i = 0; i < CELLS; i++)
            CHECK(cells[i] == round + i + 1 + (i < count));
    }
    MPI_Type_free(&spaced);
    MPI_Win_free(&win);
}

static void refusals(void)
{
    int two[] = {7, 7}, flag;
    MPI_Request request;
    MPI_Group group;
    const int *cell = open_allocated(sizeof(int), sizeof(int));
    MPI_Win_get_group(win, &group);
    FAILS(MPI_ERR_RMA_SYNC, put(two, NEXT, 0));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Rput(two, 1, MPI_INT, NEXT, 0, 1, MPI_INT, win, &request));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock(NEXT, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush(NEXT, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_complete(win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_wait(win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_test(win, &flag));
    FAILS(MPI_ERR_RMA_FLAVOR, MPI_Win_attach(win, two, sizeof two));
    MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, win);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_start(group, 0, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, win));
    FAILS(MPI_ERR_RMA_SYNC, put(two, rank, 0));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_free(&win));
    FAILS(MPI_ERR_RANK, MPI_Win_flush(-1 == MPI_PROC_NULL ? -2 : -1, win));
    CHECK(!MPI_Win_flush(MPI_PROC_NULL, win));
    FAILS(MPI_ERR_RMA_RANGE, put(two, NEXT, 1));
    FAILS(MPI_ERR_RMA_RANGE, put(two, NEXT, (MPI_Aint)1 << 62));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Accumulate(two, 2, MPI_INT, NEXT, 0, 2, MPI_INT, MPI_SUM, win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Rget(two, 2, MPI_INT, NEXT, 0, 2, MPI_INT, win, &request));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Compare_and_swap(two, cell, &flag, MPI_INT, NEXT, 1, win));
    FAILS(MPI_ERR_TRUNCATE, MPI_Put(two, 2, MPI_INT, NEXT, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_OP, MPI_Fetch_and_op(two, &flag, MPI_FLOAT, NEXT, 0, MPI_BOR, win));
    CHECK(!MPI_Win_unlock(NEXT, win));
    MPI_Barrier(WORLD);
    CHECK(*cell == 0 && two[0] == 7 && two[1] == 7);
    CHECK(!MPI_Win_free(&win));

    MPI_Win_create(two, sizeof two, 1, MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_GROUP, MPI_Win_post(group, 0, win));
    MPI_Group_free(&group);
    MPI_Win_free(&win);
}

/* Only its target may know that an address is not attached, so the error may come late. */
static void detached(void)
{
    int cell = 0, value = 3;
    MPI_Aint own, *addresses = allocate(size, sizeof *addresses);
    MPI_Request request;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK(!MPI_Win_attach(win, &cell, sizeof cell) && !MPI_Win_detach(win, &cell));
    FAILS(MPI_ERR_BASE, MPI_Win_detach(win, &cell));
    MPI_Get_address(&cell, &own);
    MPI_Allgather(&own, 1, MPI_AINT, addresses, 1, MPI_AINT, WORLD);
    MPI_Win_lock_all(0, win);
    int code = put(&value, NEXT, addresses[NEXT]);
    FAILS(MPI_ERR_RMA_RANGE, code ? code : MPI_Win_flush(NEXT, win));
    code = MPI_Rget(&value, 1, MPI_INT, NEXT, addresses[NEXT], 1, MPI_INT, win, &request);
    FAILS(MPI_ERR_RMA_RANGE, code ? code : MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Win_unlock_all(win);
    CHECK(!MPI_Win_free(&win) && cell == 0 && value == 3);
    free(addresses);
}

static void *attribute(int key)
{
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static bool has_hint(const char *key, const char *expected)
{
    char value[16] = "";
    int found;
    MPI_Info info;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    MPI_Info_free(&info);
    return found && strcmp(value, expected) == 0;
}

/* Rank 0's part is empty. */
static void shared(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    for (int apart = 0; apart < 2; apart++) {
        int *own, *theirs, *previous = NULL, unit;
        MPI_Aint bytes;
        MPI_Info_set(info, "alloc_shared_noncontig", apart ? "true" : "false");
        MPI_Win_allocate_shared(rank * (MPI_Aint)sizeof *own, sizeof *own, info, WORLD, &own, &win);
        CHECK(attribute(MPI_WIN_BASE) == own &&
              *(int *)attribute(MPI_WIN_DISP_UNIT) == sizeof *own);
        CHECK(*(MPI_Aint *)attribute(MPI_WIN_SIZE) == rank * (MPI_Aint)sizeof *own);
        CHECK(*(int *)attribute(MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_SHARED);
        CHECK(*(int *)attribute(MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
        CHECK(has_hint("alloc_shared_noncontig", apart ? "true" : "false"));
        MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
        if (rank)
            *own = rank;
        MPI_Win_sync(win);
        MPI_Barrier(WORLD);
        MPI_Win_sync(win);
        for (int other = 1; other < size; other++, previous = theirs) {
            MPI_Win_shared_query(win, other, &bytes, &unit, &theirs);
            CHECK(bytes == other * (MPI_Aint)sizeof *own && unit == sizeof *own &&
                  *theirs == other);
            CHECK(!previous || (theirs == previous + other - 1) == !apart);
        }
        MPI_Win_shared_query(win, 0, &bytes, &unit, &theirs);
        CHECK(!bytes && !theirs);
        MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &theirs);
        CHECK(bytes == sizeof *own && *theirs == 1);
        MPI_Win_unlock_all(win);
        MPI_Win_free(&win);
    }
    open_allocated(1, 1);
    CHECK(has_hint("no_locks", "false"));
    MPI_Info_set(info, "no_locks", "true");
    MPI_Win_set_info(win, info);
    CHECK(has_hint("no_locks", "true"));
    MPI_Info_free(&info);
    MPI_Win_free(&win);
}

/* The reply shows that the message has gone, so the next may need all of the buffer. */
static void buffered(void)
{
    enum { LENGTH = 40000, ROUNDS = 200 };
    static char room[LENGTH + MPI_BSEND_OVERHEAD], message[LENGTH];
    const int *reply = open_allocated(sizeof(int), sizeof(int));
    MPI_Buffer_attach(room, sizeof room);
    MPI_Win_fence(0, win);
    for (int round = 1; round <= ROUNDS; round++) {
        const int parts = round % 2 ? 2 : 1, length = round % 2 ? LENGTH / 4 : LENGTH;
        for (int i = 0; i < parts && rank == 0; i++)
            MPI_Bsend(message, length, MPI_BYTE, 1, 0, WORLD);
        for (int i = 0; i < parts && rank == 1; i++)
            MPI_Recv(message, length, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1)
            put(&round, 0, 0);
        MPI_Win_fence(0, win);
        CHECK(rank || *reply >= round);
    }
    int length;
    void *returned;
    MPI_Buffer_detach(&returned, &length);
    MPI_Win_free(&win);
}

static void stall(int signal)
{
    (void)signal;
    poll(NULL, 0, 3 * LATE_US / 1000);
}

/* Rank 1 stalls in the first round's fence, which rank 0 leaves. The lock must not overtake it. */
static void two_windows(void)
{
    int cell = 0;
    MPI_Win other;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &other);
    signal(SIGALRM, stall);
    for (int round = 1, seen = 0; round <= 300; round++) {
        MPI_Win_fence(0, win);
        if (round == 1 && rank == 1)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = LATE_US / 2}, NULL);
        if (round == 1 && rank == 0)
            usleep(LATE_US);
        if (rank == 0)
            put(&round, 1, 0);
        MPI_Win_fence(0, win);
        if (rank == 0) {
            MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, other);
            MPI_Get(&seen, 1, MPI_INT, 1, 0, 1, MPI_INT, other);
            MPI_Win_unlock(1, other);
            CHECK(seen == round);
        }
    }
    MPI_Win_free(&other);
    MPI_Win_free(&win);
}

/* The library runs a scan only within its progress, and rank 0 needs it before its own call. */
static void others_progress(void)
{
    MPI_Group group;
    open_allocated(sizeof(int), sizeof(int));
    MPI_Win_get_group(win, &group);
    for (int call = 0; call < 4; call++) {
        int sum = 0, one = 1;
        MPI_Request request;
        if (call == 2 && rank == size - 1)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Barrier(WORLD);
        if (rank == 0)
            usleep(LATE_US);
        MPI_Iscan(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        if (rank == size - 1)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (call == 0) {
            MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        } else if (call == 1) {
            MPI_Win_post(group, 0, win);
            MPI_Win_start(group, 0, win);
            MPI_Win_complete(win);
            MPI_Win_wait(win);
        } else if (call == 2) {
            if (rank != size - 1)
                MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
            MPI_Win_unlock(0, win);
        } else {
            MPI_Win_free(&win);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sum == rank + 1);
    }
    MPI_Group_free(&group);
}

/* Rank 1 makes no call until rank 0 is done. */
static void asleep(void)
{
    int cell = 0, one = 1, old = -1;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &win);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Fetch_and_op(&one, &old, MPI_INT, 1, 0, MPI_SUM, win);
        MPI_Win_unlock(1, win);
        CHECK(old == 0);
        raise_flag("accessed");
    }
    CHECK(await_flag("accessed", PATIENCE_MS) && *(volatile int *)&cell == (rank == 1));
    MPI_Win_free(&win);
}

enum { THREADS = 3, TURNS = 100 };

static void *add_in_thread(void *communicator)
{
    for (int turn = 0; turn < TURNS; turn++) {
        int one = 1, old = -1, *own;
        MPI_Request request;
        MPI_Win brief;
        CHECK(!MPI_Rget_accumulate(&one, 1, MPI_INT, &old, 1, MPI_INT, NEXT, 0, 1, MPI_INT, MPI_SUM,
                                   win, &request));
        if (turn % 2)
            CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE));
        else
            CHECK(!MPI_Request_free(&request) && !MPI_Win_flush(NEXT, win));
        CHECK(old >= turn);
        if (turn % 20)
            continue;
        MPI_Win_allocate(sizeof *own, 1, MPI_INFO_NULL, *(MPI_Comm *)communicator, &own, &brief);
        MPI_Win_fence(0, brief);
        MPI_Put(&turn, 1, MPI_INT, NEXT, 0, 1, MPI_INT, brief);
        MPI_Win_fence(0, brief);
        CHECK(*own == turn);
        MPI_Win_free(&brief);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t workers[THREADS];
    MPI_Comm communicators[THREADS];
    const int *sum = open_allocated(sizeof(int), sizeof(int));
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(WORLD, &communicators[i]);
        CHECK(pthread_create(&workers[i], NULL, add_in_thread, &communicators[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(workers[i], NULL) == 0 && !MPI_Comm_free(&communicators[i]));
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    CHECK(*sum == THREADS * TURNS);
    MPI_Win_free(&win);
}

/* Open MPI forgives both: a window that is freed within a fence's epoch, and one that never is. */
static void sloppy(void)
{
    static int cell, value = 4;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    if (rank == 0)
        put(&value, 1, 0);
    MPI_Win_free(&win);
    CHECK(cell == (rank == 1 ? value : 0));
    open_allocated(sizeof(int), sizeof(int));
    MPI_Win_lock_all(0, win);
    put(&value, NEXT, 0);
}

static void exchange(void)
{
    const int *cell = open_allocated(sizeof(int), sizeof(int));
    MPI_Win_fence(0, win);
    put(&size, NEXT, 0);
    MPI_Win_fence(0, win);
    CHECK(*cell == size);
    MPI_Win_free(&win);
}

/* Making a window is no collective of the communicator's, so this barrier is its first. */
static void first_barrier(void)
{
    int cell = 0;
    MPI_Comm fresh;
    MPI_Comm_split(WORLD, 0, rank, &fresh);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, fresh, &win);
    if (rank == 0) {
        usleep(LATE_US);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        put(&size, 1, 0);
        MPI_Win_unlock(1, win);
    }
    MPI_Barrier(fresh);
    CHECK(cell == (rank == 1 ? size : 0));
    MPI_Win_free(&win);
    MPI_Comm_free(&fresh);
}

static void not_preloaded(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    CHECK(!preloaded || !strstr(preloaded, "libweir"));
}

/* Rank 1 dies with rank 0 locked. */
static void dying(void)
{
    open_allocated(sizeof(int), sizeof(int));
    if (rank == 1)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(WORLD);
    if (rank == 1) {
        usleep(LATE_US);
        raise(SIGKILL);
    }
    FAILS(MPI_ERR_OTHER, MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
    FAILS(MPI_ERR_OTHER, MPI_Win_fence(0, win));
    /* Or a slow survivor would find the window freed, which is another error. */
    MPI_Sendrecv(NULL, 0, MPI_BYTE, 2 - rank, 0, NULL, 0, MPI_BYTE, 2 - rank, 0, WORLD,
                 MPI_STATUS_IGNORE);
    FAILS(MPI_ERR_OTHER, MPI_Win_free(&win));
    FAILS(MPI_ERR_ARG, MPI_Win_sync(win));
    puts("errors were returned");
    exit(0);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"predefined", predefined},
        {"ragged", ragged},
        {"short-origin", short_origin},
        {"refusals", refusals},
        {"detached", detached},
        {"shared", shared},
        {"buffered", buffered},
        {"two-windows", two_windows},
        {"others-progress", others_progress},
        {"asleep", asleep},
        {"threads", threads},
        {"sloppy", sloppy},
        {"exchange", exchange},
        {"first-barrier", first_barrier},
        {"not-preloaded", not_preloaded},
        {"dying", dying},
    };
    if (count > 1 && strcmp(arguments[1], "dying") == 0)
        hide_from_launcher(2);
    const char *own = getenv("OMPI_COMM_WORLD_RANK");
    if (count > 1 && strcmp(arguments[1], "one-rank-off") == 0) {
        if (own && strcmp(own, "1") == 0)
            setenv("WEIR_PMPI", "off", 1);
        arguments++;
    }
    return run_named(tests, COUNT_OF(tests), arguments);
}
