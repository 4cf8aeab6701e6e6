#!/bin/sh
# OpenFOAM: icoFoam's cavity, 64 x 64, 200 steps.
# Debian 12 packages: openfoam openfoam-examples
# shellcheck source=bench/applications/scratch
. "$(dirname "$0")/scratch"

ranks=$(echo "$*" | sed -n 's/.* -np* \([0-9]*\).*/\1/p')
export WM_PROJECT_DIR=/usr/share/openfoam
cp -r /usr/share/doc/openfoam-examples/examples/incompressible/icoFoam/cavity/cavity/* .
sed -i 's/(20 20 1)/(64 64 1)/' system/blockMeshDict
sed -i -e 's/^deltaT.*/deltaT 0.001;/' -e 's/^endTime .*/endTime 0.2;/' \
    -e 's/^writeInterval.*/writeInterval 200;/' system/controlDict
cat >system/decomposeParDict <<DICTIONARY
FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }
numberOfSubdomains $ranks;
method simple;
coeffs { n ($ranks 1 1); }
DICTIONARY
logged blockMesh
logged decomposePar
logged "$@" icoFoam -parallel
echo "RESULT $(cat processor*/0.2/U processor*/0.2/p | md5sum) $(grep -c 'Solving for p' log)"
