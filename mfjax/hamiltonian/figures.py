"""The figures of a training run and of a predicted Hamiltonian."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from mfjax.report.axes import COLOURS, Sheet

_RECORDED = {
    "label_error": "on the labels",
    "replay_error": "on the replay pool",
    "residual": "training residual",
    "validation": "held-out residual",
    "label_loss": "own loss on the labels",
    "loss": "own loss",
}


def draw_history(axes: Axes, records: Sequence[Mapping[str, float]]) -> None:
    for (key, label), colour in zip(_RECORDED.items(), COLOURS[1:], strict=False):
        if points := [(record["seconds"], record[key]) for record in records if key in record]:
            axes.semilogy(*np.transpose(points), "o-" if key == "validation" else "-", c=colour, label=label)
    axes.set(xlabel="Wall time (s)", ylabel="Mean absolute value (µEh)")
    axes.grid(alpha=0.3)
    if axes.lines:
        axes.legend(frameon=False, fontsize=8)


def draw_matrices(panels: list[Axes], matrices: dict[str, Float[np.ndarray, "n n"]], label: str) -> None:
    """The sizes of the entries of matrices in hartree, on one scale."""
    scale = LogNorm(1, max(10, *(1e6 * np.abs(matrix).max() for matrix in matrices.values())), clip=True)
    for axes, (name, matrix) in zip(panels, matrices.items(), strict=True):
        axes.imshow(np.maximum(1e6 * np.abs(matrix), 1), norm=scale)
        axes.set(title=name, xlabel="Orbital")
    panels[0].figure.colorbar(panels[0].images[0], ax=panels, label=f"{label} (µEh)", shrink=0.8)


def history_figure(records: Sequence[Mapping[str, float]]) -> Figure:
    draw_history((figure := Sheet(6, 3.5)).subplots(), records)
    return figure


def matrix_figure(fock: Float[np.ndarray, "n n"], baseline: Float[np.ndarray, "n n"]) -> Figure:
    matrices = {"Fock matrix": fock, "Change from the baseline": fock - baseline}
    draw_matrices(list((figure := Sheet(7.5, 3.4)).subplots(1, 2)), matrices, "Size")
    return figure
