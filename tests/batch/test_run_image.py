"""One image that is in memory, as Fiji's menus run it."""

import numpy as np
import pytest

from evoseg_fiji.batch import run_image
from evoseg_fiji.core.errors import InputError
from evoseg_fiji.cornea.settings import CorneaSettings
from evoseg_fiji.cornea.synthetic import make_cornea
from evoseg_fiji.io.source import array_source

SETTINGS = CorneaSettings(pixel_size=1, generations=2)


def test_an_open_image_is_saved_loaded_again_and_guarded_like_a_file(tmp_path):
    pixels = make_cornea(2500, shape=(200, 200)).image
    image, roi, shown = array_source(pixels, planar=True), np.ones(pixels.shape, bool), []
    first = run_image(image, tmp_path, SETTINGS, roi=roi, on_result=shown.append)
    written = (tmp_path / "image/result.json").read_bytes()
    again = run_image(image, tmp_path, SETTINGS, roi=roi.copy(), on_result=shown.append)
    assert shown == [first, again] and np.array_equal(first.labels, again.labels)
    assert (tmp_path / "image/result.json").read_bytes() == written
    pixels[0, 0] ^= 1
    with pytest.raises(InputError, match=r"other inputs \(image\)"):
        run_image(image, tmp_path, SETTINGS, roi=roi)
    assert run_image(image, None, SETTINGS).readable
