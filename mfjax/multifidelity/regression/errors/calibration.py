"""From the kernel's variances to error bars, by the errors of frames that were held out."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

COVERAGE = 0.9
HALF_WIDTH = float(ndtri((1 + COVERAGE) / 2))  # of that interval, in deviations
_SPACING, _MOST_KNOTS = np.log(2.5), 8
_STIFFNESS = 3.0  # in errors: a step between two knots needs more than these to show it
_LARGEST_RATIO = 6.0  # to the mean error: beyond that an outlier pulls no harder
_TINY = 1e-300


class Law(NamedTuple):
    """The log of the factor on a deviation, which is linear between `knots` in its log and level beyond.

    A kernel knows where it is unsure, but not by how much: its own deviation can be right near the data and
    ten times too small away from it.
    """

    knots: Float[np.ndarray, " knots"] = np.zeros(1)
    factors: Float[np.ndarray, " knots"] = np.zeros(1)

    @classmethod
    def fit(cls, errors: Float[np.ndarray, " rows"], deviations: Float[np.ndarray, " rows"]) -> "Law":
        """The law under which a normal interval holds `COVERAGE` of errors like these, at every distance."""
        if not np.isfinite(errors + deviations).all():
            return cls()
        places, ratios = np.log(deviations + _TINY), np.abs(errors) / (deviations + _TINY) + _TINY
        low, high = np.quantile(places, [0.02, 0.98])
        knots = np.linspace(low, high, int(min(1 + (high - low) / _SPACING, _MOST_KNOTS)))
        hats = np.column_stack([np.interp(places, knots, unit) for unit in np.eye(len(knots))])
        steps = np.diff(np.eye(len(knots)), axis=0)
        smoother = np.linalg.solve(hats.T @ hats + _STIFFNESS * steps.T @ steps, hats.T)
        # A gamma regression with a log link, which fits the mean error, by Fisher's scoring.
        factors = smoother @ np.log(ratios.clip(min=1e-3 * np.median(ratios)))
        for _ in range(12):
            misses = (ratios / np.exp(hats @ factors)).clip(max=_LARGEST_RATIO) - 1
            factors = smoother @ (hats @ factors + misses / 2)
        factors = np.maximum.accumulate(knots + factors) - knots
        # A new error is as likely to take any rank among these, which sets the quantile of a finite sample.
        quantile = np.quantile(ratios / np.exp(hats @ factors), COVERAGE, method="weibull")
        return cls(knots, factors + np.log(quantile / HALF_WIDTH))

    def __call__(self, deviations: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
        return deviations * np.exp(np.interp(np.log(deviations + _TINY), self.knots, self.factors))


class ForceLaw(NamedTuple):
    """The deviation of a force's component: a `law` of the frame's, times a scale for each atomic number."""

    law: Law
    scales: Float[np.ndarray, " numbers"]

    @classmethod
    def fit(
        cls,
        errors: Float[np.ndarray, "atoms 3"],
        deviations: Float[np.ndarray, " atoms"],
        numbers: np.ndarray,
    ) -> "ForceLaw":
        sizes = np.abs(errors).mean(axis=1) / (
            Law.fit(errors.ravel(), deviations.repeat(3))(deviations) + _TINY
        )
        # One average atom is added to each element, and so stands for those that were never held out.
        scales = (np.bincount(numbers, sizes / (sizes.mean() + _TINY), 119) + 1) / (
            np.bincount(numbers, None, 119) + 1
        )
        return cls(Law.fit((errors / scales[numbers, None]).ravel(), deviations.repeat(3)), scales)

    def __call__(self, deviations: Float[np.ndarray, " frames"], numbers: np.ndarray) -> np.ndarray:
        return self.law(deviations)[:, None] * self.scales[numbers]
