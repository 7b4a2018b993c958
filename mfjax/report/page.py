"""One self-contained HTML page from paragraphs, tables and figures."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from mfjax.disk.files import replacing
from mfjax.report.axes import png
from mfjax.report.table import Table


@dataclass(frozen=True)
class Picture:
    figure: Figure
    caption: str

    @property
    def source(self) -> str:
        return "data:image/png;base64," + base64.b64encode(png(self.figure, 160)).decode()


def write_page(path: str | Path, title: str, sections: Mapping[str, Sequence[str | Table | Picture]]) -> None:
    """Write each section's blocks under its heading. All text is escaped."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("mfjax.report", "."), autoescape=True)
    with replacing(path) as draft:
        draft.write_text(
            environment.get_template("page.html").render(title=title, sections=sections), "utf-8"
        )
