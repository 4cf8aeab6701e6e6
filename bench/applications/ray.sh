#!/bin/sh
# Ray: assembles a genome from its reads, by a great many small messages and probes.
# Debian 12 packages: ray
# shellcheck source=bench/applications/scratch
. "$(dirname "$0")/scratch"

# Whatever its input, Ray idles for ten seconds by time(), in case a rank has seeds to merge. None
# has, without -merge-seeds. So on every stack it gets a time() that runs a thousand times as fast.
gcc -O2 -shared -fPIC "$inputs/fast_time.c" -o fast_time.so
python3 "$inputs/reads.py" >reads.fasta
# shellcheck disable=SC2016
logged "$@" sh -c 'LD_PRELOAD="${LD_PRELOAD-} $PWD/fast_time.so" exec "$@"' - \
    Ray -k 21 -s reads.fasta -o out -disable-network-test \
    -bloom-filter-bits 0 -hash-table-buckets 65536
python3 "$inputs/contigs.py" <out/Contigs.fasta
