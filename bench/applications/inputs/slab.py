"""Poisson's equation with seven points. Each rank has a few planes of the grid."""

import numpy
from petsc4py import PETSc  # type: ignore[import]

SIDE, PLANES_A_RANK, SOLVES = 192, 4, 3

world = PETSc.COMM_WORLD
shape = (PLANES_A_RANK * world.size, SIDE, SIDE)
own = PLANES_A_RANK * SIDE * SIDE
rows = numpy.arange(world.rank * own, (world.rank + 1) * own, dtype=PETSc.IntType)
z, y, x = numpy.unravel_index(rows, shape)
steps = numpy.array([-SIDE * SIDE, -SIDE, -1, 0, 1, SIDE, SIDE * SIDE], dtype=PETSc.IntType)
inside = numpy.stack(
    [z > 0, y > 0, x > 0, x >= 0, x < SIDE - 1, y < SIDE - 1, z < shape[0] - 1], axis=1
)
starts = numpy.concatenate([[0], inside.sum(axis=1).cumsum()]).astype(PETSc.IntType)
columns = (rows[:, None] + steps)[inside]
values = numpy.broadcast_to(numpy.where(steps, -1.0, 6.0), inside.shape)[inside]
matrix = PETSc.Mat().createAIJ([(own, None), (own, None)], csr=(starts, columns, values))

solution, right = matrix.createVecs()
right.set(1)
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("pipecg")
solver.getPC().setType("jacobi")
solver.setTolerances(rtol=1e-8)
for _ in range(SOLVES):
    solver.solve(right, solution)
PETSc.Sys.Print("RESULT", solver.getIterationNumber(), f"{solution.norm():.10e}")
