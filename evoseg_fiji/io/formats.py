"""Opens an image file with the library that knows its format."""

import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array
from evoseg_fiji.core.options import option
from evoseg_fiji.io.calibration import Calibration
from evoseg_fiji.io.hdf5 import open_hdf5
from evoseg_fiji.io.ome_zarr import is_zarr, open_zarr
from evoseg_fiji.io.reading import import_extra, reading
from evoseg_fiji.io.source import Index, Source, name_axes
from evoseg_fiji.io.tiff import open_tiff


@contextmanager
def _open_picture(path: Path) -> Iterator[list[Source]]:
    """PNG, JPEG and BMP. Their dpi is a printing resolution, so they have no calibration."""
    from PIL import Image

    Image.preinit()  # or else Pillow would load all its formats to find these
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            picture = Image.open(path, formats=("PNG", "JPEG", "BMP", "TIFF"))
        except Image.DecompressionBombError as error:
            raise InputError(f"{path.name} is too large. Crop it. {error}") from error
    with picture:
        if picture.format == "TIFF":  # under another format's name
            with open_tiff(path) as sources:
                yield sources
            return
        grey = len(picture.getbands()) == 1

        def load(index: Index) -> Array:
            if grey:
                return np.array(picture)[index]
            if picture.format != "PNG":
                return np.array(picture.convert("RGB"))[index]
            from imagecodecs import png_decode  # Pillow would cut 16-bit colour to 8 bits

            data = png_decode(path.read_bytes())
            return data[..., [0, 0, 0] if data.shape[-1] == 2 else [0, 1, 2]][index]

        shape: tuple[int, ...] = (picture.height, picture.width)
        palette = None
        if picture.mode == "P" and picture.palette is not None:
            swatches = Image.frombytes("P", (256, 1), bytes(range(256)))
            swatches.putpalette(picture.palette)
            palette = np.array(swatches.convert("RGB"))[0]
        axes, shape = ("YX", shape) if grey else ("YXS", (*shape, 3))
        dtype = np.dtype(np.uint16 if picture.mode.startswith("I") else np.uint8)
        yield [Source(path.name, axes, shape, dtype, load, palette=palette)]


