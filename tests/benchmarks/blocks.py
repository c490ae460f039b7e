"""A run in blocks against an unblocked one with the same genes, both with no seeds.

python tests/benchmarks/blocks.py [STACK [BLOCK_CELLS]]
"""

import resource
import sys

from stacks import load

import evoseg_fiji as evo
from evoseg_fiji.tissue.measuring.agreement import compare_labels


def main(name="2000_cells", block_cells="2500"):
    (stack, truth, _), genes, labels = load(name), {}, []
    for size in (int(block_cells), 10**9):  # the smaller peak first
        result = evo.segment(stack, engine="builtin", block_cells=size, **genes)
        genes, record = result.record["genes"], result.record
        labels.append(result.labels)
        print(
            f"{record.get('blocks', 1)} blocks: {record['tissue']['cells']} cells, Jaccard "
            f"{compare_labels(result.labels, truth).cells:.3f}, peak "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB",
            flush=True,
        )
    match = compare_labels(*labels)
    print(f"Between the two: Jaccard {match.cells:.3f}, worst cell {match.jaccards.min():.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
