"""The kernel's own variance at a query, which measures its distance from the training rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg import cholesky, solve_triangular

from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.regression.covariances import Against, covariances, own_variances
from mfjax.multifidelity.regression.family import BLOCK, Setting
from mfjax.multifidelity.regression.slopes import Points, strips_of

Entries = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of the kernel matrix, at some rows and columns
_MOST_ENTRIES = 2**24  # between queries and rows at a time


class _Block(NamedTuple):
    """Some ascending `rows` with their Cholesky factor, and which of the parts read them."""

    rows: Int[np.ndarray, " _rows"]
    factor: Float[np.ndarray, "_rows _rows"]
    serves: Bool[np.ndarray, " parts"]


class Variances:
    """What is left at a query by the leading rows of `points`, for each of their `sizes`.

    The exact variance needs the whole factor, which no file holds. So the rows are cut into blocks of
    neighbours by their `places`, and the least of the blocks' variances counts. A query near any rows
    then has a small one, at a cost that is linear in the rows. Rows without a place are not read.
    """

    def __init__(
        self,
        kernel: Kernel,
        setting: Setting,
        points: Points,
        sizes: Sequence[int],
        places: Int[np.ndarray, " placed"],
        entries: Entries | None = None,
    ) -> None:
        self.kernel, self.ridge = kernel, setting.value_ridge or setting.ridge
        self.sizes = np.minimum(sizes, min(len(points), len(places)))
        self.count = int(self.sizes.max())
        self._strips = [Against(kernel, points[strip]) for strip in strips_of(points[: self.count])]

        def block(rows: np.ndarray, serves: np.ndarray) -> _Block:
            own = points[rows]
            gram = entries(rows, rows) if entries else covariances(kernel, own, own)
            return _Block(rows, cholesky(gram + np.diag(setting.ridges(own)), lower=True), serves)

        # Parts that fit into one block share it, since a leading part of a factor is a factor too.
        is_small = self.sizes <= BLOCK
        self.blocks = [block(np.arange(self.sizes[is_small].max()), is_small)] if is_small.any() else []
        for size in np.unique(self.sizes[~is_small]):
            cuts = np.array_split(np.argsort(places[:size], kind="stable"), -(-size // BLOCK))
            self.blocks += [block(np.sort(rows), self.sizes == size) for rows in cuts]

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
        least, own = np.full((len(own), len(self.sizes)), np.inf), own[:, None]
        for rows, factor, serves in self.blocks:
            if hidden is not None and not (seen := ~np.isin(rows, hidden)).all():
                rows, factor = (
                    rows[seen],
                    cholesky(factor[seen] @ factor[seen].T, lower=True, check_finite=False),
                )
            shares = solve_triangular(factor, cross[:, rows].T, lower=True, check_finite=False) ** 2
            rest = (own - shares.T @ (rows[:, None] < self.sizes[None])).clip(min=0)
            least = np.where(serves[None], np.minimum(least, rest), least)
        return least + self.ridge + 1e-15 * own
