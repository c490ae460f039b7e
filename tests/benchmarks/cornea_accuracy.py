"""The figures of docs/cornea-accuracy.md. Needs ../shared.

    python tests/benchmarks/cornea_accuracy.py [sets] [routine] [changes] [generated] [weightings]

With no argument all parts run, which takes about seven minutes on one core.
"""

import runpy
import sys
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
from scipy import ndimage

from evoseg_fiji import analyze_cornea
from evoseg_fiji.core.progress import silent
from evoseg_fiji.core.regions import contacts
from evoseg_fiji.cornea import cells, paper
from evoseg_fiji.cornea.network import resize
from evoseg_fiji.cornea.polygons import fit_polygons
from evoseg_fiji.cornea.settings import CorneaPaperSettings, CorneaSettings, Weighting
from evoseg_fiji.cornea.survey import intensity, stretch, survey
from evoseg_fiji.cornea.synthetic import make_cornea
from evoseg_fiji.io.folders import list_images
from evoseg_fiji.io.images import read_label_array
from evoseg_fiji.io.planes import read_plane

SHARED = Path(__file__).resolve().parents[3] / "shared"
DATA = SHARED / "data" / "cornea"
SCORER = runpy.run_path(str(SHARED / "tools" / "score.py"))
score, summarise = SCORER["score_cornea_image"], SCORER["summarise_cornea"]
SETS = ("stained", "specular", "donor")


def outlined(name):
    for path in list_images(DATA / name / "images"):
        truth = read_label_array(DATA / name / "truth" / f"{path.stem}.png")
        yield intensity(read_plane(path).data), truth


def density(image, pixel_size=1.0):
    return analyze_cornea(image, pixel_size=pixel_size, generations=1).density or np.nan


def sets():
    for preset in ("auto", "paper"):
        for name in SETS:
            rows, errors = [], []
            for image, truth in outlined(name):
                field = analyze_cornea(image, pixel_size=1, preset=preset)
                rows.append(score(field.labels, dict(enumerate(field.cells["corners"], 1)), truth))
                true = 1e6 * (len(np.unique(truth)) - 1) / np.count_nonzero(truth)
                errors.append(abs((field.density or np.nan) / true - 1))
            print(preset, name, summarise(rows), f"whole image {np.nanmean(errors):.1%}")


def routine():
    for kind in ("readable", "unreadable"):
        densities = [density(path) for path in list_images(DATA / "routine" / kind)]
        print(f"{kind}: {np.isfinite(densities).sum()} of {len(densities)} get a density")


def changes():
    def scaled(image, zoom):
        return density(resize(image, tuple(round(side * zoom) for side in image.shape)), 1 / zoom)

    def blurred(image):
        radius = np.hypot(*np.ogrid[-1 : 1 : image.shape[0] * 1j, -1 : 1 : image.shape[1] * 1j])
        weight = np.clip((radius - 0.65) / 0.3, 0, 1)
        return density(image + weight * (ndimage.gaussian_filter(image, 5) - image))

    for name in SETS:
        rows = []
        for image, _ in outlined(name):
            changed = [
                density(image.max() - image),
                scaled(image, 0.7),
                scaled(image, 3),
                blurred(image),
            ]
            rows.append(np.abs(np.divide(changed, density(image)) - 1))
        for change, column in zip(
            ("inverted", "× 0.7", "× 3", "edges"), np.transpose(rows), strict=True
        ):
            under = f"{np.sum(column < 0.02)} of {len(column)} under 2%"
            print(f"{name}, {change}: mean {column.mean():.1%}, worst {column.max():.1%}, {under}")


def generated():
    for true in (800, 1500, 2500, 3500):
        corneas = [make_cornea(true, seed=seed) for seed in range(3)]
        found = np.array([density(cornea.image) for cornea in corneas])
        lattice = found.mean() / true - 1
        whole = np.mean(found / [cornea.density for cornea in corneas]) - 1
        print(f"{true}: {whole:+.2%} off the whole cells, {lattice:+.2%} off the lattice")
    for level in (0.35, 1.0):
        cornea = make_cornea(bare_share=0.2, bare_level=level)
        found = analyze_cornea(cornea.image).record["bare_percent"]
        print(
            f"bare at brightness {level}: {np.mean(cornea.truth == 0):.1%}, reported {found:.1f}%"
        )


def weightings():
    """Cells do not depend on the seed, so they are found once, and only judged ones are fitted."""
    methods = {"default": CorneaSettings()} | {
        weighting: CorneaSettings(preset="paper", paper=CorneaPaperSettings(weighting=weighting))
        for weighting in get_args(Weighting)
    }
    for name in SETS:
        rows = {}
        for image, truth in outlined(name):
            image = stretch(image)
            mosaics = {
                "auto": cells.find_cells(image, survey(image)),
                "paper": paper.find_cells(image, CorneaPaperSettings()),
            }
            for method, settings in methods.items():
                mosaic = mosaics[settings.preset]
                numbers = np.intersect1d(np.flatnonzero(mosaic.counted), mosaic.regions[truth > 0])
                mosaic = replace(mosaic, counted=np.isin(range(len(mosaic.counted)), numbers))
                answers = {}
                for seed in range(5):
                    fit = fit_polygons(mosaic, image, replace(settings, random_seed=seed), silent)
                    answers[method, seed] = [len(corners) for corners in fit.polygons]
                if method == "default":
                    first, second = contacts(mosaic.regions)
                    answers["neighbours", 0] = np.bincount(first[second > 0])[numbers]
                    answers["always 6", 0] = [6] * len(numbers)
                for (kind, seed), corners in answers.items():
                    row = score(mosaic.regions, dict(zip(numbers, corners, strict=True)), truth)
                    rows.setdefault(kind, {}).setdefault(seed, []).append(row)
        for kind, seeds in rows.items():
            scores = [summarise(images) for images in seeds.values()]
            exact, near = (
                100 * np.array([s[k] for s in scores])
                for k in ("corners_exact", "corners_within_one")
            )
            spread = f" ± {exact.std(ddof=1):.1f}" if len(exact) > 1 else ""
            print(f"{name}, {kind}: {exact.mean():.1f}{spread}, within one {near.mean():.1f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sets, routine, changes, generated, weightings)}
    for part in sys.argv[1:] or parts:
        parts[part]()
