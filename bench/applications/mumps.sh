#!/bin/sh
# MUMPS: its simple test on a 3-D Laplacian of 22^3.
# Debian 12 packages: mumps-test
# shellcheck source=bench/applications/scratch
. "$(dirname "$0")/scratch"

# The order, the number of entries, the entries, and the right-hand side.
awk -v n=22 'BEGIN {
    order = n * n * n
    print order
    print 7 * order - 6 * n * n
    for (row = 1; row <= order; row++) {
        print row, row, 6.0
        for (step = 1; step < order; step *= n) {
            place = int((row - 1) / step) % n
            if (place > 0) print row, row - step, -1.0
            if (place < n - 1) print row, row + step, -1.0
        }
    }
    for (row = 1; row <= order; row++) print 1.0
}' >matrix
"$@" sh -c 'exec /usr/lib/mumps/dsimpletest <matrix' >log
sed -n 's/.*Solution is//p' log |
    awk '{ for (i = 1; i <= NF; i++) sum += $i; printf "RESULT %d %.10e\n", NF, sum }'
