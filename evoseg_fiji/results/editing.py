"""The methods by which a person corrects a result, and undoes that."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array
from evoseg_fiji.core.undo import Patch, RowPatch, Step, UndoStack
from evoseg_fiji.io.images import read_label_array
from evoseg_fiji.results.saving import BaseResult

Point = Sequence[float] | Array


class Editable(BaseResult):
    """Edits change the result in place. One that is refused raises `InputError`, changing nothing.

    Points are 0-based voxels: (z, y, x), or (y, x) for a cornea. A label is never reused.
    """

    labels: Array
    cells: pd.DataFrame
    undo_stack: UndoStack
    _LOG: ClassVar[str]
    """The record's entry that lists the edits."""
    _TABLES: ClassVar[tuple[str, ...]]
    _SIZE: ClassVar[str]
    """The column with a cell's number of voxels."""

    @property
    def edits(self) -> list[dict[str, Any]]:
        """The edits so far, each with its `edit`, `labels`, `points` and `text`."""
        return list(self.record.get(self._LOG, []))

    def add(self, point: Point) -> int:
        """Add a cell that was missed, or one more inside a merged one.

        Parameters
        ----------
        point
            Anywhere well inside the new cell. A cell that is there now keeps the rest of itself.

        Returns
        -------
        int
            The new cell's label.

        Examples
        --------
        >>> import evoseg_fiji as evo
        >>> from evoseg_fiji.synthetic import make_tube
        >>> tube = make_tube(8, cell_size=14)
        >>> cells = evo.segment(tube.stack, tube.seeds, d0=1.2, pressure=0.02, range=5)
        >>> cells.delete(3)
        >>> cells.add(tube.seeds.centres[2])
        9
        >>> cells.undo()["edit"]
        'add'
        """
        at, new = self._point(point), self._next_label()
        host = int(self.labels[*at])
        text = f"Added cell {new}" + (f" inside cell {host}" if host else "")
        self._edit("add", [new], [at], text, at, new)
        return new

    def delete(self, label: int) -> None:
        """Remove the cell `label`, with its row. Its voxels become background."""
        label = self._cell(label)
        self._edit("delete", [label], [], f"Deleted cell {label}", label)

    def merge(self, kept: int, absorbed: int) -> None:
        """Join two cells that touch. The label `kept` remains."""
        kept, absorbed = self._cell(kept), self._cell(absorbed)
        if kept == absorbed:
            raise InputError(f"Cell {kept} cannot be merged with itself. Choose two cells.")
        text = f"Merged cell {absorbed} into cell {kept}"
        self._edit("merge", [kept, absorbed], [], text, kept, absorbed)

    def split(self, label: int, first: Point, second: Point) -> tuple[int, int]:
        """Divide a cell along the membrane between two points, or midway if there is none.

        Parameters
        ----------
        label
            The cell.
        first, second
            A point in each part. The part with `first` keeps the label.

        Returns
        -------
        tuple of int
            `label`, and the other part's new label.
        """
        label, new = self._cell(label), self._next_label()
        points = np.array([self._point(first), self._point(second)])
        for point in points[self.labels[*points.T] != label]:
            raise InputError(f"The point {tuple(point.tolist())} is not in cell {label}.")
        if (points[0] == points[1]).all():
            raise InputError("Both points are on one voxel. Give a point in each part of the cell.")
        text = f"Split cell {new} off cell {label}"
        self._edit("split", [label, new], list(points), text, label, points, new)
        return label, new

    def exclude(self, point: Point) -> None:
        """Mark the space around `point` as no cell: lumen or outside, or a cornea's bare patch."""
        at = self._point(point)
        host = int(self.labels[*at])
        text = f"Excluded the space at {tuple(at.tolist())}" + (
            f" from cell {host}" if host else ""
        )
        self._edit("exclude", [host] if host else [], [at], text, at)

    def paint(self, labels: ArrayLike | str | os.PathLike[str]) -> list[int]:
        """Take back this result's labels after painting in them, in Fiji or napari.

        Parameters
        ----------
        labels
            An array or a file, of the shape of `self.labels`. It is taken voxel for voxel. If it
            is `self.labels` itself, painted in place, no edit up to here can be undone.

        Returns
        -------
        list of int
            The labels that gained or lost voxels. With none, no edit is recorded.
        """
        painted = read_label_array(labels)
        if painted.squeeze().shape != self.labels.squeeze().shape:
            raise InputError(
                f"The painted labels have the shape {painted.shape}, and this result's have "
                f"{self.labels.shape}. Paint in the result's own labels."
            )
        patch = Patch.between(self.labels, painted.reshape(self.labels.shape))
        changed = np.union1d(self.labels[*patch.voxels], patch.values)
        if in_place := np.may_share_memory(painted, self.labels) or not len(changed):
            changed = self._miscounted()
        cells: list[int] = changed[changed > 0].tolist()
        if cells:
            text = f"Painted cell{'s' * (len(cells) > 1)} {', '.join(map(str, cells[:10]))}"
            text += f" and {len(cells) - 10} more" if len(cells) > 10 else ""
            self._commit("paint", cells, [], text, {} if in_place else {"labels": patch})
            if in_place:
                self.undo_stack.steps.clear()
        return cells

    def undo(self) -> dict[str, Any]:
        """Take back the latest edit, also one from before `save` and `load`; returns its entry."""
        if not self.undo_stack.steps:
            raise InputError("There is no edit to undo.")
        step, edit = self.undo_stack.steps.pop(), self.edits[-1]
        for name, patch in step.images.items():
            patch.apply(getattr(self, name))
        for name, rows in step.tables.items():
            setattr(self, name, rows.apply(getattr(self, name)))
        if "sides" in vars(self):
            vars(self)["sides"] = step.sides
        self.record |= step.entries
        for key in step.added:
            del self.record[key]
        self.unsaved = True
        return edit

    def _edit(
        self, kind: str, cells: list[int], points: list[Array], text: str, *args: Any
    ) -> None:
        self._commit(kind, cells, points, text, self._patches(kind, *args))

    def _commit(
        self, kind: str, cells: list[int], points: list[Array], text: str, patches: dict[str, Patch]
    ) -> None:
        """Apply `patches` to the images that they name, and keep the way back."""
        highest, record = max([self._next_label() - 1, *cells]), dict(self.record)
        tables = {name: getattr(self, name) for name in self._TABLES}
        sides = vars(self).get("sides")
        images = {name: patch.inverse(getattr(self, name)) for name, patch in patches.items()}
        try:
            self._apply(patches, cells)
        except BaseException:
            for name, patch in images.items():
                patch.apply(getattr(self, name))
            vars(self).update(tables)
            self.record |= record
            raise
        entry = {
            "edit": kind,
            "labels": cells,
            "points": [p.tolist() for p in points],
            "text": text,
        }
        self.record[self._LOG] = [*self.edits, entry]
        rows = {name: RowPatch.between(getattr(self, name), old) for name, old in tables.items()}
        entries = {key: old for key, old in record.items() if self.record[key] is not old}
        added = [key for key in self.record if key not in record]
        self.undo_stack.steps.append(Step(images, rows, entries, added, sides))
        self.undo_stack.highest_label, self.unsaved = highest, True

    def _next_label(self) -> int:
        return 1 + max(
            self.undo_stack.highest_label, int(self.cells["label"].to_numpy().max(initial=0))
        )

    def _sizes(self) -> "pd.Series[int]":
        return self.cells.set_index("label")[self._SIZE].fillna(0).astype(int)

    def _cell(self, label: Any) -> int:
        if not isinstance(label, Real) or not self._sizes().get(float(label), 0):
            raise InputError(f"There is no cell {label} in the labels of {self.name}.")
        return int(float(label))

    def _point(self, point: Any) -> Array:
        shape, axes = self.labels.shape, "(z, y, x)" if self.labels.ndim == 3 else "(y, x)"
        try:
            at = np.floor(np.array(point, float).reshape(len(shape)) + 0.5)
        except (TypeError, ValueError):
            raise InputError(f"A point is {axes} in 0-based voxels, not {point!r}.") from None
        if not ((at >= 0) & (at < shape)).all():
            raise InputError(f"The point {point} is outside the image, whose {axes} are {shape}.")
        return np.asarray(at, int)

    def _miscounted(self) -> Array:
        """The labels whose voxels are not as many as the table says."""
        counts = pd.Series(self.labels[self.labels > 0]).value_counts()
        excess = counts.sub(self._sizes(), fill_value=0)
        return np.asarray(excess.index[excess != 0], int)

    @abstractmethod
    def _apply(self, patches: dict[str, Patch], cells: list[int]) -> None:
        """Change the images, tables and record. With no patch, the labels are changed already."""

    @abstractmethod
    def _patches(self, kind: str, *args: Any) -> dict[str, Patch]:
        """What the edit function named `kind` would change, by the name of the image."""
