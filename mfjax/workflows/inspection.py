"""What a dataset holds, and what `fit` would object to."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from mfjax.data import Labels
from mfjax.data.offsets import design_of, less_offsets
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.methods import METHODS
from mfjax.multifidelity.models.selection import select
from mfjax.multifidelity.studies.planning import nesting_jobs


@dataclass(frozen=True, repr=False)
class Inspection:
    """One property. `residuals` are its labels less what the frames' composition explains.

    `correlations` are those of each level's residuals with the target's. `jobs` would restore nesting.
    `fault` is the refusal that `fit` would give, if any.
    """

    name: str
    labels: Labels
    residuals: Float[np.ndarray, "frames levels"]
    correlations: Float[np.ndarray, " levels"]
    jobs: dict[str, tuple[str, ...]]
    fault: str | None

    def __repr__(self) -> str:
        lines = []
        for index, (level, missing) in enumerate(self.jobs.items()):
            counts = [f"{self.labels.mask[:, index].sum()} labels", f"{len(missing)} missing"]
            if self.labels.force_mask.any():
                counts.insert(1, f"{self.labels.force_mask[:, index].sum()} with forces")
            lines.append(f"  {level}: {', '.join(counts)}, correlation {self.correlations[index]:.4f}")
        return "\n".join([f"{self.name}: {self.fault or 'no fault found'}", *lines])


def inspect(data: Source) -> list[Inspection]:
    """Each property's counts, nesting and correlations, and the checks of `fit` on it."""
    data = as_dataset(data)
    design, found = design_of(data.numbers), []
    for name in data.learnable():
        labels = data.labels[name]
        residuals, correlations = less_offsets(design, labels.values), np.full(len(labels.levels), np.nan)
        for level, column in enumerate(residuals.T):
            both = labels.mask[:, level] & labels.mask[:, -1]
            if both.sum() > 2:
                # Offsets fitted on other frames would leave a difference between the formulas.
                pair = less_offsets(design[both], np.column_stack([column, residuals[:, -1]])[both]).T
                correlations[level] = np.corrcoef(pair)[0, 1] if np.std(pair, axis=1).all() else np.nan
        try:
            select(data.bare(), labels, METHODS["mfml"], None, 0)
            fault = None
        except MfjaxError as error:
            fault = str(error)
        found.append(Inspection(name, labels, residuals, correlations, nesting_jobs(data, labels), fault))
    return found
