#!/bin/sh
# OpenCoarrays: a Jacobi halo in Fortran, by coarray puts, sync all and co_sum.
# Debian 12 packages: libcoarrays-openmpi-dev gfortran
# shellcheck source=bench/applications/scratch
. "$(dirname "$0")/scratch"

libraries=/usr/lib/$(gcc -print-multiarch)/open-coarrays/openmpi/lib
mpif90.openmpi -O2 -fcoarray=lib "$inputs/jacobi.f90" -o jacobi -L"$libraries" -lcaf_openmpi
logged "$@" ./jacobi
sed 's/^ *//' log
