"""The kernel's own variance at a query, which measures its distance from the training rows."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import cholesky, solve_triangular

from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.regression.covariances import Against, covariances, own_variances
from mfjax.multifidelity.regression.family import BLOCK, Setting
from mfjax.multifidelity.regression.slopes import Points, strips_of

Entries = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of the kernel matrix, at some rows and columns
_MOST_ENTRIES = 2**24  # between queries and rows at a time


class Variances:
    """What is left at a query by the leading rows of `points`, for each of their `sizes`.

    The exact variance needs the whole factor, which no file holds. So each block of rows gives its own, and
    their precisions add: a query near any row has a small variance, at a cost that is linear in the rows.
    """

    def __init__(
        self,
        kernel: Kernel,
        setting: Setting,
        points: Points,
        sizes: Sequence[int],
        entries: Entries | None = None,
    ) -> None:
        self.kernel, self.sizes, self.ridge = kernel, np.array(sizes), setting.value_ridge or setting.ridge
        self.count = min(max(sizes), len(points))
        self.blocks = np.split(np.arange(self.count), range(BLOCK, self.count, BLOCK))
        points = points[: self.count]
        self._strips = [Against(kernel, points[strip]) for strip in strips_of(points)]

        def gram(rows: np.ndarray) -> np.ndarray:
            block = points[rows[0] : rows[-1] + 1]
            matrix = entries(rows, rows) if entries else covariances(kernel, block, block)
            return matrix + np.diag(setting.ridges(block))

        self.factors = [cholesky(gram(rows), lower=True) for rows in self.blocks]

    def __call__(self, queries: Float[np.ndarray, "queries d"]) -> Float[np.ndarray, "queries parts"]:
        size = max(_MOST_ENTRIES // self.count // BLOCK, 1) * BLOCK
        chunks = np.split(queries, range(size, len(queries), size))
        return np.concatenate([self.left(self.cross(x), own_variances(self.kernel, x)) for x in chunks])

    def cross(self, queries: Float[np.ndarray, "queries d"]) -> Float[np.ndarray, "queries rows"]:
        return np.hstack([against(queries) for against in self._strips])

    def left(
        self,
        cross: Float[np.ndarray, "queries rows"],
        own: Float[np.ndarray, " queries"],
        hidden: Int[np.ndarray, " hidden"] | None = None,
    ) -> Float[np.ndarray, "queries parts"]:
        """For queries with these covariances, had the rows `hidden` been left out."""
        precisions, own = np.zeros((len(own), len(self.sizes))), own[:, None]
        for block, factor in zip(self.blocks, self.factors, strict=True):
            seen = block if hidden is None else np.setdiff1d(block, hidden, assume_unique=True)
            if len(seen) < len(block):
                rows = factor[seen - block[0]]
                factor = cholesky(rows @ rows.T, lower=True, check_finite=False)
            shares = solve_triangular(factor, cross[:, seen].T, lower=True, check_finite=False) ** 2
            rest = (own - shares.T @ (seen[:, None] < self.sizes[None])).clip(min=0)
            precisions += (block[0] < self.sizes[None]) / (rest + self.ridge + 1e-15 * own)
        return 1 / precisions
