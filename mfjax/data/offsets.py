"""Offsets: the part of a label that its frame's composition explains."""

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int

# Fewer formulas than this say nothing about how large an unseen element's share might be.
_FEWEST_FORMULAS = 4


def elements_of(numbers: Int[np.ndarray, "frames atoms"]) -> Int[np.ndarray, " elements"]:
    return np.flatnonzero(np.bincount(numbers.ravel())[1:]) + 1


def element_counts(
    numbers: Int[np.ndarray, "frames atoms"], elements: Int[np.ndarray, " elements"]
) -> Int[np.ndarray, "frames elements"]:
    return np.stack([(numbers == element).sum(axis=1) for element in elements], axis=1)


def design_of(
    numbers: Int[np.ndarray, "frames atoms"], elements: Int[np.ndarray, " elements"] | None = None
) -> Float[np.ndarray, "frames _terms"]:
    """What an offset is linear in: a constant, and the atoms of each of `elements`, by default of all."""
    counts = element_counts(numbers, elements_of(numbers) if elements is None else elements)
    return np.column_stack([np.ones(len(numbers)), counts])


class Offset(eqx.Module):
    """A constant plus a share per atom of each element: `shares` times a row of `design_of`.

    `unknown` projects a composition onto what the fitted frames left undetermined, and `scale` is the
    median size of the determined shares. `spread` is the standard deviation of what the offset leaves of
    the fitted values, and NaN when they were too few to tell. `leverage` is its parameters per value.
    """

    shares: Float[np.ndarray, " terms"]
    unknown: Float[np.ndarray, "terms terms"]
    scale: float
    spread: float
    leverage: float

    @classmethod
    def fit(cls, design: Float[np.ndarray, "rows terms"], values: Float[np.ndarray, " rows"]) -> "Offset":
        """Least squares on the values that are not NaN. The shares stay zero where a constant does as well.

        A row of zeros in `design` is a force, which no offset changes.
        """
        known = ~np.isnan(values) & (design[:, 0] > 0)
        design, values = design[known], values[known]
        count, mean = len(values), design.mean(axis=0)
        centred, rest = design - mean[None], values - values.mean()
        shares, _, rank, _ = np.linalg.lstsq(centred, rest, rcond=1e-10)
        formulas = np.unique(np.round(design @ np.exp(np.linspace(0, 1, len(mean))), 9))
        varied = len(formulas) >= _FEWEST_FORMULAS
        scale = np.median(np.abs(shares[np.ptp(design, axis=0) > 0])) if varied else np.inf
        squares, freedom = np.sum((rest - centred @ shares) ** 2), count - 1 - rank
        # Generalised cross-validation: an intensive property gains nothing from the shares but their noise.
        if freedom > 0 and rest @ rest / (count - 1) ** 2 <= squares / freedom**2:
            shares, squares, freedom = np.zeros_like(shares), rest @ rest, count - 1
        shares[0] = values.mean() - mean[1:] @ shares[1:]
        sizes, axes = np.linalg.eigh(design.T @ design)
        unseen = axes[:, sizes < 1e-12 * sizes[-1]]
        spread = float(np.sqrt(squares / freedom)) if freedom > 4 else np.nan
        return cls(shares, unseen @ unseen.T, float(scale), spread, float(1 - freedom / count))

    def __call__(self, design: Float[np.ndarray, "rows terms"]) -> Float[np.ndarray, " rows"]:
        return design @ self.shares

    def doubt(self, design: Float[np.ndarray, "rows terms"]) -> Float[np.ndarray, " rows"]:
        """How far each row's offset could be wrong, for lack of such compositions in the fit."""
        reach = np.linalg.norm(design @ self.unknown, axis=1)
        return np.where(reach > 1e-6, self.scale, 0) * reach


def less_offsets(
    design: Float[np.ndarray, "rows terms"], values: Float[np.ndarray, "rows levels"]
) -> Float[np.ndarray, "rows levels"]:
    """Each level's labels less what the frames' composition explains of them."""
    residuals = values.copy()
    for level in np.flatnonzero(~np.isnan(values).all(axis=0)):
        residuals[:, level] -= Offset.fit(design, values[:, level])(design)
    return residuals
