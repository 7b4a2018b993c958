"""The training loop: steps down a sum of terms until the budget ends, with records on the way."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.equivariant.custom import is_key, storable
from mfjax.hamiltonian.training.budget import Budget
from mfjax.hamiltonian.training.checkpoints import Checkpoints, Snapshot
from mfjax.hamiltonian.training.feeds import Feed, Unlabelled
from mfjax.hamiltonian.training.history import Entry
from mfjax.hamiltonian.training.optimiser import Default, Optimiser, initial_state, update
from mfjax.hamiltonian.training.terms import Term
from mfjax.hamiltonian.training.validation import Validation
from mfjax.runtime import devices

Progress = Callable[[float, str], None]
_WARM_UP_STEPS = 30
_FULL_RATE_STEPS = 4000  # later the rate also falls as 1 / step, or noise would hold a long run back
_RECORDS = 100
_STALLED_STEPS = 50
_LAST_CHECKPOINT = 0.98  # of the run: writing a later one could overrun the time


class Result(NamedTuple):
    model: Correction
    best_step: int
    skipped: int
    records: list[Entry]


@contextmanager
def compiling(
    model: Correction, terms: Sequence[Term], optimiser: Optimiser | Default, budget: Budget
) -> Generator[None, None, None]:
    """Compile the network's part of a step on another thread, while the block compiles the physics."""

    @devices.inheriting
    def rehearse(term: Term, row: int) -> None:
        learned, to_weights = term.linearise(model, [row] * term.size)
        gradients = [to_weights(learned)] * len(terms)
        update(initial_state(model.trainable, optimiser), gradients, np.float32(0), optimiser)

    pool = ThreadPoolExecutor(1, "mfjax-compile")
    try:
        # Several devices must all meet their collective operations in one order, and so on one thread.
        for term in terms if budget.allows_step() and jax.device_count() == 1 else ():
            for row in term.feed.firsts:
                pool.submit(rehearse, term, row)
        yield
    finally:
        pool.shutdown(cancel_futures=True)


