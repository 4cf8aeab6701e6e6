"""Prints reads of a random genome, always the same, in FASTA format."""

import random

GENOME, READ, COVERAGE = 5_000, 100, 15

# Of Python's generator, only random() is promised to stay the same in later versions.
draw = random.Random(1).random
genome = "".join("ACGT"[int(4 * draw())] for _ in range(GENOME))
for number in range(GENOME * COVERAGE // READ):
    start = int(draw() * (GENOME - READ + 1))
    print(f">{number}\n{genome[start : start + READ]}")
