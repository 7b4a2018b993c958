"""Replay: many network steps for each Fock build."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import jax
import joblib
import numpy as np

from mfjax import dft
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.inputs.prepared import Frame, ideal_correction
from mfjax.hamiltonian.inputs.refinement import improved, solved
from mfjax.hamiltonian.training.checkpoints import Snapshot
from mfjax.hamiltonian.training.feeds import Target
from mfjax.hamiltonian.training.terms import Gradient, Setup, Term
from mfjax.runtime.devices import Results, inheriting

_FRAMES_PER_SOLUTION = 16  # that the network trains on between one new frame and the next, at least
_SOLVING_SHARE = 0.5  # of the time so far, at most
_LAST_SOLUTION = 0.8  # of the run: a frame that came later would be drawn too seldom to repay its builds
_LARGEST_POOL = 2**31  # bytes; beyond it the oldest frames make room
_MOST_FAILURES = 10  # before any frame has been solved


class _Pending(NamedTuple):
    """Solutions that began at the time `start`, and whose results are taken up at `step`."""

    results: Future
    step: int
    start: float


class ReplayTerm(Term):
    """The residual H - F(D(H)) with each frame's rebuilt matrix F kept for many steps.

    A frame costs one Fock build, and more only while its residual is large. No gradient passes through the
    eigenproblem or the build: with the Coulomb loop, F hardly responds to the network's error.
    Labels are drawn as often as if they lay in the pool. There is one pool for each padded shape.
    New frames are solved one for each batch, and join the pool a fixed number of steps later. A spare core
    can therefore solve them meanwhile, and the run stays the same. A variant overrides `solve` or `fit`.
    """

    draws_labels = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.labels, self.budget, self.rng = setup.labels, setup.budget, setup.rng
        self.draws = self.feed.draws(setup.batches, endless=False)
        self.pools: list[list[Target]] = [[] for _ in self.feed.frames.shapes]
        self.attempts, self.seconds, self.last_seconds = 0, 0.0, 0.0
        self._pending: _Pending | None = None
        # Several devices must all meet their collective operations in one order, and so on one thread.
        spare = jax.device_count() == 1 < joblib.cpu_count()
        self._thread = ThreadPoolExecutor(1, "mfjax-replay") if spare else None

    def gradient(self, model: Correction) -> Gradient:
        self.waited = 0.0
        new = self._take_up()
        if not self._pending and self._is_due():
            self._begin(model)
            new = new or self._take_up()
        if new:
            groups = self.feed.frames.groups
            batch = [target for target in new if groups[target[0]] == groups[new[-1][0]]]
            batch += self._sample(self.pools[groups[new[-1][0]]], self.size - len(batch))
        else:
            counts = np.array([*map(len, self.pools), len(self.labels.feed.rows) if self.labels else 0])
            if not counts.any():
                return jax.tree.map(lambda weights: weights * np.nan, model.trainable), {}
            choice = self.rng.choice(len(counts), p=counts / counts.sum())
            if self.labels and choice == len(self.pools):
                return self.labels.gradient(model)
            batch = self._sample(self.pools[choice], self.size)
        return self.fit(model, batch)

    def snapshot(self) -> Snapshot:
        arrays = {f"pool{i}": np.array([h for _, h in pool]) for i, pool in enumerate(self.pools) if pool}
        rows = [[row for row, _ in pool] for pool in self.pools]
        pending = None
        if self._pending:
            results = self._pending.results.result()
            arrays |= {f"solved{row}": matrix for row, *found in results for matrix in found}
            pending = [[int(row) for row, *_ in results], *self._pending[1:]]
        return Snapshot(
            arrays,
            {
                "pools": rows,
                "pending": pending,
                "replay": [self.attempts, self.seconds, self.last_seconds, self.rng.bit_generator.state],
            },
        )

    def restore(self, snapshot: Snapshot) -> None:
        arrays, notes = snapshot
        self.pools = [
            list(zip(rows, arrays.get(f"pool{i}", []), strict=True)) for i, rows in enumerate(notes["pools"])
        ]
        self.attempts, self.seconds, self.last_seconds, self.rng.bit_generator.state = notes["replay"]
        if notes["pending"]:
            rows, step, start = notes["pending"]
            results: Results = [[row] if row < 0 else [row, arrays[f"solved{row}"]] for row in rows]
            self._pending = _Pending(_done(results), step, start)

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()

    def solve(self, model: Correction, frame: Frame, system: dft.System) -> Target | None:
        """A new frame's row and the correction that it should get, or None to leave it out."""
        frames = self.feed.frames
        build, _, builds = solved(system, frames.predict(model, frame, system), frame.baseline)
        frames.count("training", builds)
        if build is None:
            return None
        density, fock, _ = build if model.loop else improved(system, build)
        return frame.row, ideal_correction(model.loop, frame, system, fock, density)

    def fit(self, model: Correction, batch: list[Target]) -> Gradient:
        """The gradient on a batch from the pool."""
        gradient, error = self.towards(model, batch)
        return gradient, {"replay_error": error}

    def _sample(self, pool: list[Target], count: int) -> list[Target]:
        """Later frames are likelier, since the earlier ones have had more turns."""
        return [pool[int(len(pool) * place)] for place in self.rng.random(count) ** (2 / 3)]

    def _is_due(self) -> bool:
        budget, training_seconds = self.budget, self.budget.training_seconds + self.waited
        if not any(self.pools):
            return True
        # The first frame of each shape comes at once, so that all compilation is done early.
        return budget.allows(self.waited + 2 * self.last_seconds) and (
            self.attempts < len(self.pools)
            or (
                budget.steps * self.size >= self.attempts * _FRAMES_PER_SOLUTION
                and budget.fraction < _LAST_SOLUTION
                and budget.share(self.seconds) <= _SOLVING_SHARE * budget.share(training_seconds)
            )
        )

    def _begin(self, model: Correction) -> None:
        """Start to solve the next frames. The first of each shape, which compiles, is wanted at once."""
        budget, draw = self.budget, next(self.draws, None)
        start, compiles = budget.seconds + self.waited, self.attempts < len(self.pools)
        count = len(draw.rows) if draw else 1
        self.attempts += count
        lag = 0 if compiles or not any(self.pools) else -(-count * _FRAMES_PER_SOLUTION // self.size)

        def solve() -> Results:
            return draw.apply(lambda prepared: self.solve(model, *prepared) or [-1]) if draw else []

        results = self._thread.submit(inheriting(solve)) if self._thread and lag else _done(solve())
        self._pending = _Pending(results, budget.steps + lag, start)
        self._charge(compiles)

    def _charge(self, compiles: bool = False) -> None:
        """Count the time in which the network has just waited for a solution."""
        waited = self.budget.now() - self.budget.seconds - self.waited
        self.waited += waited
        self.seconds += 0 if compiles else waited

    def _take_up(self) -> list[Target]:
        """Add the frames that are due to the pools of their shapes, and give those that were solved."""
        if not self._pending or self.budget.steps < self._pending.step:
            return []
        feed, new = self.feed, []
        found = self._pending.results.result()
        self._charge()
        self.last_seconds, self._pending = self.budget.seconds + self.waited - self._pending.start, None
        for row, *solution in found:
            if not solution:
                feed.unconverged += 1
                continue
            feed.used.add(int(row))
            new.append((int(row), solution[0]))
            pool = self.pools[feed.frames.groups[row]]
            pool.append(new[-1])
            if len(pool) > 1 and len(pool) * len(self.pools) * solution[0].nbytes > _LARGEST_POOL:
                del pool[0]
        if not any(self.pools) and self.attempts >= min(_MOST_FAILURES, len(feed.rows)):
            raise MfjaxError(
                f"The SCF converged for none of the first {self.attempts} unlabelled frames. Check that they "
                "are sound closed-shell molecules in Å, with a gap above their occupied orbitals."
            )
        return new


def _done(results: Results) -> Future:
    (future := Future()).set_result(results)
    return future
