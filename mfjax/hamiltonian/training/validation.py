"""Validation without labels: the self-consistency residual on a few frames, and the best weights by it."""

from collections.abc import Iterator

import numpy as np

from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.training.budget import Budget
from mfjax.hamiltonian.training.feeds import Unlabelled
from mfjax.runtime.devices import gather, share

_CHECKS = 8
_STEPS_PER_FRAME = 10  # at least, between checks
_LARGEST_SHARE = 0.01  # of the time allowed, for one check
_SHARE_OF_ALL = 0.05
# A few frames cannot rank weights this close, and the later ones have seen more frames at a lower rate.
_TIE = 1.1


class Validation:
    """Checks a model on the held-out frames of `feed`, and remembers the best that it has seen.

    Unless it `ranks`, the latest counts as the best: the residual is no judge of a user's own loss or term.
    """

    def __init__(self, feed: Unlabelled, model: Correction, *, ranks: bool) -> None:
        self.frames, self.rows, self.ranks = feed.frames, feed.held_out, ranks
        self.best, self.best_step, self.least_residual = model, 0, np.inf
        self.last_step, self._last_fraction, self._failures = 0, 0.0, 0

    def notes(self) -> list:
        return [self.rows, self.best_step, self.least_residual, self.last_step, self._last_fraction]

    def restore(self, notes: list, best: Correction) -> None:
        self.rows, self.best_step, self.least_residual, self.last_step, self._last_fraction = notes
        self.best = best

    def is_due(self, budget: Budget) -> bool:
        spaced = budget.steps - self.last_step >= _STEPS_PER_FRAME * len(self.rows)
        interval = max(1 / _CHECKS, budget.share(budget.reserve) / _SHARE_OF_ALL)
        return spaced and self._last_fraction + interval <= budget.fraction < 1 - interval / 2

    def check(self, model: Correction, budget: Budget) -> tuple[float, float]:
        """The mean finite residual in hartree, and its seconds. The first check drops slow frames."""

        def on_device(place: int) -> Iterator[tuple[int, float, float]]:
            # The first check compiles at its first frame, whose time is therefore no guide.
            start = budget.clock if budget.steps else None
            for frame, system in self.frames.stream(share(self.rows, place), again=True):
                h = self.frames.predict(model, frame, system)
                residual = np.abs(self.frames.residual(system, h, "validation")).sum() / frame.n_orbitals**2
                start = budget.clock if start is None else start
                yield frame.row, residual, budget.clock - start
                if budget.steps == 0 and budget.share(budget.clock - start) > _LARGEST_SHARE:
                    break

        rows, residuals, seconds = zip(*gather(on_device), strict=True)
        self.rows = list(map(int, rows))
        finite = [residual for residual in residuals if np.isfinite(residual)]
        self._failures = len(residuals) - len(finite)
        return float(np.mean(finite or np.inf)), float(max(seconds))

    def remember(self, model: Correction, residual: float, budget: Budget) -> None:
        self.last_step, self._last_fraction = budget.steps, budget.fraction
        residual += self._failures  # a frame whose loop has no solution counts as a whole hartree
        if residual <= _TIE * self.least_residual or not self.ranks:
            self.best, self.best_step = model, budget.steps
            self.least_residual = min(residual, self.least_residual)
