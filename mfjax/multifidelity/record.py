"""What a fitted model says about itself."""

import json
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Record:
    """How a model was made. It is stored as JSON, so a new field needs a default.

    `counts` are the labels used at each of `levels`, `n_validation` frames included, and `cost` is their
    CPU seconds. `error` is the leave-one-out MAE at the target level, and `spread` the MAE of offsets alone.
    `n_estimated` counts the gaps that were filled. `tuned` names the hyperparameters that were chosen.
    """

    method: str
    property_name: str
    unit: str | None
    definition: str
    levels: tuple[str, ...]
    counts: tuple[int, ...]
    n_validation: int
    n_estimated: int
    cost: float | None
    descriptor: str
    kernel: str
    length_scale: float
    ridge: float
    tuned: tuple[str, ...]
    error: float
    spread: float

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Record":
        stored = json.loads(text)
        return cls(**stored | {name: tuple(stored[name]) for name in ("levels", "counts", "tuned")})
