"""Puts, gets and an accumulate between 22 fences, from mpi4py."""

from array import array

from mpi4py import MPI

COUNT = 3000
me = MPI.COMM_WORLD.rank
other = 1 - me


def filled(value):
    return array("d", [value] * COUNT)


cells, back = filled(0), filled(0)
window = MPI.Win.Create(cells, cells.itemsize, comm=MPI.COMM_WORLD)
window.Fence(MPI.MODE_NOPRECEDE)
for step in range(1, 11):
    sent = filled(2 * step + me)
    window.Put(sent, other)
    window.Fence()
    assert cells == filled(2 * step + other)
    window.Get(back, other)
    window.Fence()
    assert back == sent
window.Accumulate(sent, other)
window.Fence(MPI.MODE_NOSUCCEED)
assert cells == filled(2 * (20 + other))
window.Free()
if me == 0:
    print("ok")
