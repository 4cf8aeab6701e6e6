from petsc4py import PETSc  # type: ignore[import]

SIDE = 100
SOLVERS = [("cg", "jacobi", 40), ("pipecg", "jacobi", 40), ("cg", "gamg", 10)]

world = PETSc.COMM_WORLD
matrix = PETSc.Mat().createAIJ([SIDE * SIDE, SIDE * SIDE], nnz=(5, 5))
# Rows are dealt out in turn, so that assembling them takes messages.
for row in range(world.rank, SIDE * SIDE, world.size):
    i, j = divmod(row, SIDE)
    around = [(i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)]
    columns = [a * SIDE + b for a, b in around if 0 <= a < SIDE and 0 <= b < SIDE]
    matrix.setValues([row], [row, *columns], [4.0] + [-1.0] * len(columns))
matrix.assemble()
solution, right = matrix.createVecs()
right.set(1)
for method, preconditioner, repeats in SOLVERS:
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.getPC().setType(preconditioner)
    solver.setTolerances(rtol=1e-8)
    for _ in range(repeats):
        solver.solve(right, solution)
    steps, norm = solver.getIterationNumber(), f"{solution.norm():.12e}"
    PETSc.Sys.Print("RESULT", method, preconditioner, steps, norm)
