"""The first labels of a run: enough to measure what each level costs and how wrong the model is."""

import itertools
from collections.abc import Callable

import numpy as np
from jaxtyping import Int

from mfjax.data import Dataset
from mfjax.data.offsets import design_of
from mfjax.errors import MfjaxError
from mfjax.multifidelity.regression.ordering import depths_of, nested_order
from mfjax.multifidelity.studies.costs import job_costs
from mfjax.multifidelity.studies.planning import jobs_for
from mfjax.workflows.learning.workbook import Jobs, Workbook

_TIMED, _ATTEMPTS = 3, 3  # frames that show the costs, and how often they may all fail
# Target labels beyond those that the offsets take: at least, and where the budget allows.
_FEWEST, _USUAL, _USUAL_WITH_FORCES = 4, 11, 7
_BUDGET_SHARE = 0.6
_CHEAP_SHARE, _MOST_GROWTH = 1 / 8, 4  # a cheaper level grows until it costs that share of the target's


def run_pilot(book: Workbook, label: Callable[[Jobs], None], budget: float | None, seed: int) -> None:
    """The first jobs only show the costs. Then the pilot is filled, and again for any jobs that failed."""
    for attempt in itertools.count():
        data = book.usable
        labels, design = data.labels[book.name], design_of(data.numbers)
        order = nested_order(design, depths_of(labels.mask), np.random.default_rng(seed))
        untimed, terms = ~(labels.costs > 0).any(axis=0), int(np.linalg.matrix_rank(design))
        if untimed.any() and attempt >= _ATTEMPTS:
            level = labels.levels[untimed.argmax()]
            raise MfjaxError(
                book.failure or f"No job at {level} has given a label with a cost. Check that level."
            )
        if len(data) < terms + _FEWEST:
            raise MfjaxError(
                f"There are {len(data)} frames that can be labelled, and a pilot needs {terms + _FEWEST}. "
                "Give more, or a temperature at which to explore from these: --dynamics, or dynamics=."
            )
        if untimed.any():
            jobs = jobs_for(data, labels, order, untimed * (labels.mask.sum(axis=0) + _TIMED))
        elif not any((jobs := _missing(book, data, order, terms, budget)).values()):
            return
        label(jobs)


def _missing(
    book: Workbook, data: Dataset, order: Int[np.ndarray, " frames"], terms: int, budget: float | None
) -> Jobs:
    labels = data.labels[book.name]
    prices = job_costs(data, labels, None)
    growth = (_CHEAP_SHARE * prices[:, -1].mean() / prices.mean(axis=0)).clip(1, _MOST_GROWTH)

    def sizes_at(count: int) -> Int[np.ndarray, " levels"]:
        sizes = np.maximum.accumulate((count * growth).astype(int)[::-1])[::-1]
        return sizes.clip(max=len(data))

    def cost_at(count: int) -> float:
        wanted = np.arange(len(data))[:, None] < sizes_at(count)[None]
        return book.spent + float((prices[order] * (wanted & ~labels.mask[order])).sum())

    count = terms + (_USUAL_WITH_FORCES if book.with_forces else _USUAL)
    while budget and count > terms + _FEWEST and cost_at(count) > _BUDGET_SHARE * budget:
        count -= 1
    if labels.mask.sum(axis=0).min() >= min(count, len(data)):
        return {}
    if budget and cost_at(count) > budget:
        raise MfjaxError(
            f"The smallest pilot, with {count} labels at {labels.levels[-1]}, takes about "
            f"{cost_at(count):,.0f} CPU seconds. Raise the budget, or choose cheaper levels."
        )
    return jobs_for(data, labels, order, sizes_at(count))
