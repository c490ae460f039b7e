import copy

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def assert_same():
    """Whether two results have the same images, tables and record."""

    def check(found, expected):
        for name in ("labels", "sharp", "bare", "cells", "contacts", "polygons"):
            one, other = getattr(found, name, None), getattr(expected, name, None)
            if isinstance(one, pd.DataFrame):
                pd.testing.assert_frame_equal(one, other)
            else:
                np.testing.assert_equal(one, other)
        for key in ("cells", "tissue", "density", "bare_percent", "edits", "corrections"):
            assert found.record.get(key) == expected.record.get(key)

    return check


@pytest.fixture
def result(original):
    return copy.deepcopy(original)
