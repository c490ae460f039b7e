import dataclasses
import pickle

import numpy as np
import pytest

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.options import labelled
from evoseg_fiji.cornea.settings import CorneaSettings
from evoseg_fiji.tissue.settings import SegmentSettings


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"z_scale": 0}, "--z-scale .* must be above 0, not 0"),
        ({"z_scale": float("nan")}, "--z-scale .* must be a number"),
        ({"pressure": 1}, "at most 0.3"),
        ({"start_from": (1, 2)}, "--start-from"),
        ({"paper": {"d0_bounds": (3, 2)}}, "--paper-d0-bounds .* low then high"),
        ({"paper": {"elite": 1}}, "Did you mean elites"),
        ({"zscale": 1}, "Did you mean z_scale"),
        ({"preset": "paper", "population": 2}, "^A population of 2 leaves no room"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, words):
    with pytest.raises(InputError, match=words):
        dataclasses.replace(SegmentSettings(), **values)


def test_a_dialog_has_its_own_labels_in_messages():
    with labelled({"min_density": "Minimum"}), pytest.raises(InputError, match=r"^Minimum must"):
        CorneaSettings(min_density=-1)


def test_numpy_values_become_plain_ones_and_settings_can_be_sent_to_workers():
    settings = SegmentSettings(channel=np.int64(2), d0=np.float32(2), start_from=np.ones(3))
    assert (type(settings.channel), type(settings.d0)) == (int, float)
    assert len({settings, pickle.loads(pickle.dumps(settings))}) == 1
