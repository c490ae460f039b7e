import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from roifile import ROI_TYPE, ImagejRoi

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Seeds
from evoseg_fiji.io import rois
from evoseg_fiji.io.images import FileStack, read_stack
from evoseg_fiji.io.seeds import read_seeds, write_seeds

STACK = FileStack(np.zeros((10, 40, 50)), 4, 0.5, fiji_pixel_width=0.5)
FILM = replace(STACK, channels=2, frames=3, frame=2)
CENTRES = [[2, 10, 20], [7, 30, 5]]


def from_text(tmp_path, text, stack=STACK, **options):
    (tmp_path / "seeds.csv").write_text(text, encoding="utf-8")
    return read_seeds(tmp_path / "seeds.csv", stack, **options)


def circle(name="a", **position):
    return replace(rois.circle_roi(10, 20, 3, name), **position)


def multipoint(planes, **position):
    roi = rois.point_roi(np.array(CENTRES)[:, 1:], "points")
    return replace(
        roi, counters=np.zeros(2, "u1"), counter_positions=np.array(planes, "u4"), **position
    )


def from_rois(tmp_path, shapes, stack=STACK):
    rois.write_rois(tmp_path / "RoiSet.ZIP", shapes)
    return read_seeds(tmp_path / "RoiSet.ZIP", stack)


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("x,y,z,radius\n20,10,2,3\n5,30,7,", None),
        ("Seeds\n\nZ;Y;X;Radius\n2;10;20,0;3\n;;;\n7;30;5;\n", None),
        ("x_um,y_um,z_um,radius_um\n10,5,4,1.5\n2.5,15,14,", None),
        ("X (nm),Y (nm),Z (µm),radius [px]\n10000,5000,4,3\n2500,15000,14,", None),
        ("index,axis-0,axis-1,axis-2,radius\n0,2.0,10.0,20.0,3\n1,7.0,30.0,5.0,", None),
        ("Label,x,y,z,radius\n,20,10,2,3\n,5,30,7,\nMean,12.5,20,4.5,3\nTotal,,,,", None),
        (" ,Area,X,Y,Slice\n1,28.27433,20.5,10.5,3\n2,0,5,30,8", "pixels"),
        ("Area;X;Y;Slice;\n28.274;20.500;10.500;3;1\n0;5;30;8;2", "pixels"),
        (" \tArea\tX\tY\tSlice\n1\t7.068583\t10.25\t5.25\t3\n2\t0\t2.5\t15\t8", "calibrated"),
    ],
)
def test_every_kind_of_table_gives_the_same_seeds(tmp_path, text, units):
    seeds = from_text(tmp_path, text, units=units)
    assert seeds.centres.tolist() == CENTRES
    assert seeds.radii == pytest.approx([3, np.nan], rel=1e-4, nan_ok=True)


def test_a_results_table_needs_no_units_on_an_uncalibrated_image(tmp_path):
    stack = replace(STACK, pixel_size=None, fiji_pixel_width=None)
    assert from_text(tmp_path, "X,Y,Slice\n20,10,3\n5,30,8", stack).centres.tolist() == CENTRES
    with pytest.raises(InputError, match="--pixel-size"):
        from_text(tmp_path, "x_um,y_um,z_um\n1,1,1", stack)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X,Y,Slice\n20,10,3", "--seed-units"),
        ("X,Y\n20,10", "no column z.*Stack position"),
        ("x,y,z\n20,10,2\n5,30,", "line 3: the seed has no z"),
        ("x,y,z\n20,10,2\n\n5,30,10", "line 4.*z=10 is outside the image"),
        ("x,y,z,radius\n20,10,2,-1", "radius of -1"),
        ("x,y,z,radius (inch)\n20,10,2,1", r"radius \(inch\)"),
        ("Position X;Position Y;Depth\n1;2;3", "found are: Position X, Position Y, Depth"),
        ("index,axis-0,axis-1\n0,1,2", "have 2 axes"),
        ("x,y,z\n", "no seeds"),
    ],
)
def test_a_wrong_table_gets_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, text)


