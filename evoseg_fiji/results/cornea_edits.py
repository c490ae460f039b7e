"""The edits of a cornea's field, as methods of its result."""

from typing import Any, cast

from evoseg_fiji.core.model import Array
from evoseg_fiji.core.undo import Patch
from evoseg_fiji.cornea import edits as cornea
from evoseg_fiji.cornea.field import Field
from evoseg_fiji.cornea.pipeline import analyze_field
from evoseg_fiji.cornea.update import settings_of, update_field, with_masks
from evoseg_fiji.results.editing import Editable


class CorneaEdits(Editable):
    """The edits of one field of a cornea."""

    _LOG, _TABLES, _SIZE = "corrections", ("cells", "polygons"), "area_px"

    def _patches(self, kind: str, *args: Any) -> dict[str, Patch]:
        if kind != "delete":
            self._find_regions()
        patches: dict[str, Patch] = getattr(cornea, kind)(self, *args)
        return patches

    def _commit(
        self, kind: str, cells: list[int], points: list[Array], text: str, patches: dict[str, Patch]
    ) -> None:
        if kind == "paint":
            self._find_regions()
        super()._commit(kind, cells, points, text, with_masks(cast(Field, self), patches))

    def _apply(self, patches: dict[str, Patch], cells: list[int]) -> None:
        update_field(cast(Field, self), patches, cells)

    def _find_regions(self) -> None:
        """Format 1 lacks the uncounted cells, which give those at the rim their corners."""
        field = cast(Field, self)
        if field.regions is None:
            found = analyze_field(field.plane, settings_of(field)).regions
            field.regions = cornea.regions_around(field.labels, found)
