"""The ridge that all the rows call for, from the factor at the one that the leading rows chose.

A few hundred rows take for noise what many more resolve. Let A = K + D, and scale the part V of D by t. With
B = V^½ A⁻¹ V^½, whose eigenvalues lie between 0 and 1, and u = V^½ A⁻¹ y:

    log det A' = log det A + tr log(1 + (t - 1) B),    yᵀ A'⁻¹ y = yᵀ A⁻¹ y - (t - 1) uᵀ (1 + (t - 1) B)⁻¹ u

A few Lanczos steps give both for every t, the trace from random vectors, for a small part of a factor's cost.
"""

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.special import logsumexp

from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.tiles import pad_rows

_STEPS, _PROBES = 14, 3
_SEED = 7_919_031  # with a seed that made the data too, the vectors would not be independent of it
_SCALES = 10.0 ** np.arange(-2.5, 2.1, 0.25)
_LEAST_GAIN = 0.02  # in the log of the typical error: less does not repay a second factor
_solve = jax.jit(TiledCholesky.solve)


def best_scale(
    factor: TiledCholesky,
    varied: Float[np.ndarray, " rows"],
    terms: Float[np.ndarray, "rows terms"],
    sizes: Int[np.ndarray, " terms"],
) -> float:
    """The t with the best score of `likelihood.py`, for `terms` that are known on `sizes` leading rows."""
    count, roots, sizes = len(varied), np.sqrt(varied)[:, None], np.tile(sizes, 1 + _PROBES)
    member = np.arange(count)[:, None] < sizes[None]

    def solve(columns: np.ndarray) -> np.ndarray:
        return np.asarray(_solve(factor, pad_rows(member * columns), sizes), float)[:count]

    starts = np.random.default_rng(_SEED).choice([-1.0, 1.0], member.shape)
    starts[:, : terms.shape[1]] = terms
    weights = solve(starts)[:, : terms.shape[1]]
    starts[:, : terms.shape[1]] = roots * weights
    lengths = np.linalg.norm(starts := member * starts, axis=0)
    basis, images = [starts / (lengths[None] + 1e-300)], []
    for _ in range(_STEPS):
        images.append(rest := roots * solve(roots * basis[-1]))
        for _ in range(2):
            rest = rest - np.einsum("krc,kc->rc", basis, np.einsum("krc,rc->kc", basis, rest))
        size = np.linalg.norm(rest, axis=0, keepdims=True)
        basis.append(np.where(size > 1e-7, rest / (size + 1e-300), 0))
    nodes, vectors = np.linalg.eigh(np.einsum("krc,lrc->ckl", basis[:-1], images))
    masses = (lengths[:, None] * vectors[:, 0]) ** 2
    nodes, masses = (part.reshape(1 + _PROBES, terms.shape[1], -1) for part in (nodes.clip(0, 1), masses))
    sizes, pivots = sizes[: terms.shape[1]], np.log(factor.pivots()[:count]).cumsum()

    def score(t: float) -> float:
        stretched = 1 + (t - 1) * nodes
        squares = (terms * weights).sum(axis=0) - (t - 1) * (masses[0] / stretched[0]).sum(axis=1)
        volumes = pivots[sizes - 1] + (masses[1:] * np.log(stretched[1:])).sum(axis=2).mean(axis=0)
        return float(np.asarray(logsumexp(np.log(np.abs(squares) / sizes + 1e-300) + volumes / sizes))) / 2

    best = min(_SCALES.tolist(), key=score)
    return best if score(best) < score(1.0) - _LEAST_GAIN else 1.0
