"""The regressions from which every model on the same rows and kernel is a linear combination.

Kernel ridge regression is linear in its labels. So it is solved once for each step between levels and for
each column of the offsets' design, on each count of leading rows. A term of any method, less any offset, is
then a vector over those columns, and its weights and predictions follow by a product with that vector.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float

from mfjax.data.offsets import Offset

# The levels whose difference a term learns. A lower level of -1 is none: the term is the upper level itself.
Span = tuple[int, int]


@dataclass(frozen=True)
class Columns:
    """Labels in nested order, as the columns that are regressed. `means` fixes each step's offset."""

    values: Float[np.ndarray, "rows levels"]
    design: Float[np.ndarray, "rows terms"]
    means: Float[np.ndarray, " levels"] | None = None
    _offsets: dict[tuple[Span, int], Offset] = field(default_factory=dict, init=False, repr=False)

    def difference(self, span: Span) -> Float[np.ndarray, " rows"]:
        return self.values[:, span[1]] - (self.values[:, span[0]] if span[0] >= 0 else 0)

    def offset(self, span: Span, size: int) -> Offset:
        """The offset of a term, from its first `size` labels alone."""
        if (span, size) not in self._offsets:
            if self.means is None:
                offset = Offset.fit(self.design[:size], self.difference(span)[:size])
            else:
                mean = self.means[span[0] + 1 : span[1] + 1].sum(keepdims=True)
                offset = Offset(mean, np.zeros((1, 1)), 0.0, np.nan, 0.0)
            self._offsets[span, size] = offset
        return self._offsets[span, size]

    @cached_property
    def _reference(self) -> Float[np.ndarray, "levels terms"]:
        """Offsets that are taken off before solving, since total energies would otherwise cost digits."""
        counts = (~np.isnan(self.values)).sum(axis=0).tolist()
        return np.array([self.offset((level - 1, level), size).shares for level, size in enumerate(counts)])

    @cached_property
    def table(self) -> Float[np.ndarray, "rows columns"]:
        """The steps, zero where they are unknown, and then the design."""
        steps = np.diff(self.values, axis=1, prepend=0) - self.design @ self._reference.T
        return np.hstack([np.nan_to_num(steps), self.design])

    @property
    def steps(self) -> Float[np.ndarray, "rows levels"]:
        """The steps less their offsets, with NaN where they are unknown. Tuning reads these."""
        return np.where(np.isnan(self.values), np.nan, self.table[:, : self.values.shape[1]])

    def vector(self, span: Span, size: int) -> Float[np.ndarray, " columns"]:
        """What turns `table` into a term less its `offset`."""
        steps = np.zeros(self.values.shape[1])
        steps[span[0] + 1 : span[1] + 1] = 1
        return np.concatenate([steps, steps @ self._reference - self.offset(span, size).shares])


@dataclass(frozen=True)
class SolvedColumns:
    """For `columns` on the first `counts` rows: Yᵀ (K + λI)⁻¹ Y, and the errors at leading rows left out."""

    columns: Columns
    counts: Sequence[int]
    grams: Float[np.ndarray, "counts columns columns"]
    left_out_errors: Float[np.ndarray, "_block counts columns"]

    def place(self, size: int) -> int:
        return self.counts.index(size)


@dataclass(frozen=True)
class Part:
    """What a model learns on its first `size` rows: `offset`, and a regression of `table @ vector`."""

    size: int
    vector: Float[np.ndarray, " columns"]
    offset: Offset
