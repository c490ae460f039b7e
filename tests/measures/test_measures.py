import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

from evoseg_fiji.core.model import Stack
from evoseg_fiji.tissue.measuring.cells import measure_cells
from evoseg_fiji.tissue.measuring.gaps import bridge_gaps

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)
z_scales = st.sampled_from([0.5, 1.0, 2.39, 4.0])
rotations = st.integers(0, 999).map(lambda seed: Rotation.random(None, seed).as_matrix())
any_labels = arrays(np.uint8, array_shapes(min_dims=3, max_dims=3), elements=st.integers(0, 4))


def points(reach, z_scale):
    """(z, y, x) positions around an origin that is no voxel's centre."""
    axes = [np.arange(-reach, reach, step) + 0.137 for step in (z_scale, 1, 1)]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def only_cell(mask, z_scale, pixel_size=None):
    return measure_cells(Stack(mask.astype(np.uint8), z_scale, pixel_size)).cells.iloc[0]


def test_two_boxes_are_measured_exactly():
    labels = np.zeros((9, 20, 40), np.uint16)
    labels[2:7, 4:16, 0:30], labels[2:7, 4:16, 30:38] = 3, 8
    measures = measure_cells(Stack(labels, z_scale=2, pixel_size=0.5))
    box = measures.cells.iloc[0]  # 15 × 6 × 5 µm
    assert box["volume_um3"] == 450
    assert box["surface_um2"] == pytest.approx(2 * (90 + 75 + 30))
    assert box.filter(like="centroid").tolist() == [7.25, 4.75, 4]
    assert box.filter(like="axis").tolist() == pytest.approx([19.4, 7.7, 6.4], rel=0.02)
    assert box.filter(like="direction").tolist() == pytest.approx([1, 0, 0])
    assert measures.cells["touches_edge"].tolist() == [True, False]
    assert measures.cells["neighbour_labels"].tolist() == ["8", "3"]
    assert measures.contacts.to_dict("records") == [{"label": 3, "neighbour": 8, "area_um2": 30}]
    assert measures.tissue["median_volume_um3"] == 120


def test_with_no_pixel_size_the_names_say_pixels():
    cell = only_cell(np.ones((2, 3, 4)), z_scale=3)
    assert (cell["volume_px3"], cell["centroid_z_px"]) == (72, 1.5)
    assert not cell.index.str.contains("_um").any()


@seeded
@given(st.floats(10, 20), z_scales)
def test_a_ball_has_its_volume_and_surface(radius, z_scale):
    cell = only_cell(np.linalg.norm(points(radius + 5, z_scale), axis=-1) < radius, z_scale)
    assert cell["volume_px3"] == pytest.approx(4 / 3 * np.pi * radius**3, rel=0.04)
    assert cell["surface_px2"] == pytest.approx(4 * np.pi * radius**2, rel=0.03)
    assert 0.96 < cell["sphericity"] <= 1


@seeded
@given(rotations, z_scales)
def test_a_turned_ellipsoid_has_its_axes_and_surface(rotation, z_scale):
    inside = np.linalg.norm(points(28, z_scale) @ rotation / (24, 16, 10), axis=-1) < 1
    cell = only_cell(inside, z_scale)
    assert cell.filter(like="axis").tolist() == pytest.approx([48, 32, 20], rel=0.04)
    assert abs(cell.filter(like="direction").to_numpy(float) @ rotation[::-1, 0]) > 0.999
    assert cell["surface_px2"] == pytest.approx(3413, rel=0.025)


@seeded
@given(rotations, z_scales)
def test_a_turned_cube_has_its_surface(rotation, z_scale):
    cell = only_cell(abs(points(28, z_scale) @ rotation).max(axis=-1) < 15, z_scale)
    assert cell["surface_px2"] == pytest.approx(6 * 30**2, rel=0.04)


