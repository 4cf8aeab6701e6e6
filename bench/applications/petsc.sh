#!/bin/sh
# PETSc: off-rank MatAssembly of a 2-D Laplacian, then cg, pipecg and GAMG.
# PETSC_OPTIONS='-sf_type window' makes it use fences.
# Debian 12 packages: python3-petsc4py-real
# shellcheck source=bench/applications/scratch
. "$(dirname "$0")/scratch"

PETSC_DIR=/usr/lib/petscdir/petsc3.18/$(gcc -print-multiarch)-real
"$@" env PETSC_DIR="$PETSC_DIR" PYTHONPATH="$PETSC_DIR/lib/python3/dist-packages" \
    /usr/bin/python3 "$inputs/laplacian.py"
