"""Fock matrices for all the frames of a dataset."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mfjax.data import Dataset, Labels, Level, Matrices
from mfjax.hamiltonian.network import Network


def predicted_name(level: Level) -> str:
    """The name under which predictions of `level` are stored. No computed label has such a name."""
    return f"predicted:{level.name}"


def predict(
    net: Network,
    data: Dataset,
    *,
    residuals: bool = False,
    progress: Callable[[float, str], None] | None = None,
) -> Dataset:
    """`data` with the network's Fock matrices added under `predicted_name(net.level)`.

    With `residuals`, the property "residual" holds each frame's mean of |H - F(D(H))| in hartree. It costs
    one more Fock build a frame, needs no label, and rises and falls with the true error.
    """
    frames, name = net.frames(data), predicted_name(net.level)
    matrices, errors = [], []
    for frame, system in frames.stream_systems(range(len(data))):
        h = frame.predict(net.model)
        matrices.append(h[: frame.n_orbitals, : frame.n_orbitals])
        if residuals:
            errors.append([frames.residual(frame, system, h, "residual")])
        if progress:
            progress(len(matrices) / len(data), f"frame {len(matrices)} of {len(data)}")
    # A residual that the data already holds belongs to an earlier prediction.
    labels = {key: old for key, old in data.labels.items() if (key, old.levels) != ("residual", (name,))}
    if residuals:
        definition = "mean of |H - F(D(H))| over the entries of the predicted Fock matrix"
        labels["residual"] = Labels.from_array(
            np.array(errors), [name], unit="hartree", definition=definition
        )
    return replace(
        data, labels=labels, hamiltonians={**data.hamiltonians, name: Matrices.from_list(matrices)}
    )
