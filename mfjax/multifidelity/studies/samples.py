"""A study's frames as the rows of regressions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from mfjax.data import Dataset
from mfjax.multifidelity.models.rows import Rows, labelled_rows

# Each scored frame costs as much as 3N frames that are scored by their values alone.
MOST_SCORED_FOR_FORCES = 128


@dataclass(frozen=True)
class Sample:
    """Rows frame by frame. `values` holds each property's labels at every level."""

    rows: Rows
    design: Float[np.ndarray, "rows terms"]
    values: Float[np.ndarray, "properties rows levels"]

    @classmethod
    def of_pool(cls, values: Rows, pool: Dataset, names: Sequence[str], design: np.ndarray) -> "Sample":
        """For one property, or several that have no forces. `values` and `design` have a row a frame."""
        found = [labelled_rows(pool, pool.labels[name], by_level=False) for name in names]
        rows = replace(values, owners=found[0][0], displacements=found[0][1])
        return cls(rows, rows.design(design), np.array([labels for *_, labels in found]))

    @classmethod
    def of_queries(cls, values: Rows, held: Dataset, names: Sequence[str], design: np.ndarray) -> "Sample":
        """Likewise: the values, and then the Cartesian slopes of some frames with the target's forces."""
        labels = held.labels[names[0]]
        scored = np.flatnonzero(labels.force_mask[:, -1])
        if labels.forces is None or not len(scored):
            return cls(values, design, np.array([held.labels[name].values for name in names]))
        scored = scored[:: -(-len(scored) // MOST_SCORED_FOR_FORCES)]
        frames, atoms, axes = np.nonzero(np.repeat(held.numbers[scored, :, None] > 0, 3, axis=2))
        motions = np.zeros((len(held) + len(frames), *held.positions.shape[1:]))
        motions[len(held) + np.arange(len(frames)), atoms, axes] = 1
        rows = replace(values, owners=np.concatenate([values.owners, scored[frames]]), displacements=motions)
        return cls(
            rows,
            rows.design(design),
            np.vstack([labels.values, -labels.forces[scored[frames], :, atoms, axes]])[None],
        )

    def rows_of(self, frames: Int[np.ndarray, " frames"]) -> Int[np.ndarray, " _rows"]:
        """All the rows of these frames of a pool, in their order."""
        counts = np.bincount(self.rows.owners)
        ends, own = counts.cumsum()[frames], counts[frames]
        return np.repeat(ends - own.cumsum(), own) + np.arange(own.sum())

    def leading(self, frames: Int[np.ndarray, " frames"], count: int) -> "Sample":
        """The first `count` rows of these frames of a pool, as a pool of their own."""
        rows, (moved, whole) = self.rows_of(frames)[:count], (self.rows.displacements, self.rows)
        owners = np.repeat(np.arange(len(frames)), np.bincount(whole.owners)[frames])[:count]
        frames = frames[: owners[-1] + 1]
        part = Rows(
            whole.descriptor,
            whole.frames[frames],
            owners,
            None if moved is None else moved[rows],
            whole.features[frames],
        )
        return Sample(part, self.design[rows], self.values[:, rows])
