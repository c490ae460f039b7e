"""Pixel sizes that the user has saved under the names of their instruments."""

import json
from pathlib import Path

import platformdirs

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.options import option


def instruments_file() -> Path:
    """In the user's own configuration folder."""
    return platformdirs.user_config_path("evoseg-fiji", appauthor=False) / "instruments.json"


def saved_instruments() -> dict[str, float]:
    """Each instrument's pixel width in µm, by its name."""
    try:
        return {name: float(um) for name, um in json.loads(instruments_file().read_bytes()).items()}
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{instruments_file()} is damaged ({error}). Mend or delete it.") from None


def save_instrument(name: str, pixel_size: float, *, overwrite: bool = False) -> None:
    """Remember a pixel width in µm. Another value under this name needs `overwrite`."""
    saved, name = saved_instruments(), name.strip()
    if not name or not pixel_size > 0:
        raise InputError("An instrument needs a name, and a pixel size above 0.")
    if saved.get(name, pixel_size) != pixel_size and not overwrite:
        raise InputError(
            f"{name} is saved with {saved[name]:g} µm. To change that, use "
            f"{option('overwrite', 'overwrite=True')}."
        )
    _write(saved | {name: pixel_size})


def remove_instrument(name: str) -> None:
    """Forget an instrument. Results keep the pixel size that they were made with."""
    pixel_size_of(name)
    _write({other: um for other, um in saved_instruments().items() if other != name})


def pixel_size_of(name: str, given: float | None = None) -> float:
    """The instrument's pixel size. A `given` one must agree, or stands in if none is saved here."""
    saved = saved_instruments()
    if (size := saved.get(name, given)) is None:
        known = f"There are: {', '.join(saved)}." if saved else "There is none yet."
        raise InputError(
            f"No instrument is saved as {name!r}. {known} Save one with "
            "`evoseg instrument save NAME PIXEL_SIZE`."
        )
    if given not in (None, size):
        raise InputError(
            f"{name} has a pixel size of {size:g} µm, not {given:g}. Give either "
            f"{option('instrument')} or {option('pixel_size')}."
        )
    return size


def _write(instruments: dict[str, float]) -> None:
    path = instruments_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".new").write_text(json.dumps(instruments, indent=1), encoding="utf-8")
    path.with_suffix(".new").replace(path)
