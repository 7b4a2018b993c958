"""The error that a co-kriging model would have with more labels, or with fewer levels.

Each level's part has a cross-validated error now, and the parts add in quadrature. A part's error falls as a
power of its labels, whose rate is read from its own learning curve. A few dozen labels show it only roughly,
so it is weighed against the rate that is usual for molecules with so many degrees of freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from mfjax.data import Dataset
from mfjax.multifidelity.checks.queries import FEWEST_FORMULAS
from mfjax.multifidelity.core.coefficients import innovations
from mfjax.multifidelity.core.mixtures import Grams
from mfjax.multifidelity.models.model import Model

_DOUBT = 0.3  # of the usual rate
_SLOWEST, _FASTEST = 0.1, 3.0
_RANGE = 1.3  # deviations: four outcomes in five


@dataclass(frozen=True)
class Forecast:
    """For the model's `levels`, by index. With `counts` labels they add `squares` to the MAE's square.

    The offsets, the tuning and the regression on cheaper levels have in effect `taken` some of the labels.
    `doubts` are the deviations of the `rates`.
    """

    levels: tuple[int, ...]
    counts: Int[np.ndarray, " levels"]
    squares: Float[np.ndarray, " levels"]
    taken: Float[np.ndarray, " levels"]
    rates: Float[np.ndarray, " levels"]
    doubts: Float[np.ndarray, " levels"]
    grams: Grams

    @classmethod
    def of(cls, model: Model, counts: Int[np.ndarray, " levels"]) -> "Forecast":
        surrogate, usual = model.surrogate, usual_rate(model.domain.frames)
        assert surrogate.prospects and surrogate.prospects.grams
        (measured, weights), prior = np.transpose(surrogate.prospects.decays), (_DOUBT * usual) ** -2
        rates = ((measured * weights + usual * prior) / (weights + prior)).clip(_SLOWEST, _FASTEST)
        squares = surrogate.part_errors**2 + 1e-300
        return cls(
            tuple(range(len(counts))),
            counts,
            squares / squares.sum() * model.error**2,
            counts * (1 - 1 / surrogate.prospects.optimism),
            rates,
            (weights + prior) ** -0.5,
            surrogate.prospects.grams,
        )

    def squares_at(self, sizes: Int[np.ndarray, "*trials levels"], luck: float = 0.0) -> np.ndarray:
        """Each level's, if its rate is `luck` deviations higher. No size may be under its count."""
        counts, taken, squares, rates = np.broadcast_arrays(
            self.counts, self.taken, self.squares, (self.rates + luck * self.doubts).clip(min=0), sizes
        )[:4]
        return squares * ((sizes / counts) ** -rates * (1 - taken / counts) / (1 - taken / sizes)) ** 2

    def error_at(self, sizes: Int[np.ndarray, " levels"], luck: float = 0.0) -> float:
        return float(self.squares_at(sizes, luck).sum() ** 0.5)

    def range_at(self, sizes: Int[np.ndarray, " levels"]) -> tuple[float, float]:
        """From the doubt in the rates, and in today's error, which few target labels measure."""
        error, now = self.error_at(sizes) + 1e-300, _RANGE * np.hypot(0.15, self.counts[-1] ** -0.5)
        low, high = (
            np.hypot(now, np.log((self.error_at(sizes, luck) + 1e-300) / error)) for luck in (_RANGE, -_RANGE)
        )
        return float(error * np.exp(-low)), float(error * np.exp(high))

    def without(self, level: int) -> "Forecast":
        """The dearer levels must then learn what it explained, at no more than its rate."""
        place = self.levels.index(level)
        kept, rates = np.delete(np.arange(len(self.levels)), place), self.rates.copy()
        rates[place + 1] = rates[place : place + 2].min()
        levels = tuple(self.levels[i] for i in kept)
        growth = _variances(self.grams, levels) / _variances(self.grams, self.levels)[kept]
        arrays = {name: getattr(self, name)[kept] for name in ("counts", "taken", "doubts")}
        return replace(self, levels=levels, squares=self.squares[kept] * growth, rates=rates[kept], **arrays)


def usual_rate(frames: Dataset) -> float:
    """The fewer ways a molecule has to move, the sooner its frames crowd: formaldehyde's rate is about 2."""
    if len(frames.kinds()[0]) >= FEWEST_FORMULAS:
        return 0.7
    return min(0.4 + 52 / max(3 * float(frames.n_atoms.mean()) - 6, 1) ** 2, 2.2)


def _variances(grams: Grams, levels: Sequence[int]) -> Float[np.ndarray, " kept"]:
    """What each of these levels would have to learn, in the kernel's metric, were they the only ones."""
    steps = np.arange(len(grams.products))
    joined = np.diff(steps[None] <= np.array([-1, *levels])[:, None], axis=0).astype(float)
    products, freedoms = (
        joined @ np.asarray(grams.products)[list(levels)] @ joined.T,
        grams.freedoms[list(levels)],
    )
    mixtures, regressors = innovations(products, freedoms), np.arange(len(levels))
    left = np.einsum("la,lab,lb->l", mixtures, products, mixtures).clip(min=1e-300)
    return left / (1 - regressors / np.maximum(freedoms, regressors + 1)) ** 2
