import pytest
from matplotlib.figure import Figure

from mfjax.report.page import Picture, write_page
from mfjax.report.table import Table, figures


def test_text_stays_text(tmp_path):
    text = '<b onclick="x">Δ'
    blocks = [text, Table(text, [text], [[text]]), Picture(Figure(figsize=(1, 1)), text)]
    write_page(tmp_path / "page.html", text, {text: blocks})
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("&lt;b onclick=&#34;x&#34;&gt;Δ") == 9
    assert "<b " not in page
    assert 'src="data:image/png;base64,iVBOR' in page


@pytest.mark.parametrize(
    ("value", "text"), [(0.0, "0"), (0.00012345, "0.000123"), (-2.5, "-2.50"), (109452.3, "109,452")]
)
def test_figures(value, text):
    assert figures(value) == text
