"""Correct Cells under a real mouse and keyboard, with Python in Fiji's process and as its child."""

import numpy as np
import pytest
import tifffile
from scyjava import jimport

import evoseg_fiji as evo
from evoseg_fiji.cornea.synthetic import make_cornea

KINDS = pytest.mark.parametrize("kind", ["python", "stock"])


def middle(labels, label):
    """The cell's voxel that is nearest to its centroid."""
    voxels = np.argwhere(labels == label)
    return tuple(voxels[np.linalg.norm(voxels - voxels.mean(0), axis=1).argmin()].tolist())


def jaccard(first, second):
    return (first & second).sum() / (first | second).sum()


def outlined_labels(imp):
    """The labels that the outlines in an overlay enclose."""
    drawn = np.zeros((imp.getNSlices(), imp.getHeight(), imp.getWidth()), int)
    for roi in imp.getOverlay():
        if (name := str(roi.getName())).startswith("cell"):
            box, mask = roi.getBounds(), roi.getMask()
            inside = np.array(mask.getPixels()).reshape(box.height, box.width) != 0
            part = drawn[roi.getPosition() - 1, box.y :, box.x :][: box.height, : box.width]
            part[inside] ^= int(name.split()[1])  # a hole has an outline too
    return drawn


@KINDS
def test_cells_on_screen_are_corrected_and_then_saved(imagej1, kind, tube_files, tmp_path):
    imagej1.open(tube_files / "tube.tif")
    pins = {"d0": 1.5, "pressure": 0.015, "range": 2}
    imagej1.run("Segment_3D_Cells", kind, seeds=tube_files / "tube.zip", output=tmp_path, **pins)
    before = imagej1.pixels("tube labels")
    touching = evo.load(tmp_path / "tube").contacts.iloc[0]
    first, second = (int(label) for label in touching.iloc[:2])
    with imagej1.acting_as(kind):
        window = imagej1.correct_cells(kind, "tube")
        window.click(middle(before, first), f"Cell {first} is selected")
        assert window.selected_row() == first
        window.key("M", "Click the cell")
        window.click(middle(before, second), "Merged")
        assert second not in imagej1.pixels("tube labels")

        window.button("split", "first of the two")
        window.click(middle(before, first), "second cell")
        window.click(middle(before, second), "Split")
        assert jaccard(imagej1.pixels("tube labels") == 9, before == second) > 0.7
        window.button("regrow", "Regrew")
        for _ in range(3):
            window.button("undo", "Undone")
        np.testing.assert_array_equal(imagej1.pixels("tube labels"), before)

        window.click_row(5, "Cell 5 is selected")
        assert (before[window.outlines.getZ() - 1] == 5).any()
        window.key("D", "Deleted")
        window.key("A", "missed cell")
        window.click(middle(before, 5), "Added")
        now = imagej1.pixels("tube labels")
        assert jaccard(now == window.selected_row(), before == 5) > 0.7
        np.testing.assert_array_equal(outlined_labels(window.outlines), now)
        imagej1.wait_for(
            lambda: window.selected_row() in imagej1.table("tube cells").getColumn("label")
        )

        np.testing.assert_array_equal(tifffile.imread(tmp_path / "tube/labels.tif"), before)
        window.button("report", "Opened")
        window.close("Cancel")
        window.close("Save")
    saved = evo.load(tmp_path / "tube")
    np.testing.assert_array_equal(saved.labels, now)
    assert [edit["edit"] for edit in saved.record["edits"]] == ["delete", "add"]


@KINDS
def test_a_saved_cornea_is_corrected_and_painted(imagej1, kind, tmp_path):
    field = evo.analyze_cornea(make_cornea(shape=(160, 200)).image, pixel_size=1, name="eye")
    before, count = field.labels.copy(), len(field.cells)
    central = field.cells.set_index("label")[["y_px", "x_px"]].sub([80, 100]).abs().sum(axis=1)
    label, other = central.sort_values().index[[0, 8]].tolist()
    folder = field.save(tmp_path)
    with imagej1.acting_as(kind):
        window = imagej1.correct_cells(kind, "eye", input=folder)
        window.key("D", "First click a cell")
        window.key("X", "no cell")
        window.click((0, *middle(before, other)), "Excluded")
        assert f"{count - 1} cells" in window.totals()
        imagej1.wait_for(lambda: imagej1.table("eye cells").size() == count - 1)

        painted = imagej1.pixels("eye labels")[0]
        rows, columns = np.nonzero(painted == label)
        erased = rows > np.quantile(rows, 0.3)
        for y, x in zip(rows[erased].tolist(), columns[erased].tolist(), strict=True):
            window.labels.getProcessor().set(x, y, 0)
        window.button("paint", "Painted")
        for _ in range(count):
            if f"Cell {label} is doubtful" in window.key("N", "doubtful"):
                break
        assert window.selected_row() == label

        window.button("report", "Opened")
        assert imagej1.wait_for(imagej1.browsed).is_file()
        assert len(evo.load(folder).cells) == count
        window.button("save", "Saved in")
        window.close()
    saved = evo.load(folder)
    assert (saved.labels == label).sum() == (~erased).sum()
    assert other not in saved.labels


def test_the_scripts_run_on_groovy_3(old_imagej1, tmp_path):
    tifffile.imwrite(tmp_path / "eye.tif", make_cornea(shape=(160, 200)).image)
    old_imagej1.open(tmp_path / "eye.tif")
    with old_imagej1.acting_as("stock"):
        old_imagej1.run("Analyze_Cornea", "stock", pixel_size=1)
        window = old_imagej1.correct_cells("stock", "eye")
        window.click_row(3, "Cell 3 is selected")
        window.key("D", "Deleted")
        assert 3 not in old_imagej1.pixels("eye labels")
        window.close("Don't Save")


def test_labels_painted_in_their_own_file_are_taken_back(imagej1, tube, tmp_path):
    pins = {"d0": 1.5, "pressure": 0.015, "range": 2}
    folder = evo.segment(tube.stack, tube.seeds, **pins).save(tmp_path)
    imp = imagej1.open(folder / "labels.tif")
    assert imp.getProcessor().isColorLut()
    imp.setZ(imp.getNSlices() // 2)
    imp.getProcessor().set(0.0)
    painted = imagej1.pixels("labels.tif")
    window = imagej1.correct_cells("python", folder.name)
    window.close("Save")
    np.testing.assert_array_equal(evo.load(folder).labels, painted)
    assert jimport("ij.IJ").getErrorMessage() is None
