"""Objects, buffers and windows from mpi4py, which runs MPI_THREAD_MULTIPLE. Two ranks."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, peer = world.rank, 1 - world.rank
assert MPI.Query_thread() == MPI.THREAD_MULTIPLE

for number in range(100):
    request = world.isend([rank] * number**2, peer, tag=number)
    assert world.mprobe(source=MPI.ANY_SOURCE, tag=number).recv() == [peer] * number**2
    request.wait()
if rank == 0:
    world.ssend("synchronous", peer)
else:
    assert world.recv(source=peer) == "synchronous"
assert world.allgather({"rank": rank}) == [{"rank": 0}, {"rank": 1}]

outgoing, incoming = array("i", [rank + 1] * 100000), array("i", [0] * 100000)
world.Allreduce(outgoing, incoming)
assert set(incoming) == {3}

window = MPI.Win.Create(incoming, comm=world)
window.Fence()
window.Put(outgoing, peer)
window.Fence()
assert set(incoming) == {peer + 1}
window.Free()

window = MPI.Win.Allocate_shared(1, comm=world.Split_type(MPI.COMM_TYPE_SHARED))
window.Fence()
window.tomemory()[0] = rank + 1
window.Fence()
assert window.Shared_query(peer)[0][0] == peer + 1
window.Free()

if rank == 0:
    print("ok")
