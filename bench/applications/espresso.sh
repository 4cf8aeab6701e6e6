#!/bin/sh
# Quantum ESPRESSO: SCF of silicon.
# Debian 12 packages: quantum-espresso quantum-espresso-data
# shellcheck source=bench/applications/scratch
. "$(dirname "$0")/scratch"

zcat /usr/share/doc/quantum-espresso/examples/EPW/sic/pp/Si.pz-vbc.UPF.gz >Si.UPF
logged "$@" pw.x -in "$inputs/silicon.in"
sed -n 's/^!/RESULT/p' log
