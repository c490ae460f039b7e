import numpy as np
import pytest
import tifffile
from scipy.ndimage import distance_transform_edt

import evoseg_fiji as evo
from evoseg_fiji.core.model import Stack
from evoseg_fiji.synthetic import make_tube
from evoseg_fiji.tissue.measuring import measure
from evoseg_fiji.tissue.measuring.cells import measure_cells


@pytest.mark.parametrize("z_scale", [1, 2.5])
def test_apical_and_basal_markers_are_found_on_their_faces_alone(z_scale):
    tube = make_tube(10, cell_size=22, z_scale=z_scale)
    outside = (tube.truth == 0) & ~tube.lumen
    marked = [distance_transform_edt(~side, (z_scale, 1, 1)) <= 3 for side in (tube.lumen, outside)]
    image = np.random.default_rng(0).poisson(np.where(np.stack(marked, -1), 10_000, 2000))
    cells = measure(tube.truth, image=image, z_scale=z_scale).cells
    for channel, bright in ((1, "apical"), (2, "basal")):
        for part in ("interior", "apical", "basal", "lateral"):
            expected = 10_000 if part == bright else 2000
            assert cells[f"intensity_c{channel}_{part}"].tolist() == pytest.approx(
                [expected] * 10, rel=0.03
            )


def test_solid_tissue_has_an_interior_and_a_membrane_but_not_at_the_images_edge():
    labels = np.ones((10, 20, 40), np.uint8)
    labels[..., 20:] = 2
    image = 10.0 * labels
    image[..., 19:21] = 90
    cells = measure_cells(Stack(labels, 2), channels={3: image}).cells.filter(like="intensity")
    assert cells.to_dict("list") == {
        "intensity_c3_interior": [10, 20],
        "intensity_c3_membrane": [90, 90],
    }


def test_a_segmentation_has_every_channels_intensities_also_after_loading_and_editing(tmp_path):
    tube = make_tube(8, cell_size=14)
    image = np.stack([np.full_like(tube.stack.data, 7), tube.stack.data], 1)
    tifffile.imwrite(tmp_path / "a.tif", image, imagej=True, metadata={"axes": "ZCYX"})
    options = {"d0": 1.2, "pressure": 0.02, "range": 5, "steps": 100, "z_scale": 2, "channel": 2}
    result = evo.load(evo.segment(tmp_path / "a.tif", tube.seeds, **options).save(tmp_path / "out"))
    result.merge(*result.contacts.loc[0, ["label", "neighbour"]].astype(int))
    cells = result.cells[result.cells["voxels"] > 0]
    assert cells["intensity_c1_interior"].tolist() == pytest.approx([7] * 7)
    assert (cells["intensity_c2_membrane"] > cells["intensity_c2_interior"]).all()
