"""Running an engine on a binned stack, with everything outside it in the full stack's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from evoseg_fiji.core.model import Array, Seeds, Stack, Surfaces
from evoseg_fiji.engines.protocol import Engine, Outcome, Poll, Trial


@dataclass(frozen=True)
class Binned:
    """A stack whose voxels are blocks of `factors` (z, y, x) voxels of the full one."""

    stack: Stack
    factors: tuple[float, float, float] = (1, 1, 1)

    @property
    def spacing(self) -> Array:
        """A block's size along (z, y, x), in full xy pixels."""
        return np.multiply(self.stack.spacing, self.factors[2])

    @property
    def origin(self) -> Array:
        """The centre of the first block along (z, y, x), in full xy pixels."""
        return np.asarray(self.spacing * (0.5 - 0.5 / np.array(self.factors)))

    def voxels(self, positions: Array) -> Array:
        """The (z, y, x) indices, not rounded, of (n, 3) positions in the frame of `Surfaces`."""
        return np.asarray((positions[:, ::-1] - self.origin) / self.spacing)

    def sample(self, positions: Array) -> Array:
        """Interpolated values at (n, 3) positions in the frame of `Surfaces`."""
        voxels = self.voxels(positions).T
        return np.asarray(
            ndimage.map_coordinates(self.stack.data, voxels, np.float32, order=1, mode="nearest")
        )


class BinnedEngine:
    """Wraps an engine that was opened on `binned.stack`."""

    def __init__(self, engine: Engine, binned: Binned) -> None:
        self._engine, self._binned = engine, binned
        self.versions, self.close = engine.versions, engine.close

    def evaluate(self, trials: Sequence[Trial], poll: Poll) -> list[Outcome]:
        outcomes = self._engine.evaluate([self._shrunk(trial) for trial in trials], poll)
        return [replace(o, surfaces=self._enlarged(o.surfaces)) for o in outcomes]

    def _shrunk(self, trial: Trial) -> Trial:
        factors = np.array(self._binned.factors)
        seeds = Seeds(
            (trial.seeds.centres - (factors - 1) / 2) / factors, trial.seeds.radii / factors[2]
        )
        params = trial.params._replace(d0=trial.params.d0 / float(factors[2]))
        return replace(trial, params=params, seeds=seeds)

    def _enlarged(self, surfaces: Surfaces) -> Surfaces:
        origin = self._binned.origin[::-1].astype(np.float32)
        return replace(surfaces, positions=surfaces.positions * self._binned.factors[2] + origin)
