"""An MPI program with a repeatable pattern: each rank fills its neighbour's receives out of order."""

import random

from mpi4py import MPI

DEPTH = 200
world = MPI.COMM_WORLD
left, right = (world.rank - 1) % world.size, (world.rank + 1) % world.size
order = random.Random(1).sample(range(DEPTH), DEPTH)
for _ in range(10):
    requests = [world.Irecv(bytearray(8), left, tag) for tag in range(DEPTH)]
    world.Barrier()
    for tag in order:
        world.Send(bytes(8), right, tag)
    MPI.Request.Waitall(requests)
