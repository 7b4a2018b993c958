"""Offsets: the part of a label that its frame's composition explains."""

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int

from mfjax.data import Dataset
from mfjax.multifidelity.composition import element_counts

# Fewer formulas than this say nothing about how large an unseen element's share might be.
_FEWEST_FORMULAS = 4


class Offset(eqx.Module):
    """A constant plus a share per atom of each element, fitted by least squares.

    `unknown` projects a composition onto what the fitted frames left undetermined, and `scale` is the
    median size of the determined shares. `spread` is the standard deviation of what the offset leaves of
    the fitted values, and NaN when they were too few to tell. `leverage` is its parameters per value.
    """

    elements: Int[np.ndarray, " elements"]
    shares: Float[np.ndarray, " elements+1"]
    unknown: Float[np.ndarray, "elements+1 elements+1"]
    scale: float
    spread: float
    leverage: float

    @classmethod
    def fit(
        cls, frames: Dataset, values: Float[np.ndarray, " frames"], elements: Int[np.ndarray, " elements"]
    ) -> "Offset":
        """Fit the values that are not NaN. The shares stay zero where a constant predicts as well."""
        known = ~np.isnan(values)
        design, values = _design(frames, elements)[known], values[known]
        count, mean = len(values), design.mean(axis=0)
        shares, _, rank, _ = np.linalg.lstsq(design - mean, values - values.mean(), rcond=1e-10)
        varied = len(np.unique(design, axis=0)) >= _FEWEST_FORMULAS
        scale = np.median(np.abs(shares[np.ptp(design, axis=0) > 0])) if varied else np.inf
        squares, freedom = np.sum((values - values.mean() - (design - mean) @ shares) ** 2), count - 1 - rank
        # Generalised cross-validation: an intensive property gains nothing from the shares but their noise.
        if freedom > 0 and values.var() * count / (count - 1) ** 2 <= squares / freedom**2:
            shares, squares, freedom = np.zeros_like(shares), values.var() * count, count - 1
        shares[0] = values.mean() - mean[1:] @ shares[1:]
        unknown = np.eye(len(mean)) - np.linalg.pinv(design, rcond=1e-10) @ design
        spread = float(np.sqrt(squares / freedom)) if freedom > 4 else np.nan
        return cls(elements, shares, unknown, float(scale), spread, float(1 - freedom / count))

    def __call__(self, frames: Dataset) -> Float[np.ndarray, " frames"]:
        return _design(frames, self.elements) @ self.shares

    def doubt(self, frames: Dataset) -> Float[np.ndarray, " frames"]:
        """How far each frame's offset could be wrong, for lack of such compositions in the fit."""
        reach = np.linalg.norm(_design(frames, self.elements) @ self.unknown, axis=1)
        return np.where(reach > 1e-6, self.scale, 0) * reach


def _design(
    frames: Dataset, elements: Int[np.ndarray, " elements"]
) -> Float[np.ndarray, "frames elements+1"]:
    return np.column_stack([np.ones(len(frames)), element_counts(frames, elements)])
