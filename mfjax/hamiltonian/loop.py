"""The training loop: steps down a sum of terms until the budget ends, with records on the way."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import jax
import numpy as np

from mfjax.errors import MfjaxError
from mfjax.hamiltonian.budget import Budget
from mfjax.hamiltonian.frames import stack
from mfjax.hamiltonian.model import Model, linearise, pull_back
from mfjax.hamiltonian.optimiser import initial_state, update
from mfjax.hamiltonian.terms import Term
from mfjax.hamiltonian.validation import Validation

Progress = Callable[[float, str], None]
_WARM_UP_STEPS = 30
_RECORDS = 100
_STALLED_STEPS = 50


class Outcome(NamedTuple):
    model: Model
    best_step: int
    skipped: int
    records: list[dict[str, float]]


@contextmanager
def compiling(model: Model, terms: Sequence[Term]) -> Generator[None, None, None]:
    """Compile the network's part of a step on another thread, while the block compiles the physics."""

    def rehearse(term: Term, row: int) -> None:
        molecule, padding = term.source.frames.inputs(row)
        learned, linearisation = linearise(model, stack([molecule] * term.size), padding)
        update(initial_state(model.weights), [pull_back(linearisation, learned)] * len(terms), np.float32(0))

    pool = ThreadPoolExecutor(1, "mfjax-compile")
    try:
        for term in terms:
            for row in term.source.firsts:
                pool.submit(rehearse, term, row)
        yield
    finally:
        pool.shutdown(cancel_futures=True)


def descend(
    model: Model,
    terms: Sequence[Term],
    validation: Validation | None,
    budget: Budget,
    *,
    rate: float,
    n_shapes: int,
    progress: Progress,
) -> Outcome:
    """Train at a learning rate that falls linearly from `rate` to zero at the end of the budget.

    The first `n_shapes` steps are the ones that compile.
    """
    if not budget.allows_step():
        return Outcome(model, 0, 0, [])
    log = _Log(budget, progress)
    if validation:
        log.validate(validation, model)
    state = initial_state(model.weights)
    while budget.allows_step():
        gradients = []
        for term in terms:
            gradient, errors = term.gradient(model)
            gradients.append(gradient)
            for name, error in errors.items():
                log.errors[name].append(error)
        warmth = min((budget.steps + 1) / _WARM_UP_STEPS, 1)
        state = jax.block_until_ready(
            update(state, gradients, np.float32(rate * warmth * (1 - budget.fraction)))
        )
        model = model.with_weights(state.weights)
        budget.count_step(compiled_all=budget.steps + 1 == n_shapes)
        if validation and validation.is_due(budget):
            log.validate(validation, model)
        elif budget.fraction >= log.fraction + 1 / _RECORDS:
            log.record()
        log.show()
        if budget.steps == _STALLED_STEPS == int(state.skipped):
            break
    if 0 < budget.steps == int(state.skipped):
        raise MfjaxError(
            "No training step gave a usable gradient. Check that the frames are sound closed-shell molecules "
            "in Å, with a gap between their occupied and virtual orbitals."
        )
    if validation and log.validated_step < budget.steps:
        log.validate(validation, model)
    elif log.errors:
        log.record()
    best, step = (validation.best, validation.best_step) if validation else (model, budget.steps)
    return Outcome(best, step, int(state.skipped), log.records)


class _Log:
    """Gathers the errors of each step into records, and tells the caller how far the run is."""

    def __init__(self, budget: Budget, progress: Progress) -> None:
        self.budget, self.progress = budget, progress
        self.errors: defaultdict[str, list[float]] = defaultdict(list)
        self.records: list[dict[str, float]] = []
        self.latest: dict[str, float] = {}
        self.fraction, self.validated_step = -1.0, 0

    def validate(self, validation: Validation, model: Model) -> None:
        self.errors["validation"].append(validation.check(model, self.budget))
        self.validated_step = self.budget.steps
        self.record()

    def record(self) -> None:
        finite = {name: [e for e in errors if np.isfinite(e)] for name, errors in self.errors.items()}
        means = {name: 1e6 * float(np.mean(errors)) for name, errors in finite.items() if errors}
        self.records.append({"step": self.budget.steps, "seconds": self.budget.seconds, **means})
        self.latest |= means
        self.fraction = self.budget.fraction
        self.errors.clear()

    def show(self) -> None:
        errors = (f"{name.replace('_', ' ')} {value:.0f} µEh" for name, value in self.latest.items())
        self.progress(self.budget.fraction_of_call, ", ".join([f"step {self.budget.steps}", *errors]))
