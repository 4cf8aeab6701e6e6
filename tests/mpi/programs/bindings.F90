! Messages, collectives and a window from Fortran. Define MPIF_H, USE_MPI or USE_MPI_F08, and
! PERSISTENT if the library has MPI 4's persistent collectives.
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
    type(MPI_Request) :: request, requests(7)
    type(MPI_Datatype) :: types(2)
    type(MPI_Status) :: status
    type(MPI_Win) :: window
#else
    integer :: request, requests(7), types(2), status(MPI_STATUS_SIZE), window
#endif
    integer, parameter :: longest = 50000
    integer, asynchronous :: outgoing(longest), incoming(longest)
    integer, asynchronous :: own(2), got(14), ones(2) = 1, places(2) = [0, 1], offsets(2) = [0, 4]
    integer, asynchronous :: zeros(2) = 0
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

    ! Open MPI's bindings look into the requests of collectives that take arrays.
    own = rank + 1
    got = 0
    types = MPI_INTEGER
    call MPI_Iallgatherv(own, 1, MPI_INTEGER, got(1:2), ones, places, MPI_INTEGER, MPI_COMM_WORLD, &
                         requests(1), error)
    call MPI_Ialltoallv(own, ones, places, MPI_INTEGER, got(3:4), ones, places, MPI_INTEGER, &
                        MPI_COMM_WORLD, requests(2), error)
    call MPI_Ialltoallw(own, ones, offsets, types, got(5:6), ones, offsets, types, MPI_COMM_WORLD, &
                        requests(3), error)
    call MPI_Igatherv(own, 1, MPI_INTEGER, got(7:8), ones, places, MPI_INTEGER, 0, MPI_COMM_WORLD, &
                      requests(4), error)
    call MPI_Iscatterv(own, ones, places, MPI_INTEGER, got(9:10), 1, MPI_INTEGER, 1, &
                       MPI_COMM_WORLD, requests(5), error)
    call MPI_Ireduce_scatter(own, got(11:12), ones, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                             requests(6), error)
    call MPI_Iallgather(own, 1, MPI_INTEGER, got(13:14), 1, MPI_INTEGER, MPI_COMM_WORLD, &
                        requests(7), error)
    call MPI_Waitany(7, requests, i, status, error)
    call MPI_Waitall(7, requests, MPI_STATUSES_IGNORE, error)
    if (any(got /= [1, 2, 1, 2, 1, 2, peer, 2 * peer, 2, 0, 3, 0, 1, 2])) error stop 'wrong blocks'

#if defined(PERSISTENT)
    ! They also write into persistent ones, even if those move nothing.
    call MPI_Allgatherv_init(own, 0, MPI_INTEGER, got(1:2), zeros, places, MPI_INTEGER, &
                             MPI_COMM_WORLD, MPI_INFO_NULL, requests(1), error)
    call MPI_Allgatherv_init(own, 1, MPI_INTEGER, got(3:4), ones, places, MPI_INTEGER, &
                             MPI_COMM_WORLD, MPI_INFO_NULL, requests(2), error)
    do round = 1, 3
        got = 0
        call MPI_Startall(2, requests, error)
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
        if (any(got(1:4) /= [0, 0, 1, 2])) error stop 'wrong persistent blocks'
    end do
    call MPI_Request_free(requests(1), error)
    call MPI_Request_free(requests(2), error)
#endif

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
