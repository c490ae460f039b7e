"""Parameters that won on one stack, lent to others: `--params-from` and `--search-from`."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.settings import updated
from evoseg_fiji.export.output import read_record
from evoseg_fiji.io.images import inspect_image
from evoseg_fiji.tissue.settings import SegmentSettings


@dataclass(frozen=True)
class Sibling:
    """The winning parameters of an earlier result."""

    params: dict[str, float]
    pixel_size: float | None
    pin: bool
    """Whether they are used as they are, or the search starts at them."""
    overridden: Collection[str] = ()
    """The settings that the user gave as well, and that win."""

    @classmethod
    def read(cls, path: Path, *, pin: bool, overridden: Collection[str] = ()) -> Self:
        """From a `result.json`, or the folder that holds one."""
        record = read_record(path)
        try:
            params = {name: record["params"][name] for name in ("d0", "pressure", "range")}
        except (KeyError, TypeError):
            raise InputError(
                f"{path} has no params. Give the result.json of a segmentation."
            ) from None
        return cls(params, record.get("pixel_size"), pin, overridden)

    def lend(
        self, settings: SegmentSettings, image: Path, own: Collection[str]
    ) -> tuple[SegmentSettings, str]:
        """The image's settings with these parameters, but for its `own`, and any notice.

        D_0 is in pixels, so it is converted to stay the same length in µm.
        """
        size, params, notice = settings.pixel_size, dict(self.params), ""
        with suppress(InputError):  # The job itself will report a damaged file.
            size = size or inspect_image(image).pixel_size
        if size and self.pixel_size:
            params["d0"] *= self.pixel_size / size
        elif size or self.pixel_size:
            notice = "D_0 stays as it is in pixels, as only one of the two pixel sizes is known."
        values: dict[str, Any] = params if self.pin else {"start_from": list(params.values())}
        lent = {name: v for name, v in values.items() if name not in {*own, *self.overridden}}
        return updated(settings, lent), notice
