"""The figures of a kernel model and of a plan."""

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfjax.multifidelity.regression.errors.calibration import HALF_WIDTH
from mfjax.report.axes import COLOURS, Sheet, plain


def label_figure(counts: dict[str, dict[str, int]]) -> Figure:
    """A bar for each level, in each of the named `counts`."""
    figure = Sheet(6.5, 1.2 + 0.25 * sum(map(len, counts.values())))
    _draw_counts(figure.subplots(), counts)
    return figure


def fit_figure(
    held_out: Float[np.ndarray, "targets 4"] | None, counts: dict[str, int], name: str, unit: str | None
) -> Figure:
    """Held-out predictions against labels, less offsets that differ, beside the labels by level."""
    if held_out is None or np.isnan(held_out[:, 2]).all():
        return label_figure({"used": counts})
    varies = np.ptp(held_out[:, 1]) > 1e-3 * np.ptp(held_out[:, 0])
    labels, _, near, far = (held_out - varies * held_out[:, 1:2]).T
    axes, beside = (figure := Sheet(9, 4)).subplots(1, 2, width_ratios=(3, 2))
    for values, title, style in [
        (far, "new frames", {"marker": "x", "color": COLOURS[1]}),
        (near, "frames like these", {"marker": ".", "color": COLOURS[2]}),
    ]:
        axes.plot(labels, values, linestyle="", markersize=5, label=title, **style)
    axes.axline((labels[0], labels[0]), slope=1, color=COLOURS[-1], linewidth=0.8, zorder=0)
    quantity = plain(name + ", less its composition's share" * bool(varies) + (f" ({unit})" if unit else ""))
    axes.set(xlabel=f"Label: {quantity}", ylabel="Prediction when held out")
    axes.locator_params(nbins=5)
    axes.ticklabel_format(useOffset=False)
    axes.legend(frameon=False)
    _draw_counts(beside, {"used": counts})
    return figure


def _draw_counts(axes: Axes, counts: dict[str, dict[str, int]]) -> None:
    levels, height = list(next(iter(counts.values()))), 0.8 / len(counts)
    for index, (name, values) in enumerate(counts.items()):
        places = np.arange(len(levels)) + (index + 0.5) * height - 0.4
        bars = axes.barh(places, list(values.values()), height, color=COLOURS[2 + index], label=name)
        axes.bar_label(bars, padding=3)
    axes.set_yticks(range(len(levels)), list(map(plain, levels)))
    axes.set(xlabel="Labels", xmargin=0.1)
    axes.invert_yaxis()
    if len(counts) > 1:
        axes.legend(frameon=False)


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
