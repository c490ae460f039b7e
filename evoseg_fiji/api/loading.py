"""`load`: a result folder as the object that made it."""

from pathlib import Path

from evoseg_fiji.api.inputs import Image, PathLike, readable
from evoseg_fiji.core.errors import InputError
from evoseg_fiji.export.cornea import read_field
from evoseg_fiji.export.folders import RECORD
from evoseg_fiji.export.state import LABELS, StoredResult
from evoseg_fiji.export.tissue import read_measured, read_tissue
from evoseg_fiji.results.cornea import CorneaField, PooledCornea
from evoseg_fiji.results.editing import Editable
from evoseg_fiji.results.measurement import Measurement
from evoseg_fiji.results.segmentation import Segmentation


def load(
    folder: PathLike, *, image: Image | None = None
) -> Segmentation | Measurement | CorneaField | PooledCornea:
    """Open a saved result, of this version or an earlier one.

    Whatever has been painted in its `labels.tif` is taken back, as one edit.

    Parameters
    ----------
    folder
        The result's own folder, such as `out/gland`, or its `result.json`.
    image
        The analysed image, if it has moved. Without it the result still opens, and whatever needs
        the pixels raises `InputError`.

    Returns
    -------
    Segmentation | Measurement | CorneaField | PooledCornea
        The kind of object that was saved. A pool has those of its fields that lie beside it.

    Examples
    --------
    >>> import evoseg_fiji as evo
    >>> from evoseg_fiji.synthetic import make_tube
    >>> folder = evo.measure(make_tube(8, cell_size=12).truth, z_scale=2).save("out")
    >>> len(evo.load(folder).cells)
    8
    """
    folder = Path(folder).resolve()
    folder = folder.parent if folder.name == RECORD else folder
    if not (folder / RECORD).is_file():
        inside = [record.parent.name for record in sorted(folder.glob(f"*/{RECORD}"))]
        advice = f" Choose one of those in it: {', '.join(inside[:5])}." if inside else ""
        raise InputError(f"{folder} is not a result's folder: it has no {RECORD}.{advice}")
    stored, source = StoredResult(folder), None if image is None else readable(image)
    record = stored.record
    result: Segmentation | Measurement | CorneaField | PooledCornea
    if "fields" in record:
        places = [folder.parent / field["sample"] for field in record["fields"]]
        fields = [load(place) for place in places if (place / RECORD).is_file()]
        result = PooledCornea(record, tuple(f for f in fields if isinstance(f, CorneaField)))
    elif "density" in record:
        result = CorneaField(**vars(read_field(stored, source)))
    elif "params" in record:
        result = Segmentation(**vars(read_tissue(stored, source)))
    elif "tissue" in record:
        result = Measurement(**vars(read_measured(stored, source)))
    else:
        raise InputError(f"{folder / RECORD} was not written by evoseg.")
    result.stored_in(folder)
    if LABELS in stored.edited and isinstance(result, Editable) and (folder / LABELS).exists():
        result.paint(folder / LABELS)
    return result
