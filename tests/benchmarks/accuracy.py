"""Mean per-cell Jaccard of the default search, and of what it competes with.

python tests/benchmarks/accuracy.py table [STACK...]   against the other methods
python tests/benchmarks/accuracy.py tries [STACK...]   against 100 random tries picked with truth
"""

import sys

import numpy as np
from scipy import ndimage
from skimage.segmentation import expand_labels, watershed
from stacks import NAMES, load

import evoseg_fiji as evo
from evoseg_fiji.core.regions import ball_diameter
from evoseg_fiji.tissue.labelling.labels import surfaces_to_labels
from evoseg_fiji.tissue.measuring.agreement import compare_labels


def jaccard(labels, truth):
    return compare_labels(labels, truth, by_id=True).cells


def random_tries(seeds, count):
    """Over wider bounds than the search's own."""
    radius = np.median(seeds.radii)
    for u, v, w in np.random.default_rng(0).random((count, 3)).tolist():
        yield {"d0": radius * 0.18 * 4**u, "pressure": 0.04 * v, "range": 14**w}


def pinned(stack, seeds, **options):
    try:
        return evo.segment(stack, seeds, engine="builtin", max_surfels=400_000, **options)
    except evo.InputError:  # no cell survived
        return None


def gaps_closed(result):
    d0, stack = result.params.d0, result.stack
    return surfaces_to_labels(result.surfaces, stack.data.shape, stack.z_scale, d0 / 2, d0=d0)


def watersheds(stack, seeds, truth):
    """At three blurs, with the background as one more marker or masked out.

    They are told where it is: all that is a third of a radius from the true cells.
    """
    radius, markers = np.median(seeds.radii), np.zeros(stack.data.shape, np.int32)
    markers[tuple(seeds.centres.round().astype(int).T)] = np.arange(len(seeds)) + 1
    markers = expand_labels(markers, radius / 2, stack.spacing)
    far = ndimage.distance_transform_edt(truth == 0, sampling=stack.spacing) > radius / 3
    for blur in (0.1, 0.2, 0.4):
        sigmas = blur * radius / np.array(stack.spacing)
        image = ndimage.gaussian_filter(stack.data.astype("f4"), sigmas)
        yield watershed(image, np.where(far, len(seeds) + 1, markers)) % (len(seeds) + 1)
        yield watershed(image, markers, mask=~far)


def table(names):
    print("| Stack | Default | First guess | Paper's fitness | Hand-set | Watershed |")
    for name in names or NAMES:
        stack, truth, seeds = load(name)
        result = evo.segment(stack, seeds, engine="builtin")
        guess = pinned(stack, seeds, **result.record["first_guess"])
        tries = (pinned(stack, seeds, raw=True, **params) for params in random_tries(seeds, 12))
        largest = max(filter(None, tries), key=lambda r: np.count_nonzero(r.labels))
        diameter = ball_diameter(np.median(np.bincount(truth.ravel())[1:]) * stack.z_scale)
        by_hand = pinned(stack, seeds, raw=True, d0=0.05 * diameter, pressure=0.015, range=2)
        found = result.labels, guess.labels, gaps_closed(largest), gaps_closed(by_hand)
        flooded = max(jaccard(labels, truth) for labels in watersheds(stack, seeds, truth))
        scores = [*(jaccard(labels, truth) for labels in found), flooded]
        print(f"| {name} |", " | ".join(f"{score:.3f}" for score in scores), "|", flush=True)


def tries(names):
    print("| Stack | First guess | Winner, random seeds 0 to 2 | Best try | Median try |")
    for name in names or ["organoid", "worm", "thick_tube"]:
        stack, truth, seeds = load(name)
        results = [evo.segment(stack, seeds, engine="builtin", random_seed=k) for k in range(3)]
        guess = jaccard(pinned(stack, seeds, **results[0].record["first_guess"]).labels, truth)
        winners = ", ".join(f"{jaccard(result.labels, truth):.3f}" for result in results)
        runs = (pinned(stack, seeds, **params) for params in random_tries(seeds, 100))
        scores = [jaccard(run.labels, truth) if run else 0 for run in runs]
        row = f"{guess:.3f} | {winners} | {max(scores):.3f} | {np.median(scores):.3f}"
        print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    {"table": table, "tries": tries}[sys.argv[1]](sys.argv[2:])
