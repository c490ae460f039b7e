"""The tables of one field: its cells, and their fitness over the generations."""

import numpy as np
import pandas as pd

from evoseg_fiji.core.model import Array
from evoseg_fiji.core.regions import contacts
from evoseg_fiji.cornea.mosaic import Mosaic, areas_of
from evoseg_fiji.cornea.polygons import Fit

_STRIP = 256  # rows at a time, to bound memory


def cell_table(
    mosaic: Mosaic, labels: Array, fit: Fit, edited: Array, pixel_size: float | None
) -> pd.DataFrame:
    """One row per label. Neighbours are all touching regions, whether they are counted or not."""
    count, scale = len(fit.polygons) + 1, pixel_size or np.nan
    first, second = contacts(mosaic.regions)
    neighbours = np.bincount(first[second > 0], minlength=len(mosaic.counted))
    areas = areas_of(labels, count)[1:]
    y, x = _coordinate_sums(labels, count)[:, 1:] / areas
    columns = {
        "label": np.arange(1, count),
        "corners": np.array([len(corners) for corners in fit.polygons], int),
        "neighbours": neighbours[mosaic.counted],
        "area_px": areas,
        "area_um2": areas * scale**2,
        "x_px": x.round(2),
        "y_px": y.round(2),
        "fitness": fit.history[:, -1].round(4),
        "added_by_user": edited[mosaic.counted],
    }
    return pd.DataFrame(columns)


def _coordinate_sums(labels: Array, count: int) -> Array:
    sums = np.zeros((2, count))
    for top in range(0, len(labels), _STRIP):
        strip = labels[top : top + _STRIP]
        y, x = np.indices(strip.shape, float).reshape(2, -1)
        sums += [np.bincount(strip.ravel(), values, count) for values in (y + top, x)]
    return sums


def history_table(fit: Fit) -> pd.DataFrame:
    """The cells' best fitness in each generation: its mean, and its 10th and 90th percentile."""
    columns = ["generation", "mean_fitness", "low_fitness", "high_fitness"]
    if not fit.polygons:
        return pd.DataFrame(columns=columns)
    generations = np.arange(fit.history.shape[1])
    values = (generations, fit.history.mean(0), *np.percentile(fit.history, [10, 90], axis=0))
    return pd.DataFrame(dict(zip(columns, values, strict=True)))
