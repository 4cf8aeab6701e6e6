/*
 * A random checker of epochs: epochs LIVES EPOCHS [DELAY_US]
 *
 * Every rank draws the same plan, and keeps a model of all ranks' memory. An epoch cuts the start
 * of each rank's memory into spans, so consecutive epochs touch the same places from different
 * ranks. Only fences order them. DELAY_US slows the link from rank 0 to rank 1 on the mlx5 model.
 */
#include "common.h"

enum { INTS = 40000, SPANS = 6, WINDOWS = 3, MOST_RANKS = 8 };
enum kind { PUT, GET, STORE, LOAD, PLAIN_KINDS, SUM = PLAIN_KINDS, SCATTER, GATHER, SWAP, KINDS };

struct span {
    enum kind kind;
    int origin, target, start, length;
};

struct window {
    MPI_Win win;
    MPI_Comm comm;
    int rank, size;
    int unit;       /* of displacements, on even ranks; odd ranks count in bytes */
    int mixed_from; /* the first epoch that may have calls for the library */
    unsigned plan;  /* the state of the generator that the group shares */
    int *memory;
    int model[MOST_RANKS][INTS];
    int buffer[MOST_RANKS][INTS], expected[MOST_RANKS][INTS]; /* at the origin, for each target */
    struct span fetched[MOST_RANKS * SPANS];
    int fetches;
};

static struct window windows[WINDOWS];
static int epoch;
static long fences;

static int draw(struct window *w, int bound)
{
    return (rand_r(&w->plan) >> 4) % bound;
}

static MPI_Aint displacement(const struct window *w, const struct span *s)
{
    return (MPI_Aint)sizeof(int) * s->start / (s->target % 2 ? 1 : w->unit);
}

static void compare(const int *found, const int *expected, struct span s)
{
    for (int i = s.start; i < s.start + s.length; i++) {
        if (found[i] != expected[i])
            fprintf(stderr, "epoch %d, kind %d, from %d to %d: [%d] is %d, not %d\n", epoch, s.kind,
                    s.origin, s.target, i, found[i], expected[i]);
        CHECK(found[i] == expected[i]);
    }
}

static void issue(struct window *w, const struct span *s)
{
    int *buffer = &w->buffer[s->target][s->start];
    const int n = s->length, half = (n + 1) / 2;
    const MPI_Aint at = displacement(w, s);
    MPI_Datatype alternate = MPI_DATATYPE_NULL;
    if (s->kind == SCATTER || s->kind == GATHER) {
        MPI_Type_vector(half, 1, 2, MPI_INT, &alternate);
        MPI_Type_commit(&alternate);
    }
    if (s->kind == PUT)
        MPI_Put(buffer, n, MPI_INT, s->target, at, n, MPI_INT, w->win);
    else if (s->kind == GET)
        MPI_Get(buffer, 4 * n, MPI_BYTE, s->target, at, 4 * n, MPI_BYTE, w->win);
    else if (s->kind == SUM)
        MPI_Accumulate(buffer, n, MPI_INT, s->target, at, n, MPI_INT, MPI_SUM, w->win);
    else if (s->kind == SCATTER)
        MPI_Put(buffer, 1, alternate, s->target, at, 1, alternate, w->win);
    else if (s->kind == GATHER)
        MPI_Get(buffer, 1, alternate, s->target, at, 1, alternate, w->win);
    else
        MPI_Fetch_and_op(&epoch, buffer, MPI_INT, s->target, at, MPI_REPLACE, w->win);
    if (alternate != MPI_DATATYPE_NULL)
        MPI_Type_free(&alternate);
}

static void perform(struct window *w, struct span s)
{
    int *model = w->model[s.target], *buffer = w->buffer[s.target];
    const bool mine = s.origin == w->rank, fetches = s.kind == GET || s.kind >= GATHER;
    const int first = draw(w, 1 << 20);
    for (int i = s.start; i < s.start + s.length; i++) {
        const bool skipped = (s.kind == SCATTER || s.kind == GATHER) && (i - s.start) % 2;
        buffer[i] = first + i;
        w->expected[s.target][i] = skipped ? buffer[i] : model[i];
        if (s.kind == SUM)
            model[i] += w->size * buffer[i];
        else if (s.kind == SWAP)
            model[i] = epoch;
        else if (!fetches && s.kind != LOAD && !skipped)
            model[i] = buffer[i];
    }
    if (s.kind == STORE && s.target == w->rank)
        memcpy(&w->memory[s.start], &buffer[s.start], s.length * sizeof(int));
    if (s.kind == LOAD && s.target == w->rank)
        compare(w->memory, model, s);
    if (s.kind == SUM || (mine && s.kind != STORE && s.kind != LOAD))
        issue(w, &s);
    if (mine && fetches)
        w->fetched[w->fetches++] = s;
}

static void check_fetched(struct window *w)
{
    while (w->fetches) {
        const struct span s = w->fetched[--w->fetches];
        compare(w->buffer[s.target], w->expected[s.target], s);
    }
}

static void fence(struct window *w, int modes)
{
    if (below(16) == 0)
        usleep(below(1500));
    MPI_Win_fence(modes, w->win);
    fences++;
    check_fetched(w);
}

