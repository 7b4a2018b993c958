"""Which labels to compute next."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from mfjax.data import Dataset, Labels
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.data.tables.jobs import write_jobs
from mfjax.errors import MfjaxError
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.models.fitting import fit
from mfjax.multifidelity.models.model import Model
from mfjax.multifidelity.models.selection import chosen_labels, kept_up
from mfjax.multifidelity.regression.ordering import depths_of, sizes_of
from mfjax.multifidelity.studies.allocation import best_choice
from mfjax.multifidelity.studies.costs import job_costs
from mfjax.multifidelity.studies.forecast import Forecast
from mfjax.multifidelity.studies.promotion import labelling_order

_LEAST_SAVING = 0.15  # of the cost of an error, for which a level is dropped: a pilot is a rough guide
# With a budget, that error is a little above what it gives, or what so many times the cost so far would.
_SLACK, _HORIZON = 1.1, 3.0
_EXACT_SIZES = 1024  # beyond these, sizes are tried in steps of under a hundredth


@dataclass(frozen=True, repr=False)
class Plan:
    """`jobs` holds the ids of the frames to label at each level, as `mfjax.label` takes them.

    They cost about `cost` CPU seconds and bring the levels from `counts` to `sizes` labels. The MAE is now
    `error`, and is expected to become `expected_error`, or four times in five to lie in `expected_range`.
    The levels `with_forces` have those for most labels, so their jobs compute them too. `force_error` is the
    MAE of the target's forces, or NaN. The levels that are `dropped` do not repay their cost, and get no job.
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
    expected_range: tuple[float, float] = (np.nan, np.nan)
    dropped: tuple[str, ...] = ()

    @property
    def levels(self) -> list[str]:
        """Those to fit with, once the jobs are done."""
        return [level for level in self.counts if level not in self.dropped]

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
            f"The MAE should go from {self.error:.3g} to about {self.expected_error:.3g}{unit} "
            f"({self.expected_range[0]:.2g} to {self.expected_range[1]:.2g})."
        ]
        if not np.isnan(self.force_error):
            now, after = self.force_error, self.expected_force_error
            lines[0] += f" That of the forces should go from {now:.3g} to about {after:.3g}{unit} per Å."
        for level, count in self.counts.items():
            forces = ", with forces" * (level in self.with_forces)
            after = "dropped" if level in self.dropped else f"{self.sizes[level]:,} after{forces}"
            lines.append(f"  {level:<{width}}  {count:,} labels now, {after}")
        if self.dropped:
            lines.append(f"Then fit with the levels {','.join(self.levels)}.")
        return "\n".join(lines)


def plan(
    data: Source,
    *,
    budget: float | None = None,
    error: float | None = None,
    property: str | None = None,
    levels: Sequence[str] | str | None = None,
    costs: Sequence[float] | None = None,
    descriptor: Descriptor | str | None = None,
    seed: int = 0,
) -> Plan:
    """The jobs that give `fit` the least error for `budget` more CPU seconds, or the MAE `error` cheapest.

    `data` holds all the frames that could be labelled, and a pilot of them labelled at every level. `costs`
    are the seconds of one job at each level, by default reckoned from its molecule's size and from those
    recorded. `descriptor` is that of the fit.
    """
    if (budget is None) == (error is None) or not 0 < (budget or error or 0) < np.inf:
        raise MfjaxError("Give either a positive budget (--budget) or a positive error to reach (--error).")
    data = as_dataset(data)
    name = data.property_name(property)
    labels = chosen_labels(data, name, levels)
    labels = kept_up(labels) if levels is None and costs is None else labels
    prices = job_costs(data, labels, costs)
    model = fit(
        data.with_labels(name, labels), property=name, levels=labels.levels, descriptor=descriptor, seed=seed
    )
    planner = Planner(data, labels, model, prices, seed)
    if (found := planner.plan(budget=budget, error=error)) is not None:
        return found
    if budget:
        raise MfjaxError(
            f"The jobs that restore nesting alone cost {planner.least_cost:,.0f} s. Raise the budget."
        )
    low, high = planner.forecast.range_at(sizes := np.full(len(labels.levels), len(data)))
    raise MfjaxError(
        f"With all {len(data)} frames at every level, the error would still be about "
        f"{planner.forecast.error_at(sizes):.3g} ({low:.2g} to {high:.2g}). "
        "Add unlabelled frames, or accept a larger error."
    )