@contextmanager
def _open_czi(path: Path) -> Iterator[list[Source]]:
    with import_extra("czifile", path).CziFile(path) as czi:
        metadata = ElementTree.fromstring(czi.metadata())
        x, y, z = (
            float(metadata.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") or 0) * 1e6
            for axis in "XYZ"
        )
        # czifile has had two interfaces; the later one, for Python 3.12 and up, has scenes.
        if hasattr(czi, "scenes"):
            scenes = [_whole(path, s.axes, s, s.asarray) for s in czi.scenes.values()]
        elif czi.subblock_directory[0].compression in (5, 6):
            raise InputError(
                f"{path.name} is compressed with Zstandard, which czifile reads only on Python "
                "3.12 or later. Use that, or save the image as TIFF."
            )
        else:
            by_scene: dict[int, list[Any]] = {}
            for block in czi.filtered_subblock_directory:
                start = dict(zip(block.axes, block.start, strict=True))
                by_scene.setdefault(start.get("S", 0), []).append(block)
            scenes = [_czi_scene(path, by_scene[scene]) for scene in sorted(by_scene)]
        calibration = Calibration(x, y, z, "µm", "the file's CZI metadata")
        yield [replace(scene, calibration=calibration) for scene in scenes]


def _czi_scene(path: Path, blocks: list[Any]) -> Source:
    """One scene on a canvas of its own size; czifile would put all of them on the stage's."""
    corner = np.min([block.start for block in blocks], axis=0)
    shape = np.max([np.add(block.start, block.shape) for block in blocks], axis=0) - corner

    def load(index: Index) -> Array:
        data = np.zeros(shape, blocks[0].dtype[-2:])
        for block in blocks:
            start = block.start - corner
            data[tuple(map(slice, start, start + block.shape))] = block.data_segment().data()
        return np.array(data[index])

    axes = name_axes(blocks[0].axes.replace("S", "P").replace("0", "S"))
    return Source(path.name, axes, tuple(shape.tolist()), np.dtype(blocks[0].dtype[-2:]), load)


def _whole(path: Path, axes: Any, image: Any, read: Callable[[], Array]) -> Source:
    """An image that its library reads all at once."""
    return Source(
        path.name, name_axes(axes), image.shape, image.dtype, lambda i: np.array(read()[i])
    )


@contextmanager
def _open_lif(path: Path) -> Iterator[list[Source]]:
    with import_extra("liffile", path).LifFile(path) as lif:
        sources = []
        for image in lif.images:
            metres = [image.coords.get(axis, ()) for axis in "XYZ"]
            x, y, z = ((at[1] - at[0]) * 1e6 if len(at) > 1 else None for at in metres)
            source = replace(
                _whole(path, image.dims, image, partial(image.asarray, out="memmap")),
                calibration=Calibration(x, y, z, "µm", "the file's LIF metadata"),
                series=image.name,
                kind="image" if z else "",  # snapshots beside stacks are passed over
            )
            sources += _positions(source)
        yield sources


@contextmanager
def _open_nd2(path: Path) -> Iterator[list[Source]]:
    with import_extra("nd2", path).ND2File(path) as nd2:
        # An axis that was never calibrated is given a size of 1.
        channels = getattr(nd2.metadata, "channels", None)
        known = channels[0].volume.axesCalibrated if channels else (False,) * 3
        x, y, z = (size if ok else None for size, ok in zip(nd2.voxel_size(), known, strict=True))
        source = Source(
            path.name,
            name_axes(nd2.sizes),
            nd2.shape,
            nd2.dtype,
            lambda index: np.asarray(nd2.to_dask()[index].compute(scheduler="synchronous")),
            Calibration(x, y, z, "µm", "the file's ND2 metadata"),
        )
        yield _positions(source)


def _positions(source: Source) -> list[Source]:
    """A series for each stage position or tile."""
    if source.axes.count("P") != 1:
        return [source]
    axis = source.axes.index("P")
    shape = (*source.shape[:axis], 1, *source.shape[axis + 1 :])

    def load(position: int, index: Index) -> Array:
        return source.load((*index[:axis], position, *index[axis + 1 :]))

    return [replace(source, shape=shape, load=partial(load, k)) for k in range(source.shape[axis])]


_OPENERS = {
    **dict.fromkeys((".tif", ".tiff", ".btf", ".tf8", ".lsm"), open_tiff),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), _open_picture),
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".hd5", ".ims"), open_hdf5),
    ".czi": _open_czi,
    ".lif": _open_lif,
    ".nd2": _open_nd2,
    ".zarr": open_zarr,
}
IMAGE_SUFFIXES = frozenset(_OPENERS)


@contextmanager
def _open_all(path: Path) -> Iterator[dict[int, Source]]:
    with reading(path, "an image"):
        opener = open_zarr if is_zarr(path) else _OPENERS.get(path.suffix.lower())
        if opener is None:
            raise InputError(
                f"{path.name} is not of a known image format ({', '.join(_OPENERS)}). "
                f"Save it as TIFF or, if it lists images, give it as {option('sheet')}."
            )
        with opener(path) as sources:
            if not sources:
                raise InputError(f"{path.name} holds no image.")
            yield dict(enumerate(sources, 1))


def _candidates(sources: dict[int, Source], labels: bool) -> dict[int, str]:
    kind = "labels" if labels else "image"
    fitting = {number: source for number, source in sources.items() if source.kind == kind}
    return {number: source.series for number, source in (fitting or sources).items()}


def list_series(path: Path, labels: bool = False) -> dict[int, str]:
    """The images in a file, or its `labels`: each one's name, which may be empty, by its number."""
    if path.is_dir() and not is_zarr(path):
        return {1: ""}
    with _open_all(path) as sources:
        return _candidates(sources, labels)


@contextmanager
def open_file(path: Path, series: int | None = None, labels: bool = False) -> Iterator[Source]:
    """Open an image file. Any failure to decode it, now or on loading, is an `InputError`.

    `series` counts from 1. It is not needed if the file has one image or, for `labels`, one label
    image.
    """
    with _open_all(path) as sources:
        numbers = list(_candidates(sources, labels)) if series is None else [series]
        if len(numbers) > 1 or numbers[0] not in sources:
            listed = "; ".join(
                f"{number}: {source.series} {source.shape}" for number, source in sources.items()
            )
            cause = f"has no series {series}"
            if series is None:
                cause = f"holds {len(sources)} separate images (series)"
            raise InputError(
                f"{path.name} {cause}. Say which one to use with {option('series')}. "
                f"{textwrap.shorten(listed, 600)}"
            )
        yield sources[numbers[0]]
