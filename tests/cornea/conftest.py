import pytest

from evoseg_fiji import analyze_cornea
from evoseg_fiji.cornea.synthetic import make_cornea


@pytest.fixture(scope="session")
def cornea():
    return make_cornea(2500, shape=(240, 300), disorder=0.18)


@pytest.fixture(scope="session")
def field(cornea):
    return analyze_cornea(cornea.image, pixel_size=1, truth=cornea.truth)
