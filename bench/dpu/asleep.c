/*
 * The host's processor time between starting an MPI_Ialltoall and waiting for it, with every rank
 * asleep. Rounds with no collective take turns with those, since a sleep itself takes some time,
 * and the service thread has a timer. Prints one line of JSON.
 *
 * usage: asleep BYTES ROUNDS MILLISECONDS, where BYTES go from each rank to each other
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { WARM_UP_ROUNDS = 3 };

/* Microseconds of the sleeping thread, and of all others; and how often those were switched out. */
enum figure { OWN_US, OTHERS_US, OTHERS_WAKES, FIGURES };

static int rank, ranks;
static size_t block;
static unsigned char *input, *output;

static double clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void take_figures(double figures[FIGURES], double sign)
{
    struct rusage all, own;
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &own);
    const double thread = clock_us(CLOCK_THREAD_CPUTIME_ID);
    figures[OTHERS_US] += sign * (clock_us(CLOCK_PROCESS_CPUTIME_ID) - thread);
    figures[OWN_US] += sign * thread;
    figures[OTHERS_WAKES] += sign * (double)(all.ru_nvcsw - own.ru_nvcsw);
}

static void sleep_for(long milliseconds, double figures[FIGURES])
{
    take_figures(figures, -1);
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL);
    take_figures(figures, 1);
}

static unsigned char pattern(int round, int from, int to)
{
    return (unsigned char)(1 + (round * 31 + from * 7 + to) % 255);
}

static int has_arrived(int round)
{
    for (size_t i = 0; i < (size_t)ranks * block; i++)
        if (((volatile unsigned char *)output)[i] != pattern(round, (int)(i / block), rank))
            return 0;
    return 1;
}

/* Returns whether the data was in place before any call, and the first test then found the end. */
static int run_round(int round, long milliseconds, double figures[FIGURES], double *calls_us)
{
    MPI_Request request;
    int ended;
    for (int to = 0; to < ranks; to++)
        memset(input + (size_t)to * block, pattern(round, rank, to), block);
    MPI_Barrier(MPI_COMM_WORLD);
    double before = clock_us(CLOCK_THREAD_CPUTIME_ID);
    MPI_Ialltoall(input, (int)block, MPI_BYTE, output, (int)block, MPI_BYTE, MPI_COMM_WORLD,
                  &request);
    *calls_us += clock_us(CLOCK_THREAD_CPUTIME_ID) - before;
    sleep_for(milliseconds, figures);
    const int arrived = has_arrived(round);
    before = clock_us(CLOCK_THREAD_CPUTIME_ID);
    MPI_Test(&request, &ended, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    *calls_us += clock_us(CLOCK_THREAD_CPUTIME_ID) - before;
    if (!has_arrived(round)) {
        fprintf(stderr, "asleep: rank %d has a wrong result\n", rank);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return arrived && ended;
}

static void print_figures(const char *name, const double figures[FIGURES], double count)
{
    printf("\"%s\": {\"own_us\": %.1f, \"others_us\": %.1f, \"wakes\": %.2f}, ", name,
           figures[OWN_US] / count, figures[OTHERS_US] / count, figures[OTHERS_WAKES] / count);
}

int main(int count, char **words)
{
    if (count != 4) {
        fputs("usage: asleep BYTES ROUNDS MILLISECONDS\n", stderr);
        return 2;
    }
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    block = (size_t)atol(words[1]);
    const int rounds = atoi(words[2]);
    const long milliseconds = atol(words[3]);
    input = calloc((size_t)ranks, block);
    output = calloc((size_t)ranks, block);
    if (!input || !output)
        MPI_Abort(MPI_COMM_WORLD, 1);
    struct {
        double busy[FIGURES], idle[FIGURES], calls_us, complete;
    } sums = {0}, ignored = {0};
    for (int round = -WARM_UP_ROUNDS; round < 0; round++)
        run_round(round + WARM_UP_ROUNDS + rounds, 4 * milliseconds, ignored.busy,
                  &ignored.calls_us);
    for (int round = 0; round < rounds; round++) {
        sums.complete += run_round(round, milliseconds, sums.busy, &sums.calls_us);
        MPI_Barrier(MPI_COMM_WORLD);
        sleep_for(milliseconds, sums.idle);
    }
    MPI_Allreduce(MPI_IN_PLACE, &sums, sizeof sums / sizeof(double), MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    if (rank == 0) {
        const double all = (double)rounds * ranks;
        printf("{");
        print_figures("collective", sums.busy, all);
        print_figures("nothing", sums.idle, all);
        printf("\"calls_us\": %.1f, \"complete\": %.3f}\n", sums.calls_us / all,
               sums.complete / all);
    }
    free(input);
    free(output);
    return MPI_Finalize();
}
