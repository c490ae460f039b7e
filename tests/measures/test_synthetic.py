import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import find_boundaries

from evoseg_fiji import InputError
from evoseg_fiji.synthetic import make_tube


@pytest.fixture(scope="module")
def tube():
    return make_tube(20, cell_size=18)


def test_the_same_seed_gives_the_same_tube_and_another_seed_another():
    first, again, other = (make_tube(8, cell_size=12, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.stack.data, again.stack.data)
    assert not np.array_equal(first.truth, other.truth)


def test_each_seed_sphere_lies_inside_its_own_cell(tube):
    assert len(tube.seeds) == tube.truth.max() == 20
    voxels = np.moveaxis(np.indices(tube.truth.shape), 0, -1)
    for row, (centre, radius) in enumerate(zip(tube.seeds.centres, tube.seeds.radii, strict=True)):
        sphere = np.linalg.norm((voxels - centre) * tube.stack.spacing, axis=-1) <= radius
        assert set(tube.truth[sphere]) == {row + 1}


def test_the_cells_seal_the_lumen(tube):
    tissue = tube.truth > 0
    assert np.array_equal(ndimage.binary_fill_holes(tissue) & ~tissue, tube.lumen)


def test_the_true_borders_are_bright(tube):
    borders = find_boundaries(tube.truth)
    assert (
        tube.stack.data[borders].mean() > 1.5 * tube.stack.data[(tube.truth > 0) & ~borders].mean()
    )


def test_thick_membranes_change_the_image_and_not_the_truth(tube):
    thick = make_tube(20, cell_size=18, membrane=4)
    assert np.array_equal(thick.truth, tube.truth)
    assert thick.stack.data.mean() > 1.2 * tube.stack.data.mean()


def test_a_shape_is_obeyed_or_refused():
    assert make_tube(8, cell_size=12, shape=(20, 50, 60)).stack.data.shape == (20, 50, 60)
    with pytest.raises(InputError, match="leaves cells out"):
        make_tube(40, cell_size=12, shape=(20, 30, 30))
