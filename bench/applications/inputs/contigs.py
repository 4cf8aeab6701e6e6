"""Prints the length and a digest of each sequence of a FASTA file, whichever strand it gives."""

import hashlib
import sys

COMPLEMENT = str.maketrans("ACGT", "TGCA")

strands = ["".join(record.splitlines()[1:]) for record in sys.stdin.read().split(">")[1:]]
for contig in sorted(min(strand, strand.translate(COMPLEMENT)[::-1]) for strand in strands):
    print("RESULT", len(contig), hashlib.sha256(contig.encode()).hexdigest()[:16])
