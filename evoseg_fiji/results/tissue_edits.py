"""The edits of 3D cells, as methods of their result."""

from typing import Any, cast

import numpy as np

from evoseg_fiji.core.undo import Patch
from evoseg_fiji.results.editing import Editable
from evoseg_fiji.tissue.editing import edits as tissue
from evoseg_fiji.tissue.editing.update import apply_patch, update_tables
from evoseg_fiji.tissue.model import Tissue


class TissueEdits(Editable):
    """The edits of 3D cells."""

    _LOG, _TABLES, _SIZE = "edits", ("cells", "contacts"), "voxels"

    def regrow(self, label: int) -> None:
        """Evolve the parameters of the cell `label` again, for it alone. Each call tries others."""
        label = self._cell(label)
        self._edit("regrow", [label], [], f"Regrew cell {label}", label, len(self.edits))

    def _patches(self, kind: str, *args: Any) -> dict[str, Patch]:
        if kind in ("add", "regrow"):
            steps = zip(reversed(self.edits), reversed(self.undo_stack.steps), strict=False)
            voxels = [s.images["labels"].voxels for edit, s in steps if edit["edit"] == "exclude"]
            args += (np.hstack(voxels) if voxels else None,)
        return {"labels": getattr(tissue, kind)(self, *args)}

    def _apply(self, patches: dict[str, Patch], cells: list[int]) -> None:
        if patches:
            apply_patch(cast(Tissue, self), patches["labels"], cells)
        else:
            box = tuple(slice(0, size) for size in self.labels.shape)
            update_tables(cast(Tissue, self), {*cells, *self.cells["label"]}, box, cells)
