"""The amplitudes of the default kernel's Gaussians, and its two noises, at the greatest likelihood.

The score is that of `likelihood.py`. The kernel matrix is linear in all these, so each Gaussian's matrix is
built once. Newton's method on their logarithms then needs about ten steps, with the average of the observed
and the expected information as its curvature, which costs next to nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import cho_solve, lapack
from scipy.special import logsumexp, softmax

from mfjax.multifidelity.core.cholesky import least_ridge
from mfjax.multifidelity.descriptors.combined import N_WIDTHS, Blend, Combined
from mfjax.multifidelity.regression.covariances import covariances
from mfjax.multifidelity.regression.family import Setting
from mfjax.multifidelity.regression.slopes import Points, is_value
from mfjax.runtime.devices import computed

_LAPACK: Any = lapack
_NOISE, _PLAIN_NOISE = 1e-4, 1e-8  # at the start, and for a plain interpolant, beside a signal of one
_MOST_STEPS, _LONGEST_STEP = 25, 2.5
_LEAST_PROGRESS = 0.3  # in the log likelihood
# A component stays if it cuts the error by a hundredth. One that has this share of the fit surely does.
_LEAST_GAIN, _SURE_SHARE = 0.01, 0.2
Vector = Float[np.ndarray, " parameters"]


class Optimum(NamedTuple):
    """`shares` are the parts of the labels' degrees of freedom that each parameter accounts for."""

    score: float
    values: Vector
    shares: Vector


