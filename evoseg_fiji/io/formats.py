"""Opens an image file with the library that knows its format."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array
from evoseg_fiji.io.calibration import Calibration, convert
from evoseg_fiji.io.reading import reading
from evoseg_fiji.io.source import Index, Source, name_axes
from evoseg_fiji.io.tiff import open_tiff


def _extra(module: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"Reading {path.name} needs the package {module}. Install the extra "
            "evoseg-fiji[formats], or save the image as TIFF."
        ) from error


@contextmanager
def _open_picture(path: Path) -> Iterator[Source]:
    """PNG, JPEG and BMP. Their dpi is a printing resolution, so they have no calibration."""
    from PIL import Image

    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            picture = Image.open(path, formats=("PNG", "JPEG", "BMP", "TIFF"))
        except Image.DecompressionBombError as error:
            raise InputError(f"{path.name} is too large. Crop it. {error}") from error
    with picture:
        if picture.format == "TIFF":  # under another format's name
            with open_tiff(path) as source:
                yield source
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

        shape = (picture.height, picture.width)
        palette = None
        if picture.mode == "P" and picture.palette is not None:
            swatches = Image.frombytes("P", (256, 1), bytes(range(256)))
            swatches.putpalette(picture.palette)
            palette = np.array(swatches.convert("RGB"))[0]
        yield Source(
            path.name,
            "YX" if grey else "YXS",
            shape if grey else (*shape, 3),
            np.dtype(np.uint16 if picture.mode.startswith("I") else np.uint8),
            load,
            palette=palette,
        )


@contextmanager
def _open_czi(path: Path) -> Iterator[Source]:
    with _extra("czifile", path).CziFile(path) as czi:
        metadata = ElementTree.fromstring(czi.metadata())
        x, y, z = (
            float(metadata.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") or 0) * 1e6
            for axis in "XYZ"
        )
        # czifile has had two interfaces; the later one, for Python 3.12 and up, has scenes.
        image = _only(list(czi.scenes.values()), path) if hasattr(czi, "scenes") else czi
        axes = image.axes if image is not czi else czi.axes.replace("S", "P").replace("0", "S")
        if image is czi and czi.subblock_directory[0].compression in (5, 6):
            raise InputError(
                f"{path.name} is compressed with Zstandard, which czifile reads only on Python "
                "3.12 or later. Use that, or save the image as TIFF."
            )
        options = {"max_workers": 1} if image is czi else {}  # its threads swallow errors
        yield Source(
            path.name,
            name_axes(axes),
            image.shape,
            image.dtype,
            lambda index: np.array(image.asarray(**options)[index]),
            Calibration(x, y, z, "µm", "the file's CZI metadata"),
        )


@contextmanager
def _open_lif(path: Path) -> Iterator[Source]:
    with _extra("liffile", path).LifFile(path) as lif:
        images = list(lif.images)
        image = _only([i for i in images if i.sizes.get("Z", 1) > 1] or images, path)
        metres = [image.coords.get(axis, ()) for axis in "XYZ"]
        x, y, z = ((at[1] - at[0]) * 1e6 if len(at) > 1 else None for at in metres)
        yield Source(
            path.name,
            name_axes(image.dims),
            image.shape,
            image.dtype,
            lambda index: np.array(image.asarray(out="memmap")[index]),
            Calibration(x, y, z, "µm", "the file's LIF metadata"),
        )


@contextmanager
def _open_nd2(path: Path) -> Iterator[Source]:
    with _extra("nd2", path).ND2File(path) as nd2:
        # An axis that was never calibrated is given a size of 1.
        channels = getattr(nd2.metadata, "channels", None)
        known = channels[0].volume.axesCalibrated if channels else (False,) * 3
        x, y, z = (size if ok else None for size, ok in zip(nd2.voxel_size(), known, strict=True))
        yield Source(
            path.name,
            name_axes(nd2.sizes),
            nd2.shape,
            nd2.dtype,
            lambda index: np.asarray(nd2.to_dask()[index].compute(scheduler="synchronous")),
            Calibration(x, y, z, "µm", "the file's ND2 metadata"),
        )


@contextmanager
def _open_zarr(path: Path) -> Iterator[Source]:
    """The finest level of an OME-Zarr image, versions 0.4 and 0.5."""
    group = _extra("zarr", path).open_group(path, mode="r")
    if "bioformats2raw.layout" in group.attrs.get("ome", group.attrs):
        group = _only([child for name, child in group.groups() if name.isdigit()], path)
    pyramids = group.attrs.get("ome", group.attrs).get("multiscales")
    if not pyramids:
        raise InputError(f"{path.name} is not an OME-Zarr image. Give the folder of one image.")
    pyramid = pyramids[0]
    finest = pyramid["datasets"][0]
    array = group[finest["path"]]
    axes = name_axes(axis["name"] for axis in pyramid["axes"])
    scale = np.ones(len(axes))
    for owner in (finest, pyramid):
        for transformation in owner.get("coordinateTransformations", ()):
            scale *= transformation.get("scale", 1)
    units = {a: axis.get("unit") for a, axis in zip(axes, pyramid["axes"], strict=True)}
    sizes = dict(zip(axes, scale, strict=True))
    x, y, z = (convert(sizes.get(axis), units.get(axis), units["X"]) for axis in "XYZ")
    calibration = Calibration(x, y, z, units["X"], "the file's OME-Zarr metadata")
    if units["X"] is None and x == z == 1:  # the format demands a scale, known or not
        calibration = Calibration()
    yield Source(path.name, axes, array.shape, array.dtype, array.__getitem__, calibration)


def _only(images: list[Any], path: Path) -> Any:
    if len(images) != 1:
        raise InputError(
            f"{path.name} holds {len(images)} separate images (series). Save the one you want as "
            "a TIFF of its own."
        )
    return images[0]


_OPENERS = {
    **dict.fromkeys((".tif", ".tiff", ".btf", ".tf8", ".lsm"), open_tiff),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), _open_picture),
    ".czi": _open_czi,
    ".lif": _open_lif,
    ".nd2": _open_nd2,
    ".zarr": _open_zarr,
}
IMAGE_SUFFIXES = frozenset(_OPENERS)


@contextmanager
def open_file(path: Path) -> Iterator[Source]:
    """Open an image file. Any failure to decode it, now or on loading, is an `InputError`."""
    with reading(path, "an image"):
        opener = _OPENERS.get(path.suffix.lower())
        if opener is None:
            raise InputError(
                f"{path.name} is not of a known image format ({', '.join(_OPENERS)}). "
                "Save it as TIFF."
            )
        with opener(path) as source:
            yield source
