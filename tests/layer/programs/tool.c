/* A PMPI tool that counts puts and fences. With BY_DLSYM it looks up the next MPI_Win_fence. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

static int put_calls, fence_calls;

int MPI_Put(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
            MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win)
{
    put_calls++;
    return PMPI_Put(origin, origin_count, origin_type, rank, displacement, count, type, win);
}

int MPI_Win_fence(int modes, MPI_Win win)
{
    fence_calls++;
#ifdef BY_DLSYM
    int (*next)(int, MPI_Win) = dlsym(RTLD_NEXT, "MPI_Win_fence");
    return next(modes, win);
#else
    return PMPI_Win_fence(modes, win);
#endif
}

int MPI_Finalize(void)
{
    printf("the tool saw %d puts and %d fences\n", put_calls, fence_calls);
    return PMPI_Finalize();
}
