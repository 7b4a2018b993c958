"""The core on host arrays, padded so that fits of any method and of similar size share one compilation."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from mfjax.errors import MfjaxError
from mfjax.multifidelity.kernels import Kernel
from mfjax.multifidelity.submodels import solve_columns
from mfjax.multifidelity.tiles import kernel_product, pad_rows

# Tuning and the error estimate read this many leading rows, so their cost does not grow with the cube of all.
BLOCK = 512
_COLUMN_GRAIN = 12


class Regression(NamedTuple):
    """`solve_columns` in NumPy, with the ridge that gave it."""

    weights: np.ndarray
    left_out_errors: np.ndarray
    ridge: float


def try_regression(
    kernel: Kernel,
    features: Float[np.ndarray, "rows d"],
    targets: Float[np.ndarray, "rows columns"],
    sizes: Int[np.ndarray, " columns"],
    ridge: float,
) -> Regression | None:
    """None when the ridge is too small for the factorisation."""
    (n_rows, n_columns), extra = targets.shape, -len(sizes) % _COLUMN_GRAIN
    padded = pad_rows(np.pad(targets, [(0, 0), (0, extra)]))
    counts = jax.device_put(np.pad(sizes, (0, extra)))
    *parts, ok = solve_columns(
        kernel, pad_rows(features, "edge"), padded, counts, np.float64(ridge), min(len(padded), BLOCK)
    )
    weights, errors = (np.asarray(part)[:n_rows, :n_columns] for part in parts)
    return Regression(weights, errors, ridge) if ok else None


def regress(
    kernel: Kernel,
    features: Float[np.ndarray, "rows d"],
    targets: Float[np.ndarray, "rows columns"],
    sizes: Int[np.ndarray, " columns"],
    ridge: float,
    *,
    may_raise_ridge: bool,
) -> Regression:
    """A ridge that was tuned on the leading block can be too small for all the rows, and is then raised."""
    while (result := try_regression(kernel, features, targets, sizes, ridge)) is None:
        if not may_raise_ridge or ridge > 1:
            raise MfjaxError(
                f"The kernel matrix cannot be factored with the ridge {ridge:g} and the length scale "
                f"{float(kernel.length_scale):g}. Raise the ridge, or omit it to have it tuned."
            )
        ridge *= 100
    return result


def evaluate(
    kernel: Kernel,
    queries: Float[np.ndarray, "queries d"],
    features: Float[np.ndarray, "rows d"],
    weights: Float[np.ndarray, "rows columns"],
) -> Float[np.ndarray, "queries columns"]:
    """K(queries, features) @ weights."""
    values = kernel_product(kernel, pad_rows(queries, "edge"), pad_rows(features, "edge"), pad_rows(weights))
    return np.asarray(values)[: len(queries)]
