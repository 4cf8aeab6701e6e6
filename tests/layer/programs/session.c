/* A window in a program that never calls MPI_Init(), and so has no MPI_COMM_SELF. */
#include "common.h"

int main(void)
{
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    int cell = -1;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Win win;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, comm, &win);
    MPI_Win_fence(0, win);
    usleep(rank * 50000); /* long enough for the other to drive the library */
    MPI_Put(&rank, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    if (rank == 0) /* the lines of two ranks can run together */
        puts(cell == 1 ? "ok" : "wrong data");
    return cell != 1 - rank;
#else
    return 1;
#endif
}
