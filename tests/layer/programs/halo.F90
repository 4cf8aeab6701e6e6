! Puts, gets and an accumulate between 22 fences. Define MPIF_H, USE_MPI or USE_MPI_F08.
program halo
#if defined(USE_MPI_F08)
    use mpi_f08
#define WINDOW type(MPI_Win)
#elif defined(USE_MPI)
    use mpi
#endif
#ifndef WINDOW
#define WINDOW integer
#endif
    implicit none
#if defined(MPIF_H)
    include 'mpif.h'
#endif
    integer, parameter :: n = 3000
    WINDOW :: win
    double precision, asynchronous :: cells(n), sent(n), back(n)
    integer(kind=MPI_ADDRESS_KIND) :: bytes = 8 * n, at = 0
    integer :: me, other, step, error

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
    other = 1 - me
    call MPI_Win_create(cells, bytes, 8, MPI_INFO_NULL, MPI_COMM_WORLD, win, error)
    call MPI_Win_fence(MPI_MODE_NOPRECEDE, win, error)
    do step = 1, 10
        sent = 2 * step + me
        call MPI_Put(sent, n, MPI_DOUBLE_PRECISION, other, at, n, MPI_DOUBLE_PRECISION, win, error)
        call MPI_Win_fence(0, win, error)
        if (any(cells /= 2 * step + other)) error stop 'wrong put'
        call MPI_Get(back, n, MPI_DOUBLE_PRECISION, other, at, n, MPI_DOUBLE_PRECISION, win, error)
        call MPI_Win_fence(0, win, error)
        if (any(back /= sent)) error stop 'wrong get'
    end do
    call MPI_Accumulate(sent, n, MPI_DOUBLE_PRECISION, other, at, n, MPI_DOUBLE_PRECISION, &
                        MPI_SUM, win, error)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, win, error)
    if (any(cells /= 2 * (20 + other))) error stop 'wrong sum'
    call MPI_Win_free(win, error)
    call MPI_Finalize(error)
    if (me == 0) print '(a)', 'ok'
end program halo
