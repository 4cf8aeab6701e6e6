! Messages, a reduction and a window from Fortran. Define MPIF_H, USE_MPI or USE_MPI_F08.
program bindings
#if defined(USE_MPI_F08)
    use mpi_f08
#elif defined(USE_MPI)
    use mpi
#endif
    implicit none
#if defined(MPIF_H)
    include 'mpif.h'
#endif
#if defined(USE_MPI_F08)
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    type(MPI_Win) :: window
#else
    integer :: request, status(MPI_STATUS_SIZE), window
#endif
    integer, parameter :: longest = 50000
    integer, asynchronous :: outgoing(longest), incoming(longest)
    integer :: rank, peer, round, length, received, i, error
    integer(kind=MPI_ADDRESS_KIND) :: bytes = 4 * longest, origin = 0

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    peer = 1 - rank

    do round = 1, 100
        length = 5 * round * round
        outgoing(:length) = [(i + round + rank, i = 1, length)]
        call MPI_Irecv(incoming, longest, MPI_INTEGER, MPI_ANY_SOURCE, round, MPI_COMM_WORLD, &
                       request, error)
        call MPI_Send(outgoing, length, MPI_INTEGER, peer, round, MPI_COMM_WORLD, error)
        call MPI_Wait(request, status, error)
        call MPI_Get_count(status, MPI_INTEGER, received, error)
        if (received /= length) error stop 'wrong count'
        if (any(incoming(:length) /= outgoing(:length) - rank + peer)) error stop 'wrong payload'
    end do

    call MPI_Allreduce(outgoing, incoming, longest, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, error)
    if (any(incoming /= outgoing - rank + 1)) error stop 'wrong reduction'

    incoming = 0
    call MPI_Win_create(incoming, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
    call MPI_Win_fence(0, window, error)
    call MPI_Put(outgoing, longest, MPI_INTEGER, peer, origin, longest, MPI_INTEGER, window, error)
    call MPI_Win_fence(0, window, error)
    if (any(incoming /= outgoing - rank + peer)) error stop 'wrong window'
    call MPI_Win_free(window, error)

    call MPI_Finalize(error)
    if (rank == 0) print '(a)', 'ok'
end program bindings