static void access_spans(struct window *w)
{
    static const int longest[] = {2, 2, 12, 300, 3000, INTS};
    const int kinds = epoch >= w->mixed_from && draw(w, 2) ? KINDS : PLAIN_KINDS;
    for (int target = 0; target < w->size; target++) {
        struct span s = {.target = target};
        for (int left = draw(w, SPANS + 1); left > 0 && s.start < INTS; left--) {
            s.kind = (enum kind)draw(w, kinds);
            s.origin = draw(w, w->size);
            s.length = s.kind == SWAP ? 1 : 1 + draw(w, longest[draw(w, COUNT_OF(longest))]);
            const int room = s.kind >= SUM && s.start < INTS - 500 ? 500 : INTS - s.start;
            s.length = s.length < room ? s.length : room;
            perform(w, s);
            s.start += s.length;
        }
    }
}

/* Between two fences' epochs, one rank reads under a lock what the last one left. */
static void read_locked(struct window *w)
{
    struct span s = {.kind = GET, .length = 400};
    s.origin = draw(w, w->size);
    s.target = draw(w, w->size);
    if (s.origin == w->rank)
        MPI_Win_lock(MPI_LOCK_SHARED, s.target, 0, w->win);
    perform(w, s);
    if (s.origin == w->rank)
        MPI_Win_unlock(s.target, w->win);
    check_fetched(w);
    MPI_Barrier(w->comm);
}

static void end_epoch(struct window *w)
{
    const bool pauses = draw(w, 5) == 0;
    fence(w, pauses ? MPI_MODE_NOSUCCEED : 0);
    if (pauses && epoch >= w->mixed_from && draw(w, 2))
        read_locked(w);
    if (pauses)
        fence(w, MPI_MODE_NOPRECEDE);
}

/* The last window is on a part of the world, in reverse order. */
static void open_window(int index, unsigned plan, int epochs)
{
    struct window *w = &windows[index];
    const int colour = index == WINDOWS - 1 && rank >= (int)(plan % size);
    MPI_Comm_split(WORLD, colour, index == WINDOWS - 1 ? -rank : rank, &w->comm);
    MPI_Comm_rank(w->comm, &w->rank);
    MPI_Comm_size(w->comm, &w->size);
    w->plan = plan + colour;
    w->unit = 1 << draw(w, 3);
    w->mixed_from = draw(w, 3 * epochs / 2);
    const int unit = w->rank % 2 ? 1 : w->unit;
    /* One part at a time: Open MPI 4 gives the windows of both the same file, with or without Weir.
     */
    if (colour)
        MPI_Barrier(WORLD);
    if (index == 0) {
        MPI_Win_allocate(sizeof w->model[0], unit, MPI_INFO_NULL, w->comm, &w->memory, &w->win);
    } else {
        w->memory = allocate(INTS, sizeof(int));
        MPI_Win_create(w->memory, sizeof w->model[0], unit, MPI_INFO_NULL, w->comm, &w->win);
    }
    if (!colour)
        MPI_Barrier(WORLD);
    memset(w->memory, 0, sizeof w->model[0]);
    memset(w->model, 0, sizeof w->model);
    fence(w, MPI_MODE_NOPRECEDE);
}

static void close_window(int index)
{
    struct window *w = &windows[index];
    compare(w->memory, w->model[w->rank], (struct span){LOAD, w->rank, w->rank, 0, INTS});
    MPI_Win_free(&w->win);
    MPI_Comm_free(&w->comm);
    if (index != 0)
        free(w->memory);
}

static void delay_one_link(const char *microseconds)
{
    const char *own = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
    char tag[16];
    snprintf(tag, sizeof tag, "%d", own ? atoi(own) + 1 : 0);
    setenv("MLX5_MODEL_TAG", tag, 1);
    setenv("MLX5_MODEL_DELAY_US", microseconds, 1);
    setenv("MLX5_MODEL_DELAY_FROM", "1", 1);
    setenv("MLX5_MODEL_DELAY_TO", "2", 1);
}

int main(int count, char **arguments)
{
    if (count > 3)
        delay_one_link(arguments[3]);
    start(MPI_THREAD_SINGLE);
    CHECK(count >= 3 && size <= MOST_RANKS);
    unsigned plans = seed - rank;
    const int epochs = atoi(arguments[2]);
    for (int lives = atoi(arguments[1]); lives > 0; lives--) {
        for (int i = 0; i < WINDOWS; i++)
            open_window(i, rand_r(&plans), epochs);
        for (epoch = 0; epoch < epochs; epoch++) {
            for (int i = 0; i < WINDOWS; i++)
                if (draw(&windows[i], 6))
                    access_spans(&windows[i]);
            for (int i = 0; i < WINDOWS; i++)
                end_epoch(&windows[i]);
        }
        for (int i = 0; i < WINDOWS; i++)
            close_window(i);
    }
    long all = 0;
    MPI_Reduce(&fences, &all, 1, MPI_LONG, MPI_SUM, 0, WORLD);
    if (rank == 0)
        printf("%ld fences\n", all);
    return finish();
}
