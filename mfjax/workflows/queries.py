"""Frames to predict, with whatever a kernel model needs of them."""

import warnings
from pathlib import Path

import mfjax
from mfjax.data import Dataset
from mfjax.errors import MfjaxError, MissingLevelError, about
from mfjax.multifidelity import Model


def read_queries(model: Model, frames: Path, labels: Path | None, network: Path | None) -> Dataset:
    """A Δ model's baseline values come from the table `labels`, from `network`, or else from the frames."""
    if labels and network:
        raise MfjaxError("The baseline comes from --labels or from --network. Give one.")
    if model.baseline is None:
        if labels or network:
            warnings.warn(
                f"A {model.method} model has no baseline: {labels or network} is not read.", stacklevel=2
            )
        return mfjax.read(frames)
    if network:
        data = mfjax.read(frames).without_labels()
        with about(frames):
            return mfjax.label(data, model.baseline, network=network)
    try:
        return mfjax.read(
            frames, levels=[model.baseline], labels=labels, property=model.property_name, unit=model.unit
        )
    except MissingLevelError as error:
        raise MfjaxError(
            f"{error} This {model.method} model needs each frame's {model.baseline} baseline value, "
            "from the frames, --labels or --network. `mfjax label` computes it."
        ) from error