def test_naparis_axes_are_those_of_the_file(tmp_path):
    text = "index,axis-0,axis-1,axis-2,axis-3,axis-4\n0,1,2,0,10,20\n1,1,7,1,30,5\n2,0,1,1,1,1"
    assert from_text(tmp_path, text, replace(FILM, axes="TZCYX")).centres.tolist() == CENTRES


@pytest.mark.parametrize(("stack", "planes"), [(STACK, (3, 8)), (FILM, (25, 36))])
def test_cell_counter_gives_pixels_and_plane_numbers(tmp_path, stack, planes):
    rows = [(x, y, z, plane) for (z, y, x), plane in zip(CENTRES, planes, strict=True)]
    markers = "".join(
        f"<Marker_Type><Type>{z}</Type><Name>GFP<10 & RFP</Name><Marker><MarkerX>{x}</MarkerX>"
        f"<MarkerY>{y}</MarkerY><MarkerZ>{plane}</MarkerZ></Marker></Marker_Type>"
        for x, y, z, plane in rows
    )
    xml = f"<CellCounter_Marker_File><Marker_Data>{markers}</Marker_Data></CellCounter_Marker_File>"
    (tmp_path / "a.xml").write_text(xml)
    old = " ,Type,Slice,X,Y,Value" + "".join(f"\n1,1,{p},{x},{y},9" for x, y, _, p in rows)
    new = "Type,Slice,X,Y,Value,C-pos,Z-pos,T-pos,X(µm),Y(µm),Z(µm)" + "".join(
        f"\n1,{p},{x},{y},9,1,{z + 1},2,{x / 2},{y / 2},{z * 2}" for x, y, z, p in rows
    )
    tables = [from_text(tmp_path, text, stack) for text in (old, new)]
    for seeds in (read_seeds(tmp_path / "a.xml", stack), *tables):
        assert seeds.centres.tolist() == CENTRES


def test_cell_counter_on_what_may_be_one_channel_of_several_needs_its_z_column(tmp_path):
    with pytest.raises(InputError, match="may or may not count the image's 2 channels"):
        from_text(tmp_path, "Type,Slice,X,Y,Value\n1,3,20,10,9\n1,8,5,30,9", FILM)


def test_a_label_image_or_painted_dots_are_seeds(tmp_path):
    labels = np.zeros(STACK.data.shape, np.uint16)
    labels[2, 7:14, 17:24], labels[7, 30, 5] = 16, 40
    tifffile.imwrite(tmp_path / "a.tif", labels + 1)
    for source, ids in ((labels, [16, 40]), (labels > 0, [1, 2]), (tmp_path / "a.tif", [17, 41])):
        seeds = read_seeds(source, STACK)
        assert (seeds.centres.tolist(), seeds.ids.tolist()) == (CENTRES, ids)
        assert seeds.radii == pytest.approx([2.8, np.nan], nan_ok=True)
    with pytest.raises(InputError, match="shape"):
        read_seeds(labels[1:], STACK)


def test_arrays_are_zyx_and_data_frames_go_by_name():
    assert read_seeds(CENTRES, STACK).centres.tolist() == CENTRES
    frame = pd.DataFrame({"X": [20.0, 5.0], "Y": [10, 30], "Z": [2, 7]})
    assert read_seeds(frame, STACK).centres.tolist() == CENTRES
    with pytest.raises(InputError, match=r"\(z, y, x\)"):
        read_seeds([[1, 2]], STACK)
    with pytest.raises(InputError, match="too large: 70,000 seeds"):
        read_seeds(np.ones((70_000, 3)), STACK)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("name", ["seeds.zip", "seeds.csv"])
def test_written_seeds_come_back(tmp_path, seed, name):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, (9, 39, 49), (12, 3)).round(2)
    centres[:, 0] = centres[:, 0].round()
    radii = np.where(rng.random(12) < 0.3, np.nan, rng.uniform(0.5, 9, 12).round(2))
    write_seeds(tmp_path / name, Seeds(centres, radii, ids := rng.permutation(99)[:12] + 1))
    seeds = read_seeds(tmp_path / name, FILM)
    np.testing.assert_array_equal(seeds.centres, centres)
    np.testing.assert_array_equal(seeds.radii, radii)
    np.testing.assert_array_equal(read_seeds(seeds, FILM).ids, ids)


