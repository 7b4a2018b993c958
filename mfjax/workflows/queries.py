"""Frames to predict, with whatever a kernel model needs of them."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import mfjax
from mfjax.data import Dataset
from mfjax.errors import MfjaxError, MissingLevelError, about
from mfjax.multifidelity import Model


def read_queries(model: Model, frames: Path, labels: Sequence[Path], network: Path | None) -> Dataset:
    """A Δ model's baseline values come from the tables `labels`, from `network`, or else from the frames."""
    if labels and network:
        raise MfjaxError("The baseline comes from --labels or from --network. Give one.")
    if model.baseline is None:
        for unread in filter(None, [*labels, network]):
            warnings.warn(f"A {model.method} model has no baseline: {unread} is not read.", stacklevel=2)
        return mfjax.read(frames)
    if network:
        data, level = mfjax.read(frames).without_labels(), model.domain.frames.level(model.baseline)
        grid, fitting = (level.grid_level, level.auxbasis or "none") if level else (None, None)
        with about(frames):
            return mfjax.label(data, model.baseline, network=network, grid_level=grid, auxbasis=fitting)
    try:
        return mfjax.read(
            frames, levels=[model.baseline], labels=labels, property=model.property_name, unit=model.unit
        )
    except MissingLevelError as error:
        raise MfjaxError(
            f"{error} This {model.method} model needs each frame's {model.baseline} baseline value, "
            "from the frames, --labels or --network. `mfjax label` computes it."
        ) from error
