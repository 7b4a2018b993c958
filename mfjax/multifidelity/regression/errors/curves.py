"""How fast each part's error falls with its labels.

Entry i of L⁻¹y, times Lᵢᵢ, is the error in predicting row i from the rows before it. The rows are in random
order, so one substitution gives a whole learning curve, with one noisy point for each count of labels.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.tiles import pad_rows
from mfjax.multifidelity.regression.errors.refits import forward

_SPAN, _FIRST = 8, 4  # the curve is read over this factor in the labels, and from this many on
_SCATTER = 1.2  # of the log of an error's size


class Decay(NamedTuple):
    """The error falls as labels to the power -`rate`, which is known to a variance of 1 / `precision`."""

    rate: float
    precision: float


def decay_of(
    factor: TiledCholesky,
    term: Float[np.ndarray, " rows"],
    is_value: Bool[np.ndarray, " rows"],
    leverage: float,
) -> Decay:
    """Of a term that is known on so many leading rows of the factor, less an offset of that `leverage`.

    The first rows are not read: the offset was fitted to them, and they are its most telling ones.
    """
    padded = np.zeros((len(factor.pivots()), 1))
    padded[: len(term), 0] = term
    errors = np.asarray(forward(factor, pad_rows(padded), 0))[:, 0] * np.sqrt(factor.pivots())
    errors = np.abs(errors[: len(term)][is_value])
    counts = np.arange(max(_FIRST + round(2 * leverage * len(errors)), len(errors) // _SPAN), len(errors))
    if len(counts) < _FIRST or not errors[counts].all():
        return Decay(0.0, 0.0)
    logs, errors = np.log(counts) - np.log(counts).mean(), errors[counts]
    # The most likely rate, for errors that scatter in proportion to their size. The root tames outliers.
    rates = np.linspace(-1, 6, 141)
    rate = rates[(np.exp(np.outer(rates, logs) / 2) @ np.sqrt(errors)).argmin()]
    return Decay(float(rate), float(logs @ logs) / _SCATTER**2)
