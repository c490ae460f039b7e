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
        yield [dataset_source(dataset, path.name) for dataset in datasets]


def dataset_source(dataset: Any, name: str) -> Source:
    """An HDF5 dataset, or the Zarr array that PlantSeg writes in its place."""
    attributes, key, shape = dataset.attrs, dataset.name.lstrip("/"), dataset.shape
    tags = json.loads(attributes.get("axistags", "{}")).get("axes", [])
    labels = [axis.label for axis in getattr(dataset, "dims", ())]
    axes = name_axes([tag["key"] for tag in tags] or labels)
    calibration, origin = Calibration(), "the dataset's attributes"
    if (sizes := attributes.get("element_size_um")) is not None:
        x, y, z = [*sizes[::-1], None][:3]
        calibration = Calibration(x, y, z, "µm", origin)
    elif units := json.loads(attributes.get("axis_units", "{}")):
        steps = {tag["key"]: tag.get("resolution") for tag in tags}
        x, y, z = (convert(steps.get(axis), units.get(axis), units.get("x")) for axis in "xyz")
        calibration = Calibration(x, y, z, units.get("x"), origin)
    return Source(
        name,
        axes if "X" in axes else _usual_axes(shape),
        shape,
        dataset.dtype,
        dataset.__getitem__,
        _unless_all_ones(calibration),
        series=key,
        kind="image" if key in _IMAGE_NAMES else "labels" if key in _LABEL_NAMES else "",
    )


def _usual_axes(shape: tuple[int, ...]) -> str:
    """Where a dataset names no axes, PlantSeg has channels first, and ilastik last."""
    if len(shape) == 4 and shape[0] <= MOST_CHANNELS < shape[3]:
        return "CZYX"
    if len(shape) == 5 and shape[4] <= MOST_CHANNELS:
        return "TZYXC"
    return "YXS" if len(shape) == 3 and shape[2] <= 4 else unnamed_axes(shape)


def _unless_all_ones(size: Calibration) -> Calibration:
    """These programs write a voxel of 1 × 1 × 1 when they do not know its size."""
    return Calibration() if size.width == size.height == (size.depth or 1) == 1 else size


def _imaris(file: Any, name: str) -> Source:
    """The finest level, whose arrays are padded to whole chunks."""
    level = file["DataSet/ResolutionLevel 0"]
    first = level["TimePoint 0/Channel 0"]
    info = {
        key: np.asarray(letters).tobytes().strip(b"\0").decode("utf-8", "replace")
        for group in (first, file["DataSetInfo/Image"])
        for key, letters in group.attrs.items()
    }
    sizes = (int(info[f"ImageSize{axis}"]) for axis in "ZYX")
    shape = (len(level), len(level["TimePoint 0"]), *sizes)
    x, y, z = (
        (float(info[f"ExtMax{k}"]) - float(info[f"ExtMin{k}"])) / shape[-1 - k] for k in range(3)
    )

    def load(index: Index) -> Array:
        positions = np.moveaxis(np.indices(shape[:2]), 0, -1)[index[:2]]
        volumes = [
            level[f"TimePoint {t}/Channel {c}/Data"][tuple(map(slice, shape[2:]))][index[2:]]
            for t, c in positions.reshape(-1, 2)
        ]
        return np.reshape(volumes, positions.shape[:-1] + volumes[0].shape)

    calibration = Calibration(x, y, z, info.get("Unit", "um"), "the file's Imaris metadata")
    return Source(name, "TCZYX", shape, first["Data"].dtype, load, _unless_all_ones(calibration))
