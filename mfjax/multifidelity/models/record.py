"""What a fitted model says about its labels."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Record:
    """It is stored as JSON, so a new field needs a default.

    `counts` are the labels used at each of `levels`, `n_validation` frames included, and `cost` is their
    CPU seconds. `n_estimated` counts the gaps that were filled, and `n_forces` the labels with forces.
    `tuned` names the hyperparameters that were chosen. `float32` is the precision of the fit.
    """

    method: str
    property_name: str
    unit: str | None
    definition: str
    levels: tuple[str, ...]
    counts: tuple[int, ...]
    n_validation: int
    n_estimated: int
    n_forces: int
    cost: float | None
    tuned: tuple[str, ...]
    float32: bool = False
