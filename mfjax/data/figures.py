"""The figures of a dataset."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, Int
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

from mfjax.data.labels import Labels
from mfjax.data.offsets import design_of, less_offsets
from mfjax.report.axes import COLOURS, Sheet, plain

_POINTS_SHOWN = 2000


def distance_figure(
    numbers: Int[np.ndarray, "frames atoms"], positions: Float[np.ndarray, "frames atoms 3"]
) -> Figure:
    rows = range(0, len(numbers), max(len(numbers) // _POINTS_SHOWN, 1))
    axes = (figure := Sheet(6, 3)).subplots()
    axes.hist(
        np.concatenate([pdist(positions[row][numbers[row] > 0]) for row in rows]), 100, color=COLOURS[2]
    )
    axes.set(xlabel="Distance between atoms (Å)", ylabel="Pairs")
    return figure


def level_figure(numbers: Int[np.ndarray, "frames atoms"], properties: Mapping[str, Labels]) -> Figure:
    """Each cheaper level against the target, both less their offsets. A lone level gets a histogram."""
    columns = max(max(len(labels.levels) for labels in properties.values()) - 1, 1)
    figure = Sheet(2.8 * columns + 0.4, 2.8 * len(properties))
    for row, (name, labels) in enumerate(properties.items()):
        residuals = less_offsets(design_of(numbers), labels.values)
        *cheaper, target = labels.levels
        title = f"{name} ({labels.unit})" if labels.unit else name
        if not cheaper:
            axes = figure.add_subplot(len(properties), columns, row * columns + 1)
            axes.hist(residuals[labels.mask], 30, color=COLOURS[2])
            axes.set(xlabel=plain(f"{title}, less offsets\nat {target}"), ylabel="Frames")
            axes.locator_params(axis="x", nbins=3)
        for column, level in enumerate(cheaper):
            axes = figure.add_subplot(len(properties), columns, row * columns + column + 1)
            pairs = residuals[labels.mask[:, column] & labels.mask[:, -1]][:_POINTS_SHOWN]
            axes.plot(pairs[:, column], pairs[:, -1], ".", color=COLOURS[2], markersize=3)
            axes.set(
                xlabel=plain(level), ylabel="" if column else plain(f"{title}, less offsets\nat {target}")
            )
    return figure