class Descent:
    """One run: its model, the optimiser's state, and the records so far. `ranks` is `Validation`'s."""

    def __init__(
        self,
        model: Correction,
        terms: Sequence[Term],
        feeds: Sequence[Feed],
        optimiser: Optimiser | Default,
        budget: Budget,
        progress: Progress,
        observe: Callable[[Correction, Entry], None],
        *,
        ranks: bool,
    ) -> None:
        self.model, self.terms, self.feeds, self.budget = model, terms, feeds, budget
        self.progress, self.observe, self.optimiser = progress, observe, optimiser
        self.state = initial_state(model.trainable, self.optimiser)
        unknown = next((feed for feed in feeds if isinstance(feed, Unlabelled)), None)
        self.validation = unknown and Validation(unknown, model, ranks=ranks)
        self.records: list[Entry] = []
        self._errors: defaultdict[str, list[float]] = defaultdict(list)
        self._latest: dict[str, float] = {}
        self._recorded_fraction = -1.0

    def run(self, rate: float, checkpoints: Checkpoints | None) -> Result:
        """Train until the budget ends. Muon's learning rate falls from `rate` to zero on the way."""
        budget, validation = self.budget, self.validation
        last_to_compile = budget.steps + max(len(feed.firsts) for feed in self.feeds)
        if validation and budget.steps == 0 and budget.allows_step():
            self._record(validation)
        while budget.allows_step() and not budget.steps == _STALLED_STEPS == int(self.state.skipped):
            step = budget.steps + 1
            self._step(rate * min(step / _WARM_UP_STEPS, 1, _FULL_RATE_STEPS / step) * (1 - budget.fraction))
            budget.count_step(compiled_all=step == last_to_compile)
            if validation and validation.is_due(budget):
                self._record(validation)
            elif budget.fraction >= self._recorded_fraction + 1 / _RECORDS:
                self._record()
            if checkpoints and checkpoints.is_due() and budget.fraction < _LAST_CHECKPOINT:
                checkpoints.save(budget.steps, self.snapshot())
            errors = (f"{name.replace('_', ' ')} {value:.0f} µEh" for name, value in self._latest.items())
            self.progress(budget.fraction_of_call, ", ".join([f"step {budget.steps}", *errors]))
        if 0 < budget.steps == int(self.state.skipped):
            raise MfjaxError(
                "No training step gave a usable gradient. Check that the frames are sound closed-shell "
                "molecules in Å, with a gap between their occupied and virtual orbitals, and that any "
                "backbone, loss or optimiser of your own gives finite numbers."
            )
        if validation and validation.last_step < budget.steps:
            self._record(validation)
        elif self._errors:
            self._record()
        best, step = (validation.best, validation.best_step) if validation else (self.model, budget.steps)
        return Result(best, step, int(self.state.skipped), self.records)

    def snapshot(self) -> Snapshot:
        owns = [term.snapshot() for term in self.terms]  # first, since a term may have to finish its work
        arrays = {str(i): np.asarray(storable(leaf)) for i, leaf in enumerate(jax.tree.leaves(self._trees()))}
        notes = {
            "budget": self.budget.notes(),
            "sources": [feed.notes() for feed in self.feeds],
            "validation": self.validation and self.validation.notes(),
            "records": self.records,
        }
        for own in owns:
            arrays, notes = arrays | own.arrays, notes | own.notes
        return Snapshot(arrays, notes)

    def restore(self, snapshot: Snapshot) -> None:
        """Go on exactly where `snapshot` was taken."""
        arrays, notes = snapshot
        fresh, structure = jax.tree.flatten(self._trees())
        leaves = jax.device_put([arrays[str(i)] for i in range(len(fresh))])
        for i in np.flatnonzero([*map(is_key, fresh)]):
            leaves[i] = jax.random.wrap_key_data(leaves[i], impl=jax.random.key_impl(fresh[i]))
        self.state, calibration, best = jax.tree.unflatten(structure, leaves)
        self.model = replace(self.model.with_trainable(self.state.weights), calibration=calibration)
        self.records = notes["records"]
        self.budget.restore(notes["budget"])
        if self.validation:
            self.validation.restore(notes["validation"], self.model.with_trainable(best))
        for feed, own in zip(self.feeds, notes["sources"], strict=True):
            feed.restore(own)
        for term in self.terms:
            term.restore(snapshot)

    def _trees(self) -> tuple:
        return self.state, self.model.calibration, self.validation and self.validation.best.trainable

    def _step(self, rate: float) -> None:
        gradients = []
        for term in self.terms:
            gradient, errors = term.gradient(self.model)
            self.budget.set_aside(term.waited)
            gradients.append(devices.local(gradient))
            for name, error in errors.items():
                self._errors[name].append(error)
        self.state = jax.block_until_ready(update(self.state, gradients, np.float32(rate), self.optimiser))
        self.model = self.model.with_trainable(self.state.weights)

    def _record(self, validation: Validation | None = None) -> None:
        if validation:
            residual, seconds = validation.check(self.model, self.budget)
            self.budget.reserve = 1.5 * seconds
            self.budget.tick()
            validation.remember(self.model, residual, self.budget)
            self._errors["validation"].append(residual)
        finite = {name: [e for e in errors if np.isfinite(e)] for name, errors in self._errors.items()}
        means = {name: 1e6 * float(np.mean(errors)) for name, errors in finite.items() if errors}
        earlier = self.records.pop() if self.records and self.records[-1]["step"] == self.budget.steps else {}
        spent = {
            "step": self.budget.steps,
            "seconds": self.budget.seconds,
            "frames": sum(len(feed.used) for feed in self.feeds),
            "fock_builds": sum(feed.builds().total() for feed in self.feeds),
        }
        self.records.append(earlier | spent | means)
        self.observe(self.model, self.records[-1])
        self._latest |= means
        self._recorded_fraction = self.budget.fraction
        self._errors.clear()
