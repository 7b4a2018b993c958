"""`learn`: rounds of fitting, planning and labelling, until an error or a budget is reached."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from mfjax.data import Dataset
from mfjax.data.levels import is_dearer
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.errors import MfjaxError, allowing, suspect
from mfjax.labelling.calculation.properties import asks_for_forces
from mfjax.multifidelity import Descriptor, Model, Plan, fit
from mfjax.multifidelity.checks.labels import check_frames
from mfjax.multifidelity.descriptors import descriptor_for
from mfjax.multifidelity.studies.costs import job_costs
from mfjax.multifidelity.studies.planning import Planner
from mfjax.names import name_key, split_names
from mfjax.runtime.precision import require_precision
from mfjax.workflows.learning.exploration import Explored, check_structures, explore, shaken
from mfjax.workflows.learning.pilot import run_pilot
from mfjax.workflows.learning.report import Learning, Round
from mfjax.workflows.learning.workbook import Jobs, Labeller, Workbook

MOST_ROWS = 8192  # a fit of more would take longer than most of the labels that it adds
# What a round spends, over all before it. Each fit takes time, and each long step may overshoot an error.
_LONGEST_STEP, _STEP_TO_ERROR, _SHORTEST_STEP = 2.0, 0.6, 0.15
_AIM = 0.9  # times the asked error
_USED_UP = 0.97  # of a budget
_SHAKEN, _GROWTH = 12, 0.6  # with dynamics: the first frames, and each round's new ones over those before
_SAMPLES_PER_NEW_FRAME, _MOST_SAMPLES = 12, 600


def learn(
    frames: Source,
    levels: Sequence[str] | str,
    *,
    error: float | None = None,
    budget: float | None = None,
    dynamics: float | None = None,
    property: str = "energy",
    data: str | Path | None = None,
    descriptor: Descriptor | str | None = None,
    labeller: Labeller | None = None,
    grid_level: int | None = None,
    auxbasis: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    seed: int = 0,
    progress: Callable[[float, str], None] | None = None,
) -> Learning:
    """Label a pilot of `frames`, and then fit, plan and label in rounds. Labels that they have are used.

    Args:
        levels: As for `label`, with no counts: the cheapest first, and the target last.
        error: The MAE at which to stop, in the labels' unit, which is hartree for computed energies.
        budget: The CPU seconds of new labels at which to stop, the pilot's included. Give either or both.
        dynamics: A temperature in kelvin. The frames, of which one is enough, are then starts from which
            each round explores with its model, to label energies and forces where that is unsure.
        property: One that `label` computes. "forces" is the energy with its forces.
        data: A file that keeps the labels. The same call goes on from it, and counts what they cost.
        descriptor: That of the fits.
        labeller: In place of `label`, a function of the dataset and of frames' ids by level. It returns the
            dataset with those labels and their costs added. `grid_level` to `timeout` are for `label`.
        progress: Called with the fraction done and a line of status.
    """
    limits = [limit for limit in (error, budget) if limit is not None]
    if not limits or not all(0 < limit < np.inf for limit in limits):
        raise MfjaxError("Give a positive error to reach (--error), a positive budget (--budget), or both.")
    frames, levels, asked = as_dataset(frames), split_names(levels), name_key(property)
    if not levels or any(":" in level for level in levels):
        raise MfjaxError("Name the levels, cheapest first and with no counts: the plans choose those.")
    if dearer := [level for level in levels[:-1] if is_dearer(level, levels[-1])]:
        suspect(
            "order",
            f"{dearer[0]} seems a higher level than the target {levels[-1]}. List the cheapest first.",
        )
    with_forces = asks_for_forces([property]) or dynamics is not None
    if dynamics is not None:
        check_structures(frames, dynamics)
        if asked != "energy" and not asks_for_forces([property]):
            raise MfjaxError(
                f"Dynamics learns energies and forces, and not {property}. Leave one of them out."
            )
    require_precision("A kernel model")
    check_frames(frames)
    descriptor_for(descriptor, frames[:1])
    name = "energy" if with_forces or asked == "energy" else property
    options = {"grid_level": grid_level, "auxbasis": auxbasis, "workers": workers, "scheduler": scheduler}
    path = None if data is None else Path(data)
    book = Workbook(frames, name, with_forces, levels, path, labeller, options | {"timeout": timeout})
    run = _Run(book, error, budget, descriptor, seed, progress or (lambda fraction, status: None))
    if dynamics is not None and len(book.data) < _SHAKEN:
        book.add(shaken(frames, _SHAKEN - len(book.data), dynamics, np.random.default_rng(seed)))
    run_pilot(book, run.label, budget, seed)
    with allowing("order"):  # the input, or a level that an earlier call dropped, may have few cheap labels
        return run.rounds(frames, dynamics)


class _Run:
    def __init__(
        self,
        book: Workbook,
        error: float | None,
        budget: float | None,
        descriptor: Descriptor | str | None,
        seed: int,
        progress: Callable[[float, str], None],
    ) -> None:
        self.book, self.error, self.budget, self.descriptor, self.seed = book, error, budget, descriptor, seed
        self.done, self._progress = list[Round](), progress

    def rounds(self, starts: Dataset, kelvin: float | None) -> Learning:
        book, expected = self.book, np.nan
        while True:
            self.tell("fitting")
            model = fit(
                book.usable,
                property=book.name,
                levels=book.levels,
                descriptor=self.descriptor,
                seed=self.seed,
            )
            random, explored = np.random.default_rng([self.seed, len(book.data)]), None
            new = min(round(_GROWTH * (labelled := len(model.domain.frames))), self._most(model) - labelled)
            if kelvin is not None:
                self.tell(f"exploring at {kelvin:g} K")
                samples = min(_SAMPLES_PER_NEW_FRAME * max(new, labelled // 2), _MOST_SAMPLES)
                explored = explore(model, starts, kelvin, samples, random)
            error, force_error = explored.errors if explored else (model.error, model.force_error)
            self.done.append(Round(book.spent, error, expected, force_error, model.counts))
            reached = bool(self.error and error <= self.error) and not (explored and explored.stopped)
            if reached or self._left <= (1 - _USED_UP) * (self.budget or 0):
                return self._ended(model, reached, explored)
            spent = book.spent
            if explored:
                self._label_new(explored, new, random)
            if (plan := self._plan(model, book.spent - spent)) and any(plan.jobs.values()):
                book.levels, expected = plan.levels, np.nan if explored else plan.expected_error
                self.label({level: plan.jobs[level] for level in plan.levels})
            elif book.spent == spent:
                return self._ended(model, reached, explored)

    def label(self, jobs: Jobs) -> None:
        self.tell(f"{sum(map(len, jobs.values()))} jobs")
        self.book.run(jobs, lambda _, status: self.tell(status))

    def tell(self, status: str) -> None:
        """The fraction is that of the budget or, in the logarithm, of the way to the error."""
        fractions = [self.book.spent / self.budget if self.budget else 0]
        if self.done and self.error and self.done[0].error > self.error:
            fractions.append(
                np.log(self.done[0].error / self.done[-1].error) / np.log(self.done[0].error / self.error)
            )
        stage = f"round {len(self.done) + 1}" + (f", MAE {self.done[-1].error:.3g}" if self.done else "")
        self._progress(float(np.clip(np.nanmax(fractions), 0, 1)), f"{stage}: {status}")

    @property
    def _left(self) -> float:
        return (self.budget or np.inf) - self.book.spent

    def _most(self, model: Model) -> int:
        """The frames that make `MOST_ROWS`."""
        return MOST_ROWS * len(model.rows.frames) // len(model.rows.owners)

    def _label_new(self, explored: Explored, count: int, random: np.random.Generator) -> None:
        """At the cheapest level, with half of what is left if dearer ones need the rest."""
        book, data = self.book, self.book.usable
        price = job_costs(data, data.labels[book.name], None)[0, 0] * min(len(book.levels), 2)
        if (count := int(min(count, self._left / price))) > 0:
            self.label({book.levels[0]: book.add(explored.chosen(count, random))})

    def _plan(self, model: Model, begun: float) -> Plan | None:
        """The rest of a round that has `begun` with so many seconds."""
        data = self.book.usable
        labels = data.labels[self.book.name]
        prices = job_costs(data, labels, None)
        planner = Planner(data, labels, model, prices, self.seed, self._most(model))
        worth, step = planner.worth - begun, _GROWTH if begun else _LONGEST_STEP
        if self.error and not begun:
            enough = planner.plan(error=_AIM * self.error)
            step = np.clip(enough.cost / worth if enough else np.inf, _SHORTEST_STEP, _STEP_TO_ERROR)
        seconds = max(step * worth - begun, 0) + planner.least_cost
        is_last = not (self.error or begun) and self._left < 1.5 * seconds
        seconds = self._left if is_last else min(seconds, self._left)
        if not begun:  # the next job may be a dear one
            seconds = min(max(seconds, planner.least_cost + prices.max(axis=0).sum()), self._left)
        return planner.plan(budget=seconds)

    def _ended(self, model: Model, reached: bool, explored: Explored | None) -> Learning:
        data, unit = self.book.usable, f" {model.unit}" if model.unit else ""
        if reached:
            outcome = f"The error is within {self.error:g}{unit}."
        elif (
            model.counts[model.target] >= min(len(data), self._most(model))
            and self._left > (self.budget or 0) / 5
        ):
            remedy = "Add frames." if len(data) < self._most(model) else "For more, use label and fit."
            outcome = f"All the frames that a fit takes here have the target level. {remedy}"
        else:
            outcome = "The budget is spent."
        if self.error and self.done[-1].error > self.error:
            outcome = f"The error is still above {self.error:g}{unit}. {outcome}"
        if explored and explored.stopped:
            outcome += (
                f" The model was unsure {explored.stopped} times in its last walks, so a long run may stop."
            )
        self._progress(1.0, outcome)
        return Learning(model, self.book.data, tuple(self.done), reached, outcome)
