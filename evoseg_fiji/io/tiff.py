"""TIFF in its dialects: plain, BigTIFF, ImageJ, OME and LSM."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from evoseg_fiji.core.model import Array
from evoseg_fiji.io.calibration import Calibration, convert
from evoseg_fiji.io.source import MOST_CHANNELS, Index, Source, shared_palette


@contextmanager
def open_tiff(path: Path) -> Iterator[list[Source]]:
    """The images in a TIFF file."""
    with tifffile.TiffFile(path) as tiff:
        ome = ElementTree.fromstring(tiff.ome_metadata) if tiff.ome_metadata else None
        images = [] if ome is None else ome.findall(".//{*}Pixels")
        sources = []
        for place, series in enumerate(_all_series(tiff)):
            _check_whole(tiff, series)
            source = Source(
                path.name,
                _axes(series),
                series.shape,
                series.dtype,
                partial(_load, tiff, series),
                _calibration(tiff, series.keyframe, images[place] if place < len(images) else None),
                _palettes(tiff, series),
                len({plane.parent for plane in series if plane}) if series.is_multifile else 1,
                series.name,
                chunks=tuple(
                    n if a in "YXS" else 1 for a, n in zip(_axes(series), series.shape, strict=True)
                ),
            )
            sources.append(source)
        yield sources


def _axes(series: Any) -> str:
    """The letters of `Source.axes`. Samples that are neither RGB nor alpha are channels."""
    axes = "".join(a if a in "TZCYXS" else "Q" if a in "QI" else "P" for a in series.axes)
    page = series.keyframe
    if axes.endswith("QYX") and series.shape[-1] <= MOST_CHANNELS < series.shape[-2]:
        return axes[:-3] + "YXC"
    grey = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and not any(page.extrasamples)
    if "C" not in axes and (grey or page.samplesperpixel > 4):
        return axes.replace("S", "C")
    return axes


def _all_series(tiff: Any) -> list[Any]:
    first, *others = tiff.series
    others = [s for s in others if not s.keyframe.is_reduced]  # thumbnails
    if (
        others
        and not tiff.is_ome
        and all(s.shape == first.shape == s.keyframe.shape for s in others)
    ):
        pages = [s.keyframe for s in (first, *others)]  # a stack written plane by plane
        shape = (len(pages), *first.shape)
        return [tifffile.TiffPageSeries(pages, shape, first.dtype, "Q" + first.axes)]
    return [first, *others]


def _check_whole(tiff: Any, series: Any) -> None:
    """tifffile reads as much of a cut file as it can, which would pass for a thinner stack."""
    handle, layout = tiff.filehandle, tiff.tiff
    if tiff.is_imagej and not tiff.is_ome:
        planes = series.size // series.keyframe.size
        if planes < (promised := tiff.imagej_metadata.get("images", 1)):
            raise EOFError(f"it has {planes} of its {promised} planes")
    if series.dataoffset is not None and series.dataoffset + series.nbytes > handle.size:
        raise EOFError("the pixels end early")
    if series.kind in ("generic", "uniform"):
        handle.seek(tiff.pages.next_page_offset)
        if struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))[0]:
            raise EOFError(f"it ends after plane {len(tiff.pages)}")
    if tiff.is_shaped and min(math.prod(m["shape"]) for m in tiff.shaped_metadata) > series.size:
        raise EOFError("planes are missing")


def _load(tiff: Any, series: Any, index: Index) -> Array:
    """Read only the planes asked for, so that one frame of a long film is cheap."""
    if series.dataoffset is not None and not series.is_multifile:
        stored = series.dtype.newbyteorder(tiff.byteorder)
        mapped = np.memmap(tiff.filehandle.path, stored, "r", series.dataoffset, series.shape)
        return np.array(mapped[index], dtype=series.dtype)
    outer = next(
        n for n in range(series.ndim) if math.prod(series.shape[n:]) == series.keyframe.size
    )
    numbers = np.arange(math.prod(series.shape[:outer])).reshape(series.shape[:outer])
    numbers = np.asarray(numbers[index[:outer]])
    inner = np.broadcast_to(0, series.shape[outer:])[index[outer:]].shape
    data = np.empty(numbers.shape + inner, series.dtype)
    for place, number in np.ndenumerate(numbers):
        page = series[int(number)]
        if page is None:
            raise EOFError(f"plane {number + 1} is missing")
        handle = page.parent.filehandle
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > handle.size:
            raise EOFError(f"plane {number + 1} ends early")
        if handle.closed:  # another file of a multi-file OME-TIFF
            handle.open()
        data[place] = page.asarray().reshape(series.shape[outer:])[index[outer:]]
        if page.parent is not tiff:
            handle.close()
    return data


def _palettes(tiff: Any, series: Any) -> Array | None:
    if tiff.is_imagej:  # its palettes are display LUTs, and the values remain the intensities
        return None
    palette = _palette(series.keyframe)
    if palette is None or series.ndim != 3 or len(series) != series.shape[0]:
        return palette
    return shared_palette([_palette(page.aspage()) if page else palette for page in series])


def _palette(page: Any) -> Array | None:
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
        return np.asarray(page.colormap.T)
    white_is_zero = page.tags.valueof("PhotometricInterpretation") == 0
    if white_is_zero and page.dtype.kind == "u" and page.bitspersample <= 16:
        return np.arange(2**page.bitspersample, dtype=page.dtype)[::-1, None]
    return None


def _calibration(tiff: Any, page: Any, ome: ElementTree.Element | None) -> Calibration:
    if ome is not None and {"PhysicalSizeX", "PhysicalSizeZ"} & ome.attrib.keys():
        unit = ome.get("PhysicalSizeXUnit", "µm")
        x, y, z = (
            convert(float(ome.get(key, 0)), ome.get(f"{key}Unit", "µm"), unit)
            for key in ("PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ")
        )
        return Calibration(x, y, z, unit, "the file's OME metadata")
    if tiff.is_lsm:
        x, y, z = (tiff.lsm_metadata[f"VoxelSize{axis}"] * 1e6 for axis in "XYZ")
        return Calibration(x, y, z, "µm", "the file's LSM metadata")
    width, height = (_pixel_edge(page, tag) for tag in ("XResolution", "YResolution"))
    tag_unit = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}.get(page.tags.valueof("ResolutionUnit"))
    if tiff.is_imagej:
        stated = tiff.imagej_metadata
        unit = str(stated.get("unit", tag_unit or "pixel"))
        return Calibration(
            width or (1.0 if unit.startswith("pixel") else None),
            convert(height, stated.get("yunit", unit), unit),
            convert(stated.get("spacing"), stated.get("zunit", unit), unit),
            unit,
            "the file's ImageJ calibration",
        )
    return Calibration(width, height, None, tag_unit, "the file's TIFF resolution")


def _pixel_edge(page: Any, tag: str) -> float | None:
    pixels, length = page.tags.valueof(tag, (0, 0))
    return length / pixels if pixels else None
