"""The look that all figures share."""

import io
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from mfjax.disk.files import replacing

# Okabe and Ito's colours, which colour-blind readers can tell apart, then two greys.
COLOURS = ("#000000", "#E69F00", "#0072B2", "#56B4E9", "#D55E00", "#CC79A7", "#009E73", "#666666", "#AAAAAA")
MARKERS = "osD^vP*X<"
# By these `kind_of` tells mfjax's figures from the others that Matplotlib has drawn.
_METADATA = {
    "pdf": {"Creator": None, "Producer": None},
    "png": {"Software": "mfjax"},
    "svg": {"Creator": "mfjax"},
}


class Sheet(Figure):
    """A figure, sized in inches, that a notebook shows without pyplot's global state."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        return png(self, 100)


def png(figure: Figure, dpi: int) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=dpi, metadata={"Software": None})
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    """Write a .pdf, .png or .svg file, which replaces only an earlier figure of mfjax's."""
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:], dpi=160, metadata=_METADATA[path.suffix[1:]])


def plain(text: str) -> str:
    """A user's name for a label in a figure, where dollar signs would start a formula."""
    return text.replace("$", r"\$")


def logarithmic(axes: Axes) -> None:
    """Log axes with plain numbers on them, spaced to suit their ranges. Call it after plotting."""
    axes.set(xscale="log", yscale="log")
    for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
        steps = range(1, 10) if high < 4 * low else (1, 2, 5) if high < 60 * low else (1,)
        axis.set_major_locator(LogLocator(subs=tuple(steps), numticks=7))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
