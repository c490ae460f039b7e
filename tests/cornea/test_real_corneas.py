import pytest

from evoseg_fiji import analyze_cornea
from evoseg_fiji.io.folders import list_images


@pytest.mark.parametrize(
    ("kind", "step", "recall", "exact"),
    [("stained", 8, 0.98, 0.96), ("specular", 2, 0.92, 0.88), ("donor", 5, 0.8, 0.8)],
)
def test_cells_and_corners_agree_with_peoples_outlines(shared_data, kind, step, recall, exact):
    folder = shared_data / "cornea" / kind
    images, truths = (list_images(folder / part)[::step] for part in ("images", "truth"))
    rows = [field.record["reference"] for field in analyze_cornea(images, truth=truths)]
    assert sum(r["matched"] for r in rows) >= recall * sum(r["reference_cells"] for r in rows)
    right = sum(r["judged"] * r["exact_percent"] / 100 for r in rows)
    assert right >= exact * sum(r["judged"] for r in rows)


@pytest.mark.parametrize("kind", ["readable", "unreadable"])
def test_clinical_images_get_a_density_if_experts_could_read_them(shared_data, kind):
    images = list_images(shared_data / "cornea" / "routine" / kind)[::3]
    fields = analyze_cornea(images, pixel_size=1, generations=1)
    assert sum((field.density is None) == (kind == "readable") for field in fields) <= 1


def test_fuchs_dystrophy_is_named(shared_data):
    images = list_images(shared_data / "cornea" / "guttae" / "images")[::3]
    fields = analyze_cornea(images, pixel_size=1, generations=1)
    assert all(field.record["guttae"] != "none" for field in fields)