class Planner:
    """Plans that go on from `model`, a co-kriging fit of `labels`. No level grows beyond `most` labels."""

    def __init__(
        self,
        data: Dataset,
        labels: Labels,
        model: Model,
        prices: Float[np.ndarray, "frames levels"],
        seed: int,
        most: int | None = None,
    ) -> None:
        if np.isnan(model.error):
            raise MfjaxError(
                "The pilot is too small to measure an error. Label 16 or more frames at every level."
            )
        self.data, self.labels, self.model = data, labels, model
        self.worth = float((prices * labels.mask).sum())
        self.order = labelling_order(data, labels, model, seed)
        present, most = sizes_of(labels.mask), min(most or len(data), len(data))
        self.forecast, self.most = Forecast.of(model, present), most
        coarse = np.geomspace(min(most, _EXACT_SIZES), most, 800).round().astype(int)
        self.options = np.unique(np.concatenate([np.arange(1, coarse[0]), coarse, present]))
        self.costs = np.cumsum(~labels.mask[self.order] * prices[self.order], axis=0)[self.options - 1].T
        self.least_cost = float(
            self.costs[np.arange(len(present)), np.searchsorted(self.options, present)].sum()
        )

    def plan(self, *, budget: float | None = None, error: float | None = None) -> Plan | None:
        """None if there is none. Levels are dropped one by one, for as long as that saves."""
        forecast, goal = self.forecast, error
        if budget is not None:
            distant = self._with_levels(forecast, max(budget, _HORIZON * self.worth) + self.least_cost, None)
            goal = distant and _SLACK * distant.expected_error

        def cost_of(forecast: Forecast) -> float:
            return found.cost if (found := self._with_levels(forecast, None, goal)) else np.inf

        while len(forecast.levels) > 1:
            fewer = min((forecast.without(level) for level in forecast.levels[:-1]), key=cost_of)
            if not cost_of(fewer) < (1 - _LEAST_SAVING) * cost_of(forecast):
                break
            forecast = fewer
        return self._with_levels(forecast, budget, error)

    def _with_levels(self, forecast: Forecast, budget: float | None, error: float | None) -> Plan | None:
        labels, kept, options = self.labels, list(forecast.levels), self.options[:, None]
        squares = forecast.squares_at(np.maximum(options, forecast.counts[None]))
        on_offer = (options >= forecast.counts[None]) & (options <= forecast.counts.clip(min=self.most)[None])
        squares = np.where(on_offer, squares, np.inf).T
        choice = best_choice(squares, self.costs[kept], budget=budget, error=error)
        sizes, cost = self.options[choice], float(self.costs[kept, choice].sum())
        if cost > budget if budget is not None else forecast.error_at(sizes) > (1 + 1e-9) * (error or 0):
            return None
        counts, wanted = labels.mask.sum(axis=0), np.zeros(len(labels.levels), int)
        wanted[kept] = sizes
        now, after = (
            dict(zip(labels.levels, n.tolist(), strict=True)) for n in (counts, counts.clip(min=wanted))
        )
        return Plan(
            jobs_for(self.data, labels, self.order, wanted),
            now,
            after,
            cost,
            self.model.error,
            forecast.error_at(sizes),
            labels.unit,
            self.model.force_error,
            tuple(level for level in labels.levels if labels.mostly_have_forces(level)),
            forecast.range_at(sizes),
            tuple(level for level, size in zip(labels.levels, wanted, strict=True) if not size),
        )


def nesting_jobs(data: Dataset, labels: Labels) -> dict[str, tuple[str, ...]]:
    """By level, the ids of the frames that lack it and have a dearer one."""
    return jobs_for(data, labels, np.argsort(-depths_of(labels.mask), kind="stable"), sizes_of(labels.mask))


def jobs_for(
    data: Dataset, labels: Labels, order: Int[np.ndarray, " frames"], sizes: Int[np.ndarray, " levels"]
) -> dict[str, tuple[str, ...]]:
    return {
        level: tuple(data.ids[row] for row in order[:size] if not known[row])
        for level, size, known in zip(labels.levels, sizes, labels.mask.T, strict=True)
    }