class Amplitudes:
    """For regressions on `n_rows` rows, from the leading `points`.

    The parameters are the Gaussians' amplitudes, and then the noise of values and that of slopes.
    """

    def __init__(self, descriptor: Combined, points: Points, n_rows: int) -> None:
        self.names, self.is_value = descriptor.components, is_value(points)
        self.grams = np.empty((len(self.names) * N_WIDTHS, len(points), len(points)))
        # Width by width, so that the components are compiled side by side.
        places = [(name, width) for width in range(N_WIDTHS) for name in self.names]
        kernels = (descriptor.kernel(Blend({name: np.eye(N_WIDTHS)[width]})) for name, width in places)
        grams = computed(covariances, [(kernel, points, points) for kernel in kernels])
        for (name, width), gram in zip(places, grams, strict=True):
            self.grams[self.names.index(name) * N_WIDTHS + width] = gram
        diagonals, types = np.einsum("cii->ci", self.grams), np.array([self.is_value, ~self.is_value], float)
        # Rounding sets the least noise of each type of row.
        self.floors = least_ridge(n_rows) * diagonals @ types.T / types.sum(axis=1).clip(min=1)[None]
        self.noises = np.vstack([self.floors @ types, types])
        # What is the same for all frames is no signal: the offsets take it.
        common = self.grams @ types[0] @ types[0] / max(types[0].sum(), 1) / len(points)
        signals = diagonals.mean(axis=1) - common
        varies = signals > 100 * self.floors.max(axis=1)
        varies[-N_WIDTHS] |= not varies.any()
        shares = varies / varies.sum() / np.maximum(signals, 100 * self.floors.max(axis=1) + 1e-300)
        self.start = np.concatenate([shares, _NOISE * types.any(axis=1)])

    def plain(self) -> Setting:
        """For too few labels to tune on. The narrow Gaussians would only put a bump at each."""
        wide = self.start[:-2] * (np.arange(len(self.grams)) % N_WIDTHS >= N_WIDTHS // 2)
        return self.setting(
            np.concatenate([wide if wide.any() else self.start[:-2], self.start[-2:] * _PLAIN_NOISE / _NOISE])
        )

    def best(self, terms: Float[np.ndarray, "rows terms"]) -> Optimum:
        """The optimum for `terms`, which end in NaN where unknown, less components that earn nothing."""
        columns = [term[~np.isnan(term)] for term in terms[: len(self.is_value)].T]
        best = self._descend(self.start, columns)
        owners = np.arange(len(self.start)) // N_WIDTHS
        for component in np.argsort(np.bincount(owners, best.shares)[:-1]):
            own = owners == component
            if (
                best.values[own].any()
                and best.values[:-2][~own[:-2]].any()
                and best.shares[own].sum() < _SURE_SHARE
            ):
                without = self._descend(np.where(own, 0, best.values), columns, best.score + _LEAST_GAIN)
                best = without if without.score < best.score + _LEAST_GAIN else best
        return best

    def setting(self, values: Vector) -> Setting:
        """Scaled so that the kernel's diagonal is about one."""
        values = values / (values[:-2] @ np.einsum("cii->c", self.grams) / len(self.is_value))
        of_values, of_slopes = (values[-2:] + values[:-2] @ self.floors).tolist()
        rows = zip(self.names, values[:-2].reshape(-1, N_WIDTHS), strict=True)
        blend = Blend({name: row for name, row in rows if row.any()})
        return Setting(blend, of_values) if self.is_value.all() else Setting(blend, of_slopes, of_values)

    def score_of(self, setting: Setting, term: Float[np.ndarray, " rows"]) -> float:
        assert isinstance(setting.kernel, Blend)
        rows = [setting.kernel.amplitudes.get(name, np.zeros(N_WIDTHS)) for name in self.names]
        noises = (
            np.array([setting.value_ridge or setting.ridge, setting.ridge]) - np.ravel(rows) @ self.floors
        )
        return self._score(np.append(rows, noises.clip(min=0)), [term[: len(self.is_value)]])[0]

    def _descend(self, values: Vector, columns: list[np.ndarray], enough: float = -np.inf) -> Optimum:
        """Parameters that are zero stay so. It stops early where the score is `enough`."""
        best, step, count = Optimum(np.inf, values, np.zeros(len(values))), 0 * values, max(map(len, columns))
        for _ in range(_MOST_STEPS):
            values = best.values * np.exp(step)
            score, solved = self._score(values, columns)
            if not score < best.score:
                step = step / 3 if best.score < np.inf else step + 2 * (np.arange(len(step)) >= len(step) - 2)
                if count * np.abs(step).max() * best.shares.max() < _LEAST_PROGRESS and best.score < np.inf:
                    break
                continue
            shares, slopes, curvature = self._derivatives(values, *solved)
            progress, best = count * (best.score - score), Optimum(score, values, shares)
            if progress < _LEAST_PROGRESS or score < enough:
                break
            damping = np.diag(np.abs(slopes) / 2 + 1e-3 / count)
            step = -np.linalg.solve(curvature + damping, slopes).clip(-_LONGEST_STEP, _LONGEST_STEP)
        return best

    def _score(self, values: Vector, columns: list[np.ndarray]) -> tuple[float, tuple]:
        count = max(map(len, columns))
        matrix = np.tensordot(values[:-2], self.grams[:, :count], 1)[:, :count]
        matrix[np.diag_indices(count)] += (values @ self.noises)[:count]
        factor, failed = _LAPACK.dpotrf(matrix.T, lower=1, clean=1)
        if failed:
            return np.inf, ()
        weights = [cho_solve((factor[: len(y), : len(y)], True), y, check_finite=False) for y in columns]
        squares = np.array([y @ w / len(y) + 1e-300 for y, w in zip(columns, weights, strict=True)])
        logs = np.log(squares) + [2 * np.log(np.diag(factor)[: len(y)]).mean() for y in columns]
        return float(np.asarray(logsumexp(logs))) / 2, (
            factor,
            [w / s**0.5 for w, s in zip(weights, squares, strict=True)],
            softmax(logs),
        )

    def _derivatives(
        self, values: Vector, factor: np.ndarray, weights: list[np.ndarray], importance: np.ndarray
    ) -> tuple[Vector, Vector, Float[np.ndarray, "parameters parameters"]]:
        """For each term, tr(A⁻¹ K) less αᵀ K α is the slope in K's amplitude, per row and with αᵀ A α = n."""
        inverses, fits, curvature = np.zeros(self.grams.shape[1:]), 0 * values, np.zeros((len(values),) * 2)
        for alpha, share in zip(weights, importance, strict=True):
            n = len(alpha)
            inverses[:n, :n] += share / n * _LAPACK.dpotri(factor[:n, :n], lower=1)[0]
            images = self.noises[:, :n] * alpha[None]
            images[:-2] += self.grams[:, :n, :n] @ alpha
            images *= values[:, None]
            fits += share / n * images @ alpha
            curvature += share / n * images @ cho_solve((factor[:n, :n], True), images.T, check_finite=False)
        traces, diagonal = self.noises @ np.diag(inverses), np.diag(inverses)
        traces[:-2] += 2 * np.tensordot(self.grams, inverses, 2) - np.einsum("cii,i->c", self.grams, diagonal)
        return values * traces, (values * traces - fits) / 2, curvature / 2
