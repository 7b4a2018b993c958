"""Which labels to compute next.

A fit on the pilot labels gives the error that each level contributes. That falls as 1 / √N, and the levels
add in quadrature, so the best sizes for a cost Σ cN are N ∝ a / √c, where a is the error at N = 1. A level
whose best size is below a dearer one's is pooled with it, since the sizes must nest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy.optimize import isotonic_regression

from mfjax.data import Dataset, Labels
from mfjax.data.offsets import design_of
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.data.tables.jobs import write_jobs
from mfjax.errors import MfjaxError
from mfjax.multifidelity.models.fitting import fit
from mfjax.multifidelity.models.selection import chosen_labels
from mfjax.multifidelity.regression.ordering import depths_of, nested_order, sizes_of
from mfjax.multifidelity.studies.costs import with_costs


@dataclass(frozen=True, repr=False)
class Plan:
    """`jobs` holds the ids of the frames to label at each level, as `mfjax.label` takes them.

    They cost about `cost` CPU seconds and bring the levels from `counts` to `sizes` labels. The MAE is now
    `error`, and is expected to become `expected_error`. The levels `with_forces` have those for most labels,
    so their jobs compute them too. `force_error` is the MAE of the target's forces, or NaN.
    """

    jobs: dict[str, tuple[str, ...]]
    counts: dict[str, int]
    sizes: dict[str, int]
    cost: float
    error: float
    expected_error: float
    unit: str | None
    force_error: float = np.nan
    with_forces: tuple[str, ...] = ()

    @property
    def expected_force_error(self) -> float:
        """It is taken to fall as the error does."""
        return self.force_error * self.expected_error / (self.error or 1)

    def save(self, path: str | Path) -> None:
        """Write the jobs as a CSV table of `id` and `level`, which `mfjax.label` takes as a `Path`."""
        write_jobs(path, self.jobs)

    def plot(self) -> Any:
        """A Matplotlib figure of the labels by level, now and after the plan."""
        from mfjax.multifidelity.models.figures import label_figure

        return label_figure({"now": self.counts, "after": self.sizes})

    def __repr__(self) -> str:
        unit, width = f" {self.unit}" if self.unit else "", max(map(len, self.jobs))
        lines = [
            f"Plan of {sum(map(len, self.jobs.values())):,} jobs, about {self.cost:,.0f} CPU seconds. "
            f"The MAE should go from {self.error:.3g} to about {self.expected_error:.3g}{unit}."
        ]
        if not np.isnan(self.force_error):
            now, after = self.force_error, self.expected_force_error
            lines[0] += f" That of the forces should go from {now:.3g} to about {after:.3g}{unit} per Å."
        for level, count in self.counts.items():
            forces = ", with forces" * (level in self.with_forces)
            lines.append(f"  {level:<{width}}  {count:,} labels now, {self.sizes[level]:,} after{forces}")
        return "\n".join(lines)


def plan(
    data: Source,
    *,
    budget: float | None = None,
    error: float | None = None,
    property: str | None = None,
    levels: Sequence[str] | str | None = None,
    costs: Sequence[float] | None = None,
    seed: int = 0,
) -> Plan:
    """The jobs that give `fit` the least error for `budget` more CPU seconds, or the MAE `error` cheapest.

    `data` holds all the frames that could be labelled, and a pilot of them labelled at every level. `costs`
    are the seconds of one job at each level, by default the means of those recorded.
    """
    if (budget is None) == (error is None) or not 0 < (budget or error or 0) < np.inf:
        raise MfjaxError("Give either a positive budget (--budget) or a positive error to reach (--error).")
    data = as_dataset(data)
    name = data.property_name(property)
    labels = chosen_labels(data, name, levels)
    model = fit(data.with_labels(name, labels), property=name, seed=seed)
    prices = with_costs(labels, costs).costs.mean(axis=0)
    if not (prices > 0).all():
        raise MfjaxError(f"No cost is recorded for {labels.levels[(prices > 0).argmin()]}. Give the costs.")
    if np.isnan(model.error):
        raise MfjaxError(
            "The pilot is too small to measure an error. Label 16 or more frames at every level."
        )

    order, present = (
        nested_order(design_of(data.numbers), depths_of(labels.mask), np.random.default_rng(seed)),
        sizes_of(labels.mask),
    )
    spent = np.vstack([np.zeros(len(prices)), np.cumsum(~labels.mask[order], axis=0) * prices[None]])
    # The labels that go into a level's offsets and regression teach its kernel nothing.
    taken = present * np.array([offset.leverage for offset in model.surrogate.offsets])
    squares = model.surrogate.part_errors**2 * (present - taken) + 1e-300
    shape = np.sqrt(isotonic_regression(squares / prices, weights=prices, increasing=False).x)

    def sizes_at(scale: float) -> Int[np.ndarray, " levels"]:
        return np.clip(np.exp(scale) * shape / shape[0], present, len(data)).astype(int)

    def cost_of(sizes: np.ndarray) -> float:
        return float(spent[sizes, np.arange(len(sizes))].sum())

    def error_of(sizes: np.ndarray) -> float:
        return model.error * float(
            np.sqrt(np.sum(squares / (sizes - taken)) / np.sum(squares / (present - taken)))
        )

    low, high = 0.0, float(np.log(2 * len(data) * shape[0] / shape[-1]))
    if budget and cost_of(present) > budget:
        raise MfjaxError(
            f"The jobs that restore nesting alone cost {cost_of(present):,.0f} s. Raise the budget."
        )
    if error and error_of(sizes_at(high)) > error:
        raise MfjaxError(
            f"With all {len(data)} frames at every level, the error would still be about "
            f"{error_of(sizes_at(high)):.3g}. Add unlabelled frames, or accept a larger error."
        )
    for _ in range(64):
        sizes = sizes_at(middle := (low + high) / 2)
        beyond = cost_of(sizes) > budget if budget else error_of(sizes) <= (error or 0)
        low, high = (low, middle) if beyond else (middle, high)
    sizes = sizes_at(low if budget else high)
    now, after = (dict(zip(labels.levels, n.tolist(), strict=True)) for n in (labels.mask.sum(axis=0), sizes))
    jobs = _jobs(data, labels, order, sizes)
    forces = model.force_error, tuple(level for level in labels.levels if labels.mostly_have_forces(level))
    return Plan(jobs, now, after, cost_of(sizes), model.error, error_of(sizes), labels.unit, *forces)


def nesting_jobs(data: Dataset, labels: Labels) -> dict[str, tuple[str, ...]]:
    """By level, the ids of the frames that lack it and have a dearer one."""
    return _jobs(data, labels, np.argsort(-depths_of(labels.mask), kind="stable"), sizes_of(labels.mask))


def _jobs(
    data: Dataset, labels: Labels, order: Int[np.ndarray, " frames"], sizes: Int[np.ndarray, " levels"]
) -> dict[str, tuple[str, ...]]:
    return {
        level: tuple(data.ids[row] for row in order[:size] if not known[row])
        for level, size, known in zip(labels.levels, sizes, labels.mask.T, strict=True)
    }
