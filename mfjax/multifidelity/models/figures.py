"""The figures of a kernel model and of a plan."""

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from mfjax.multifidelity.regression.uncertainty import HALF_WIDTH
from mfjax.report.axes import COLOURS, Sheet, plain


def label_figure(counts: dict[str, dict[str, int]]) -> Figure:
    """A bar for each level, in each of the named `counts`."""
    levels = list(next(iter(counts.values())))
    figure, height = Sheet(6.5, 1.2 + 0.25 * len(levels) * len(counts)), 0.8 / len(counts)
    axes = figure.subplots()
    for index, (name, values) in enumerate(counts.items()):
        places = np.arange(len(levels)) + (index + 0.5) * height - 0.4
        bars = axes.barh(places, list(values.values()), height, color=COLOURS[2 + index], label=name)
        axes.bar_label(bars, padding=3)
    axes.set_yticks(range(len(levels)), list(map(plain, levels)))
    axes.set(xlabel="Labels", xmargin=0.1)
    axes.invert_yaxis()
    if len(counts) > 1:
        axes.legend(frameon=False)
    return figure


def error_figure(
    errors: Float[np.ndarray, " frames"], std: Float[np.ndarray, " frames"], name: str, unit: str | None
) -> Figure:
    """Each frame's error inside the 90% interval, since total energies would hide it on a parity plot."""
    errors, width = errors[np.argsort(std)], HALF_WIDTH * np.sort(std)
    axes = (figure := Sheet(6.5, 3.5)).subplots()
    axes.fill_between(range(len(errors)), -width, width, color=COLOURS[3], alpha=0.3, label="90% interval")
    axes.plot(errors, ".", color=COLOURS[0], markersize=4)
    axes.set(
        title=f"MAE {np.abs(errors).mean():.3g}; {np.mean(np.abs(errors) <= width):.0%} inside the interval",
        xlabel="Frames, by rising std",
        ylabel=plain(f"Error in {name} ({unit})" if unit else f"Error in {name}"),
    )
    axes.locator_params("x", integer=True)
    axes.legend(frameon=False)
    return figure
