#include <fftw3-mpi.h>

static void forth_and_back(ptrdiff_t n, int rounds)
{
    MPI_Comm world = MPI_COMM_WORLD;
    ptrdiff_t planes, first, room = fftw_mpi_local_size_3d(n, n, n, world, &planes, &first);
    ptrdiff_t points = planes * n * n;
    fftw_complex *a = fftw_alloc_complex(room), *b = fftw_alloc_complex(room);
    fftw_plan forth = fftw_mpi_plan_dft_3d(n, n, n, a, b, world, FFTW_FORWARD, FFTW_ESTIMATE);
    fftw_plan back = fftw_mpi_plan_dft_3d(n, n, n, b, a, world, FFTW_BACKWARD, FFTW_ESTIMATE);
    for (ptrdiff_t i = 0; i < points; i++) {
        a[i][0] = (i + first * n * n) % 17;
        a[i][1] = 1;
    }
    for (int round = 0; round < rounds; round++) {
        fftw_execute(forth);
        fftw_execute(back);
        for (ptrdiff_t i = 0; i < points; i++) {
            a[i][0] /= n * n * n;
            a[i][1] /= n * n * n;
        }
    }
    double mine = 0, sum;
    for (ptrdiff_t i = 0; i < points; i++)
        mine += a[i][0] * (i % 5);
    MPI_Reduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, world);
    int rank;
    MPI_Comm_rank(world, &rank);
    if (rank == 0)
        printf("RESULT %td %.15e\n", n, sum);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    fftw_mpi_init();
    forth_and_back(32, 1000);
    forth_and_back(96, 30);
    return MPI_Finalize();
}
