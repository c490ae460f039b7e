"""HDF5 as ilastik, PlantSeg and Fiji's HDF5 plugin save it, and Imaris files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from evoseg_fiji.core.model import Array
from evoseg_fiji.io.calibration import Calibration, convert
from evoseg_fiji.io.reading import import_extra
from evoseg_fiji.io.source import MOST_CHANNELS, Index, Source, name_axes, unnamed_axes

_IMAGE_NAMES, _LABEL_NAMES = ("raw",), ("segmentation", "label", "labels")


@contextmanager
def open_hdf5(path: Path) -> Iterator[list[Source]]:
    """Each dataset with two or more axes, in the order of their names."""
    h5py = import_extra("h5py", path)
    import_extra("hdf5plugin", path)  # LZ4, which Imaris may use, and other filters
    with h5py.File(path, "r") as file:
        if "DataSetInfo/Image" in file:
            yield [_imaris(file, path.name)]
            return
        names: list[str] = []
        file.visit(names.append)
        datasets = [file[name] for name in names if getattr(file[name], "ndim", 0) >= 2]
        yield [_dataset(dataset, path.name) for dataset in datasets]


def _dataset(dataset: Any, name: str) -> Source:
    attributes, key = dataset.attrs, dataset.name.lstrip("/")
    tags = json.loads(attributes.get("axistags", "{}")).get("axes", [])
    axes = name_axes([tag["key"] for tag in tags] or [axis.label for axis in dataset.dims])
    if "X" not in axes:
        channels_first = dataset.ndim == 4 and dataset.shape[0] <= MOST_CHANNELS < dataset.shape[3]
        axes = "CZYX" if channels_first else unnamed_axes(dataset.shape)
    calibration, origin = Calibration(), "the file's HDF5 attributes"
    sizes = [float(size) for size in attributes.get("element_size_um", [1])]
    if set(sizes) != {1}:  # all ones is what PlantSeg writes for an unknown size
        x, y, z = [*sizes[::-1], None][:3]
        calibration = Calibration(x, y, z, "µm", origin)
    elif units := json.loads(attributes.get("axis_units", "{}")):
        steps = {tag["key"]: tag.get("resolution") for tag in tags}
        x, y, z = (convert(steps.get(axis), units.get(axis), units.get("x")) for axis in "xyz")
        calibration = Calibration(x, y, z, units.get("x"), origin)
    kind = "image" if key in _IMAGE_NAMES else "labels" if key in _LABEL_NAMES else ""
    load = dataset.__getitem__
    return Source(
        name, axes, dataset.shape, dataset.dtype, load, calibration, series=key, kind=kind
    )


def _imaris(file: Any, name: str) -> Source:
    """The finest level. Arrays are padded to whole chunks, and attributes are arrays of bytes."""
    level = file["DataSet/ResolutionLevel 0"]
    info = {
        key: np.asarray(letters).tobytes().strip(b"\0").decode("utf-8", "replace")
        for key, letters in file["DataSetInfo/Image"].attrs.items()
    }
    shape = (len(level), len(level["TimePoint 0"]), *(int(info[axis]) for axis in "ZYX"))
    x, y, z = (
        (float(info[f"ExtMax{k}"]) - float(info[f"ExtMin{k}"])) / shape[-1 - k] for k in range(3)
    )
    dtype = level["TimePoint 0/Channel 0/Data"].dtype

    def load(index: Index) -> Array:
        positions = np.moveaxis(np.indices(shape[:2]), 0, -1)[index[:2]]
        volumes = [
            level[f"TimePoint {t}/Channel {c}/Data"][tuple(map(slice, shape[2:]))][index[2:]]
            for t, c in positions.reshape(-1, 2)
        ]
        return np.reshape(volumes, positions.shape[:-1] + volumes[0].shape)

    calibration = Calibration(x, y, z, info.get("Unit", "um"), "the file's Imaris metadata")
    return Source(name, "TCZYX", shape, dtype, load, calibration)
