"""What a 3D segmentation returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from evoseg_fiji.engines.protocol import Params
from evoseg_fiji.model import Array, Seeds, Stack, Surfaces


@dataclass(frozen=True, repr=False)
class Segmentation:
    """The cells of one stack, and how they were found."""

    stack: Stack
    labels: Array
    """Indexed (z, y, x). Label k grew from seed k."""
    params: Params
    seeds: Seeds
    """The seeds as grown, after any re-centring."""
    surfaces: Surfaces
    """The engine's own surfaces in the winning run."""
    cells: pd.DataFrame
    """One row per seed: `label`, `status`, `confidence`, then the measures."""
    history: pd.DataFrame
    """One row per generation: `generation`, `evaluations`, `best_fitness`, `mean_fitness`, the
    best `d0`, `pressure` and `range`, and with truth `best_jaccard_foreground`,
    `mean_jaccard_foreground`, `best_jaccard_cells` and `mean_jaccard_cells`."""
    trials: pd.DataFrame
    """One row per evaluation: `generation`, `d0`, `pressure`, `range`, `fitness`, `ending`."""
    record: dict[str, Any]
    """The contents of `result.json`."""
    truth: Array | None = None
