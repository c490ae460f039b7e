import pytest

from evoseg_fiji import analyze_cornea
from evoseg_fiji.cornea.pooling import pool_records
from evoseg_fiji.cornea.synthetic import make_cornea

# Applies the print rules at the width of A4, and measures the page in millimetres.
AS_PRINTED = """
for (const sheet of document.styleSheets)
  for (const rule of sheet.cssRules)
    if (rule.media?.mediaText == "print") rule.media.mediaText = "all";
document.styleSheets[0].insertRule("body { width: 190mm }");
await Promise.all([...document.images].map((image) => image.decode()));
const { scrollHeight, scrollWidth, innerText } = document.body;
return { height: scrollHeight * 25.4 / 96, width: scrollWidth * 25.4 / 96, text: innerText };
"""
LETTER = 259  # mm between the margins; A4 has more


@pytest.fixture(scope="module")
def field():
    cornea = make_cornea(shape=(420, 200), disorder=0.35)
    name = "<b>donor 7</b>"
    return analyze_cornea(
        cornea.image, pixel_size=1, truth=cornea.truth, remove=[[99, 99]], name=name
    )


def test_a_fields_report_says_what_an_eye_bank_needs_on_one_page(field, browser, tmp_path):
    field.write(tmp_path)
    page = browser(tmp_path / "report.html", AS_PRINTED)
    assert page["height"] < LETTER and page["width"] < 191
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
        assert words in page["text"]


def test_the_report_of_many_pooled_fields_fits_one_page(field, browser, tmp_path):
    pool_records([field.record] * 40, "left eye").write(tmp_path)
    page = browser(tmp_path / "report.html", AS_PRINTED)
    assert page["height"] < LETTER and page["width"] < 191
    assert "variation between the fields" in page["text"]
