"""The folder that LimeSeg saves its cells in and loads them from.

LimeSegParams.xml         the optimiser's settings
cell_7/CellParams.xml     a cell's channel and colour
cell_7/T_1.ply            its surfels in frame 1, in LimeSeg's frame of reference
"""

import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from evoseg_fiji.core.colours import label_colour
from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Params, Surfaces
from evoseg_fiji.core.options import option
from evoseg_fiji.io.ply import read_ply, write_ply
from evoseg_fiji.io.reading import reading

SETTINGS = "LimeSegParams.xml"
SURFEL = "x y z nx ny nz"


@dataclass(frozen=True)
class State:
    """One frame of a state folder."""

    surfaces: Surfaces
    params: Params
    z_scale: float
    frame: int
    shape: tuple[int, int, int] | None
    """How far the surfels were allowed to go, as (z, y, x): normally the stack's shape."""
    names: dict[int, str]
    """Each label's folder, also of cells that have no surfels."""


def is_state(path: Path) -> bool:
    return (path / SETTINGS).is_file()


def write_state(
    folder: Path,
    surfaces: Surfaces,
    params: Params,
    z_scale: float,
    *,
    shape: tuple[int, ...] | None = None,
    channel: int = 1,
    frame: int = 1,
) -> None:
    """Create `folder`. LimeSeg shows the cells on this `channel` and `frame`, counted from 1."""
    optimiser: dict[str, object] = {
        "d_0": params.d0,
        "radiusSearch": params.d0 * params.range,
        "normalForce": params.pressure,
        "ZScale": z_scale,
    }
    for axis, size in zip("ZYX", shape or (), strict=False):
        optimiser |= {f"Min{axis}": 0, f"Max{axis}": size - 1}
    folder.mkdir()
    _write_xml(folder / SETTINGS, "LimeSegParameters", {"Version": "0.2", "Optimizer": optimiser})
    order = np.argsort(surfaces.cells, kind="stable")
    labels, starts = np.unique(surfaces.cells[order], return_index=True)
    for label, rows in zip(labels.tolist(), np.split(order, starts)[1:], strict=True):
        cell = folder / f"cell_{label}"
        cell.mkdir()
        colour = dict(zip("RGBA", (*label_colour(label), 1.0), strict=True))
        _write_xml(cell / "CellParams.xml", "CellParameters", {"channel": channel, "color": colour})
        surfels = np.hstack([surfaces.positions[rows], surfaces.normals[rows]])
        write_ply(cell / f"T_{frame}.ply", SURFEL, surfels)


def read_state(folder: Path, frame: int | None = None) -> State:
    """Read one `frame`, counted from 1; it may be left out if the folder has only one.

    `cell_7` becomes label 7. LimeSeg's `cell_0`, and cells with other names, take the labels
    after the highest.
    """
    with reading(folder / SETTINGS, "LimeSeg's settings"):
        entries = ElementTree.parse(folder / SETTINGS).iterfind("Optimizer/*")
        values = {entry.tag: float(entry.text or "") for entry in entries}
        d0, z_scale = values["d_0"], values["ZScale"]
        params = Params(d0, values["normalForce"], values["radiusSearch"] / d0)
        z, y, x = (int(values.get(f"Max{axis}", 0)) + 1 for axis in "ZYX")
    files: dict[int, dict[str, Path]] = {}
    for path in folder.glob("*/T_*.ply"):
        if match := re.fullmatch(r"T_(\d+)", path.stem):
            files.setdefault(int(match[1]), {})[path.parent.name] = path
    if not files:
        raise InputError(f"{folder} holds no cells. Save the state again after segmenting.")
    if frame is None and len(files) == 1:
        (frame,) = files
    if frame is None or frame not in files:
        listed = ", ".join(map(str, sorted(files)))
        raise InputError(
            f"{folder} has cells in the frames {listed}. Choose one with {option('frame')}."
        )
    names, clouds = _number(sorted(files[frame])), []
    for name in names.values():
        with reading(files[frame][name], f"the surfels of {name}"):
            cloud = read_ply(files[frame][name], SURFEL)
        clouds.append(cloud[np.isfinite(cloud).all(1)])
    positions, normals = (half.copy() for half in np.hsplit(np.concatenate(clouds), 2))
    cells = np.repeat(np.array(list(names), np.int32), [len(cloud) for cloud in clouds])
    shape = (z, y, x) if min(z, y, x) > 1 else None
    return State(Surfaces(positions, normals, cells), params, z_scale, frame, shape, names)


def _number(names: list[str]) -> dict[int, str]:
    numbered = {
        int(match[1]): name
        for name in names
        if (match := re.fullmatch(r"cell_([1-9]\d{0,5})", name))
    }
    others = sorted(set(names) - set(numbered.values()))
    return dict(sorted(numbered.items())) | dict(enumerate(others, max(numbered, default=0) + 1))


def _write_xml(path: Path, tag: str, content: object) -> None:
    root = _element(tag, content)
    ElementTree.indent(root)
    path.write_bytes(ElementTree.tostring(root, "UTF-8", xml_declaration=True))


def _element(tag: str, content: object) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    if isinstance(content, dict):
        element.extend([_element(*child) for child in content.items()])
    else:
        element.text = str(content)
    return element
