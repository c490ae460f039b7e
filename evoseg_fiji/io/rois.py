"""ImageJ ROIs, single or in the ROI Manager's archives.

Coordinates that go in or come out here are (y, x) with pixel centres at whole numbers. ImageJ has
those of areas at halves, and those of points at whole numbers.
"""

import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array
from evoseg_fiji.io.limits import MAX_ROI_BYTES, MAX_ROIS, check_limit
from evoseg_fiji.io.reading import reading

_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)


def read_rois(path: str | Path) -> list[ImagejRoi]:
    """The ROIs of a .roi file or a .zip, in the ROI Manager's order."""
    path = Path(path)
    fix = "Check that it is the right file."
    with reading(path, "ImageJ ROIs"):
        check_limit(path.name, path.stat().st_size, MAX_ROI_BYTES, "bytes", fix)
        if path.suffix.lower() != ".zip":
            return [_decode(path.read_bytes(), path.stem)]
        with zipfile.ZipFile(path) as archive:
            entries = [
                (entry, name.stem)
                for entry in archive.infolist()
                if (name := PurePosixPath(entry.filename)).suffix.lower() == ".roi"
                and not name.name.startswith("._")
            ]
            check_limit(path.name, len(entries), MAX_ROIS, "ROIs", fix)
            unpacked = sum(entry.file_size for entry, _ in entries)
            check_limit(path.name, unpacked, MAX_ROI_BYTES, "bytes unpacked", fix)
            rois = []
            for entry, stem in entries:
                with archive.open(entry) as file:
                    rois.append(_decode(file.read(entry.file_size), stem))
    if not rois:
        raise InputError(
            f"{path.name} holds no ROIs. Save them with the ROI Manager's More > Save."
        )
    return rois


def _decode(data: bytes, name: str) -> ImagejRoi:
    roi = ImagejRoi.frombytes(data)
    roi.name = roi.name or name
    return roi


def write_rois(path: str | Path, rois: Iterable[ImagejRoi]) -> None:
    """Write an archive for the ROI Manager, the same bytes every time. Names must differ."""
    with zipfile.ZipFile(path, "w") as archive:
        for roi in rois:
            archive.writestr(zipfile.ZipInfo(f"{roi.name}.roi"), roi.tobytes())


def polygon_roi(corners: Array, name: str) -> ImagejRoi:
    """A polygon through (y, x) corners."""
    roi = ImagejRoi.frompoints(np.asarray(corners, float)[:, ::-1] + 0.5, name=name)
    roi.roitype, roi.options = ROI_TYPE.POLYGON, ROI_OPTIONS.SUB_PIXEL_RESOLUTION
    return roi


def point_roi(points: Array, name: str) -> ImagejRoi:
    """One or more (y, x) points."""
    roi = ImagejRoi.frompoints(np.asarray(points, float)[:, ::-1], name=name)
    roi.roitype, roi.options = ROI_TYPE.POINT, ROI_OPTIONS.SUB_PIXEL_RESOLUTION
    return roi


def circle_roi(y: float, x: float, radius: float, name: str) -> ImagejRoi:
    """A circle around (y, x)."""
    left, top, size = x + 0.5 - radius, y + 0.5 - radius, 2 * radius
    return ImagejRoi(
        roitype=ROI_TYPE.OVAL,
        options=ROI_OPTIONS.SUB_PIXEL_RESOLUTION,
        name=name,
        left=int(np.floor(left)),
        top=int(np.floor(top)),
        right=int(np.ceil(left + size)),
        bottom=int(np.ceil(top + size)),
        xd=left,
        yd=top,
        widthd=size,
        heightd=size,
    )


def is_point(roi: ImagejRoi) -> bool:
    """Whether a ROI was made with the point or multi-point tool."""
    return roi.roitype == ROI_TYPE.POINT


def is_area(roi: ImagejRoi) -> bool:
    """Whether a ROI encloses something."""
    return roi.roitype in _AREAS


def roi_points(roi: ImagejRoi) -> Array:
    """The (y, x) points of a point ROI."""
    return np.asarray(roi.coordinates(), float)[:, ::-1]


def roi_box(roi: ImagejRoi) -> tuple[Array, Array]:
    """The (y, x) centre, and the height and width, of the box around an area."""
    if roi.subpixelrect:
        corner, size = np.array([roi.yd, roi.xd]), np.array([roi.heightd, roi.widthd])
    else:
        corner = np.array([roi.top, roi.left], float)
        size = np.array([roi.bottom, roi.right]) - corner
    return corner + size / 2 - 0.5, size


def roi_mask(roi: ImagejRoi, shape: tuple[int, ...]) -> Array:
    """The pixels whose centres lie in an area ROI. Composite ROIs keep their holes."""
    from skimage.draw import polygon2mask

    if not is_area(roi):
        raise InputError(f"The ROI {roi.name!r} is not an area. Draw a rectangle, oval or polygon.")
    if roi.roitype in (ROI_TYPE.OVAL, ROI_TYPE.RECT) and not roi.composite:
        centre, size = roi_box(roi)
        rows, columns = (
            np.abs(np.arange(shape[k]) - centre[k]) / max(size[k] / 2, 1e-9) for k in (0, 1)
        )
        norm = np.hypot if roi.roitype == ROI_TYPE.OVAL else np.maximum
        return np.asarray(norm(rows[:, None], columns) <= 1)
    mask = np.zeros(shape[:2], bool)
    for outline in roi.coordinates(multi=True):
        mask ^= polygon2mask(shape[:2], np.asarray(outline, float)[:, ::-1] - 0.5)
    return mask


def read_mask(path: str | Path, shape: tuple[int, ...]) -> Array:
    """The union of the area ROIs in a file, as a mask of `shape`."""
    mask = np.zeros(shape[:2], bool)
    for roi in read_rois(path):
        mask |= roi_mask(roi, shape)
    return mask


def read_points(path: str | Path) -> Array:
    """The (y, x) points of all the point ROIs in a file."""
    rois = read_rois(path)
    for roi in rois:
        if not is_point(roi):
            raise InputError(
                f"{Path(path).name}: the ROI {roi.name!r} is not a point. Use the multi-point tool."
            )
    return np.concatenate([roi_points(roi) for roi in rois])
