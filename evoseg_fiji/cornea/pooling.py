"""Pools fields of one cornea from their records alone, so that stored results can take part."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from evoseg_fiji.cornea.indices import Tally, indices
from evoseg_fiji.cornea.result import PooledCornea
from evoseg_fiji.errors import InputError

_PER_FIELD = [
    "sample",
    "readable",
    "cells",
    "density",
    "density_with_bare",
    "bare_percent",
    "cv_percent",
    "hexagonality_percent",
    "pixel_size",
    "scale_source",
]


def pool_records(records: Sequence[dict[str, Any]], name: str) -> PooledCornea:
    """The indices of all counted cells together. Unreadable fields are listed and left out."""
    if not records:
        raise InputError(f"There are no fields to pool for {name}.")
    settings = records[0]["settings"]
    for setting in ("min_density", "preset"):
        if any(record["settings"][setting] != settings[setting] for record in records):
            raise InputError(f"The fields of {name} differ in {setting}. Give them all the same.")
    readable = [record for record in records if record["readable"]]
    figures = indices([Tally.of_record(record) for record in readable], settings["min_density"])
    doubts = [record["doubt"] for record in readable if record["doubt"]]
    if doubts:
        figures |= {"verdict": "undecided", "reason": doubts[0]}
    sizes = {record["pixel_size"] for record in readable or records}
    sources = dict.fromkeys(record["scale_source"] for record in readable or records)
    record = {"format": 1, "sample": name, "date": date.today().isoformat(), **figures}
    record |= {
        "pixel_size": sizes.pop() if len(sizes) == 1 else None,
        "scale_source": "; ".join(sources),
        "restricted_to_roi": any(field["restricted_to_roi"] for field in records),
        "edits": {
            kind: sum(field["edits"][kind] for field in records) for kind in records[0]["edits"]
        },
        "fields": [{key: field[key] for key in _PER_FIELD} for field in records],
        "settings": settings,
        "versions": records[0]["versions"],
    }
    return PooledCornea(record)
