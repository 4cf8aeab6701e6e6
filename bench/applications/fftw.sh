#!/bin/sh
# FFTW: 3-D transforms of 32^3 and 96^3, forth and back.
# Debian 12 packages: libfftw3-mpi-dev libfftw3-dev
# shellcheck source=bench/applications/scratch
. "$(dirname "$0")/scratch"

mpicc.openmpi -O2 "$inputs/transforms.c" -o transforms -lfftw3_mpi -lfftw3 -lm
"$@" ./transforms
