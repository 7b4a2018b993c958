"""A file's frames in four quarters, of which a study without a test set holds one out."""

import numpy as np
from jaxtyping import Float, Int

from mfjax.multifidelity.regression.ordering import depths_of, formula_codes

_QUARTERS = 4
# With more formulas than this, a file is a collection of molecules and not a few trajectories.
_MOST_TRAJECTORIES = 32


def quarters_of(
    design: Float[np.ndarray, "rows terms"], values: Float[np.ndarray, "rows levels"]
) -> Int[np.ndarray, " rows"]:
    """A quarter for each row of a file, each with an equal share of the target labels.

    A trajectory's neighbouring frames are nearly the same, so its quarters are long stretches.
    """
    at_target, groups = ~np.isnan(values[:, -1]), np.unique(formula_codes(design), return_inverse=True)[1]
    order = np.lexsort((groups, -depths_of(~np.isnan(values))))
    quarters = np.argsort(order) % _QUARTERS
    for group in range(groups.max() + 1 if groups.max() < _MOST_TRAJECTORIES else 0):
        rows = np.flatnonzero(groups == group)
        places, targets = np.arange(len(rows)), np.flatnonzero(at_target[rows])
        if len(targets) and any(map(_is_serial, values[rows].T)):
            nearest = np.searchsorted((targets[1:] + targets[:-1]) / 2, places)
            beside = np.abs(places - targets[nearest]) <= len(rows) / _QUARTERS / 2
            quarters[rows] = np.where(
                beside, nearest * _QUARTERS // len(targets), places * _QUARTERS // len(rows)
            )
    return quarters


def _is_serial(values: Float[np.ndarray, " rows"]) -> bool:
    """Whether each known value is correlated with the next, beyond chance."""
    known = values[~np.isnan(values)]
    rest = known - known.sum() / max(len(known), 1)
    return bool(abs(rest[1:] @ rest[:-1]) > max(0.2, 3.5 / np.sqrt(len(known) + 1)) * (rest @ rest))
