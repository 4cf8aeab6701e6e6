#!/bin/sh
# PETSc, pipelined CG: a thin 3-D slab, with a large halo for each rank's rows, as in strong scaling.
# Debian 12 packages: python3-petsc4py-real python3-numpy
# shellcheck source=bench/applications/scratch
. "$(dirname "$0")/scratch"

PETSC_DIR=/usr/lib/petscdir/petsc3.18/$(gcc -print-multiarch)-real
"$@" env PETSC_DIR="$PETSC_DIR" PYTHONPATH="$PETSC_DIR/lib/python3/dist-packages" \
    OPENBLAS_NUM_THREADS=1 /usr/bin/python3 "$inputs/slab.py"
