#!/bin/sh
# GROMACS: 864 SPC waters, PME, 500 steps.
# Debian 12 packages: gromacs
# shellcheck source=bench/applications/scratch
. "$(dirname "$0")/scratch"

cp "$inputs/water.top" .
logged gmx solvate -cs spc216 -box 3.72412 3.72412 1.86206 -o water.gro -p water.top
logged gmx grompp -f "$inputs/water.mdp" -c water.gro -p water.top -o water.tpr
logged "$@" gmx_mpi mdrun -s water.tpr -ntomp 1 -reprod -dlb no -notunepme -pin off -npme 0 -c out.gro
echo "RESULT $(md5sum <out.gro)"