@seeded
@given(rotations, z_scales)
def test_the_halves_of_a_ball_meet_in_a_disc_at_any_tilt(rotation, z_scale):
    at = points(26, z_scale) @ rotation
    labels = (np.linalg.norm(at, axis=-1) < 22) * (1 + (at[..., 0] > 0))
    contacts = measure_cells(Stack(labels, z_scale)).contacts
    assert contacts["area_px2"].tolist() == pytest.approx([np.pi * 22**2], rel=0.03 + z_scale / 50)


@seeded
@given(any_labels, z_scales)
def test_any_labels_give_consistent_tables(labels, z_scale):
    measures = measure_cells(Stack(labels, z_scale))
    cells, contacts = measures.cells, measures.contacts
    assert cells["label"].tolist() == np.unique(labels[labels > 0]).tolist()
    assert cells["voxels"].sum() == np.count_nonzero(labels)
    assert cells["neighbours"].sum() == 2 * len(contacts)
    assert cells["contact_area_px2"].sum() == pytest.approx(2 * contacts["area_px2"].sum())
    assert cells["sphericity"].between(0, 1).all()
    json.dumps(measures.tissue, allow_nan=False)


@seeded
@given(any_labels, z_scales)
def test_shapes_depend_on_neither_ids_nor_mirroring_nor_swapping_x_and_y(labels, z_scale):
    other = labels[::-1].transpose(0, 2, 1).astype(np.int64) * 10**12
    first, second = (
        measure_cells(Stack(image, z_scale)).cells.filter(regex="volume|surface|axis|edge")
        for image in (labels, other)
    )
    pd.testing.assert_frame_equal(first, second, atol=1e-6)


def test_cells_that_share_only_an_edge_are_not_neighbours():
    labels = np.array([[[1, 2], [3, 4]]]).repeat(6, 0).repeat(6, 1).repeat(6, 2)
    cells = measure_cells(Stack(labels, 1)).cells
    assert cells["neighbour_labels"].tolist() == ["2 3", "1 4", "1 4", "2 3"]


@pytest.mark.parametrize("z_scale", [1, 5])
def test_cells_parted_by_watershed_lines_are_neighbours_and_keep_their_volume(z_scale):
    labels = np.arange(1, 9).reshape(2, 2, 2).repeat(12, 0).repeat(12, 1).repeat(12, 2)
    labels[11], labels[:, 11], labels[:, :, 11] = 0, 0, 0
    measures = measure_cells(Stack(labels, z_scale))
    assert measures.cells["neighbour_labels"][0] == "2 3 5"
    assert measures.cells["neighbours"].tolist() == [3] * 8
    assert measures.cells["voxels"][0] == 11**3
    assert "gaps closed" in measures.tissue["notes"][0]


@pytest.mark.parametrize(("z_scale", "gap"), [(1, 2), (0.5, 3), (2.4, 5), (7, 3.5)])
def test_gaps_are_closed_as_by_a_ball_and_go_to_the_nearest_cell(z_scale, gap):
    """The stack is wider than one tile."""
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 4, (5, 9, 30)) * (rng.random((5, 9, 30)) < 0.2)
    labels = labels.repeat(3, 0).repeat(4, 1).repeat(5, 2)
    bridged = bridge_gaps(Stack(labels, z_scale), gap)

    padded, spacing = np.pad(labels, 15, "edge"), (min(z_scale, gap), 1, 1)
    inner = (slice(15, -15),) * 3
    distances = np.array([distance_transform_edt(padded != k, spacing) for k in (1, 2, 3)])
    closed = distance_transform_edt(distances.min(0) <= gap, spacing) > gap
    np.testing.assert_array_equal(bridged > 0, closed[inner])
    assert (bridged > labels).any()
    for label, distance in enumerate(distances, 1):
        np.testing.assert_allclose(
            distance[inner][bridged == label], distances.min(0)[inner][bridged == label]
        )


def test_cells_far_apart_are_not_neighbours():
    labels = np.zeros((12, 12, 30), np.uint8)
    labels[1:11, 1:11, 1:11], labels[1:11, 1:11, 17:27] = 1, 2
    assert measure_cells(Stack(labels, 1)).contacts.empty
