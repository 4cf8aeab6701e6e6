#!/bin/sh
# NWChem: CCSD of water, over Global Arrays and ARMCI-MPI (passive-target one-sided).
# Debian 12 packages: nwchem-openmpi
# shellcheck source=bench/applications/scratch
. "$(dirname "$0")/scratch"

export NWCHEM_BASIS_LIBRARY=/usr/share/nwchem/libraries/
cp "$inputs/water.nw" .
logged "$@" nwchem.openmpi water.nw
awk '/Total SCF energy|CCSD total energy/ { printf "RESULT %.10f\n", $NF }' log