def test_named_seeds_keep_their_ids_and_the_others_follow(tmp_path):
    names = ["0003-0010-0020", "cell 16", "cell 16-1", "Cell 2"]
    seeds = from_rois(tmp_path, [circle(name, position=3) for name in names])
    assert seeds.ids.tolist() == [17, 16, 18, 2]
    labels = ["7", "", "7", "a.tif:cell 4:3", "a.tif"]
    text = "x,y,z,Label" + "".join(f"\n1,1,1,{label}" for label in labels)
    assert from_text(tmp_path, text).ids.tolist() == [7, 8, 9, 4, 10]


@pytest.mark.parametrize(
    "roi",
    [
        circle(position=3),
        circle(c_position=2, z_position=3, t_position=1),
        circle("0003-0010-0020"),
        ImagejRoi(roitype=ROI_TYPE.OVAL, left=17, right=24, top=7, bottom=14, position=3, name="a"),
    ],
)
def test_each_kind_of_slice_position_is_read(tmp_path, roi):
    assert from_rois(tmp_path, [roi]).centres.tolist() == CENTRES[:1]


def test_each_point_of_a_multipoint_has_its_own_slice(tmp_path):
    assert from_rois(tmp_path, [multipoint([3, 8], position=8)]).centres.tolist() == CENTRES
    assert from_rois(tmp_path, [multipoint([25, 36])], FILM).centres.tolist() == CENTRES
    with pytest.raises(InputError, match="may or may not count"):
        from_rois(tmp_path, [multipoint([3, 8])], FILM)


def test_of_seeds_on_several_frames_the_chosen_frames_are_used(tmp_path):
    shapes = [circle(str(t), z_position=t + 1, t_position=t) for t in (1, 2, 3)]
    assert from_rois(tmp_path, shapes, FILM).centres.tolist() == CENTRES[:1]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([circle("0010-0020")], "'0010-0020' has no slice"),
        ([circle(position=11)], "ROI 'a'.*outside the image"),
        ([ImagejRoi(roitype=ROI_TYPE.LINE, name="a", position=1)], "is no seed"),
        ([], "no ROIs"),
    ],
)
def test_a_wrong_roi_is_named(tmp_path, shapes, message):
    with pytest.raises(InputError, match=message):
        from_rois(tmp_path, shapes)


def test_archives_may_hold_litter_but_not_be_cut_or_huge(tmp_path, monkeypatch):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("set/a.roi", circle(position=3).tobytes().ljust(9000, b"\0"))
        archive.writestr("__MACOSX/set/._a.roi", b"\0\5")
    assert len(read_seeds(path, STACK)) == 1
    monkeypatch.setattr(rois, "MAX_ROI_BYTES", 5000)
    with pytest.raises(InputError, match="9,000 bytes unpacked"):
        read_seeds(path, STACK)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="truncated"):
        read_seeds(path, STACK)


def test_masks_hold_the_pixels_whose_centres_are_inside():
    expected = np.zeros((8, 9), bool)
    expected[2:5, 3:7] = True
    rectangle = ImagejRoi(roitype=ROI_TYPE.RECT, top=2, bottom=5, left=3, right=7)
    polygon = rois.polygon_roi([[1.5, 2.5], [1.5, 6.5], [4.5, 6.5], [4.5, 2.5]], "a")
    for roi in (rectangle, polygon):
        assert np.array_equal(rois.roi_mask(roi, expected.shape), expected)
    disc = rois.roi_mask(rois.circle_roi(3, 4, 1.2, "a"), expected.shape)
    assert np.argwhere(disc).tolist() == [[2, 4], [3, 3], [3, 4], [3, 5], [4, 4]]


def test_imagejs_own_archives_agree_with_the_table(shared_data):
    folder = shared_data / "stacks" / "gland_a"
    stack = read_stack(folder / "image.tif")
    table, ovals, points = (
        read_seeds(folder / name, stack)
        for name in ("seeds.csv", "RoiSet.zip", "RoiSet_points.zip")
    )
    assert np.array_equal(ovals.centres, table.centres) and np.array_equal(ovals.radii, table.radii)
    assert np.array_equal(points.centres, table.centres) and np.isnan(points.radii).all()
    with pytest.raises(InputError, match="no slice"):
        read_seeds(folder / "RoiSet_no_slice.zip", stack)
