"""What an edit changes in a result's images, tables and record, kept so that it can be undone."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evoseg_fiji.core.model import Array
from evoseg_fiji.core.regions import Box


class Patch(NamedTuple):
    """New values for some voxels of an image."""

    voxels: Array
    """Shape (axes, n)."""
    values: Array

    @classmethod
    def between(cls, old: Array, new: Array, box: Box | None = None) -> "Patch":
        """What turns `old` into `new`, which are the part `box` of an image."""
        voxels = np.array(np.nonzero(old != new), np.int32)
        values = new[*voxels]
        if box:
            voxels += np.array([[side.start] for side in box], np.int32)
        return cls(voxels, values)

    def inverse(self, image: Array) -> "Patch":
        """What restores `image` after this patch."""
        return Patch(self.voxels, image[*self.voxels])

    def apply(self, image: Array) -> Array:
        """Change `image` in place and return it, or a wider copy if the values do not fit."""
        if not np.can_cast(np.min_scalar_type(self.values.max(initial=0)), image.dtype):
            image = image if image.dtype in (bool, np.int32) else image.astype(np.int32)
        image[*self.voxels] = self.values
        return image


class RowPatch(NamedTuple):
    """Rebuilds a table, or a list of arrays, from its successor."""

    sources: Array
    """For each old row, its place in the successor, or -1."""
    lost: Any
    """The rows that the successor lacks."""

    @classmethod
    def between(cls, new: Any, old: Any) -> "RowPatch":
        places = {key: place for place, key in enumerate(_row_keys(new))}
        sources = np.array([places.get(key, -1) for key in _row_keys(old)], np.int32)
        lost = np.flatnonzero(sources < 0)
        return cls(sources, [old[k] for k in lost] if isinstance(old, list) else old.iloc[lost])

    def apply(self, new: Any) -> Any:
        order = np.where(self.sources < 0, len(new) + np.cumsum(self.sources < 0) - 1, self.sources)
        if isinstance(new, list):
            rows = new + self.lost
            return [rows[k] for k in order]
        # As objects, since a column's type may have changed with the edit.
        table = pd.concat(
            [t.reindex(columns=self.lost.columns).astype(object) for t in (new, self.lost)]
        )
        return table.iloc[order].astype(self.lost.dtypes).reset_index(drop=True)


def _row_keys(rows: Any) -> list[int]:
    if isinstance(rows, list):
        return [id(row) for row in rows]
    return pd.util.hash_pandas_object(rows, index=False).tolist()


class Step(NamedTuple):
    """The way back from one edit."""

    images: dict[str, Patch]
    tables: dict[str, RowPatch]
    """Like `images`, by the name of the result's attribute."""
    entries: dict[str, Any]
    """The former values of the record's entries that changed."""
    added: list[str]
    """The entries that were not there."""
    sides: Any = None
    """Where an epithelium had its lumen. It only saves time, and is not stored."""


@dataclass
class UndoStack:
    """One step for each edit of a result, the latest last."""

    steps: list[Step] = field(default_factory=list)
    highest_label: int = 0
    """The highest that any edit has seen. It outlasts an undo, so no label is used twice."""

    def to_arrays(self) -> dict[str, Any]:
        """For an `.npz` file, with no pickles. Empty if there has been no edit."""
        arrays: dict[str, Any] = {}
        steps = []
        for k, step in enumerate(self.steps):
            for name, patch in (step.images | step.tables).items():
                arrays[f"undo/{k}/{name}"] = patch[0]
            arrays |= {f"undo/{k}/{name}/values": p.values for name, p in step.images.items()}
            tables = {name: _to_json(patch.lost) for name, patch in step.tables.items()}
            steps.append([list(step.images), tables, step.entries, step.added])
        text = json.dumps([self.highest_label, steps], default=lambda value: value.tolist())
        return arrays | {"undo": np.bytes_(text)} if self.highest_label else {}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "UndoStack":
        """The inverse of `to_arrays`. Other arrays are ignored."""
        highest, stored = json.loads(arrays["undo"].item()) if "undo" in arrays else (0, [])
        steps = []
        for k, (images, tables, entries, added) in enumerate(stored):
            at = f"undo/{k}/"
            images = {n: Patch(arrays[at + n], arrays[f"{at}{n}/values"]) for n in images}
            tables = {n: RowPatch(arrays[at + n], _from_json(rows)) for n, rows in tables.items()}
            steps.append(Step(images, tables, entries, added))
        return cls(steps, highest)


def _to_json(rows: Any) -> Any:
    if isinstance(rows, list):
        return rows
    values = rows.astype(object).where(rows.notna(), None)
    return {name: [str(rows[name].dtype), values[name].tolist()] for name in rows}


def _from_json(rows: Any) -> Any:
    if isinstance(rows, list):
        return [np.array(row) for row in rows]
    return pd.DataFrame({name: pd.Series(v, dtype=dtype) for name, (dtype, v) in rows.items()})
