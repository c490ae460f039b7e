import pytest

from evoseg_fiji import analyze_cornea
from evoseg_fiji.cornea.pooling import pool_records
from evoseg_fiji.cornea.synthetic import make_cornea
from evoseg_fiji.results.cornea import PooledCornea


@pytest.fixture(scope="module")
def field():
    cornea = make_cornea(shape=(420, 200), disorder=0.35)
    name = "<b>donor 7</b>"
    return analyze_cornea(
        cornea.image, pixel_size=1, truth=cornea.truth, remove=[[99, 99]], name=name
    )


def test_a_fields_report_says_what_an_eye_bank_needs_on_one_page(
    field, browse, printed_pages, tmp_path
):
    field.write(tmp_path)
    page = browse(tmp_path / "report.html")
    assert printed_pages(page) == 1
    for words in (
        "<b>donor 7</b>",
        field.record["date"],
        "1 µm, given by the user",
        "not a medical device",
        f"{field.density:,.0f}",
        "0 cells added, 1 removed",
        "Confusion matrix",
        "Within ±1",
    ):
        assert words in page.inner_text("body")


def test_the_report_of_many_pooled_fields_fits_one_page(field, browse, printed_pages, tmp_path):
    PooledCornea(pool_records([field.record] * 40, "left eye")).write(tmp_path)
    page = browse(tmp_path / "report.html")
    assert printed_pages(page) == 1
    assert "variation between the fields" in page.inner_text("body")


def test_a_pools_report_starts_with_the_fields_that_gave_nothing(field, browse, tmp_path):
    pool = PooledCornea(pool_records([field.record], "left eye"))
    counts = {"total": 5, "readable": 1, "unreadable": 3, "failed": 1}
    pool.record.update(field_counts=counts, failed_fields=["torn"])
    pool.write(tmp_path)
    top = browse(tmp_path / "report.html").inner_text("body").split("Minimum of")[0]
    assert "1 readable, 3 unreadable and 1 failed (torn)" in top
