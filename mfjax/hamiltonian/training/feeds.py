"""Labelled and unlabelled frames as training draws them, and as examples for offsets and scales."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np

from mfjax import dft
from mfjax.data import Dataset, Level, Matrices
from mfjax.hamiltonian.equivariant.calibration import Example, taken_apart
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.inputs.labels import padded_label
from mfjax.hamiltonian.inputs.prepared import Frame, PreparedFrames, ideal_correction
from mfjax.hamiltonian.inputs.refinement import Build, Matrix, improved, system_spectrum
from mfjax.hamiltonian.training.budget import Budget
from mfjax.runtime.devices import Results, from_hosts, gather, is_first_host, share, together

Target = tuple[int, Matrix]  # a row, and the correction that a network should give for it
_BUILDS_PER_EXAMPLE = 2
_EXAMPLES_SHARE = 0.2  # of the time allowed
_HELD_OUT = 8
_HELD_OUT_ATOMS = 100  # a large molecule has many blocks to average over, and a dear Fock build


class Draw(NamedTuple):
    """A batch of rows. `apply(work)` calls `work` once on each, as the device that owns it prepared it."""

    rows: list[int]
    apply: Callable[[Callable[[Any], Sequence[Any]]], Results]


class Feed(ABC):
    """Frames in a seeded order. `used` holds the rows learned from, and `unconverged` counts failed SCFs.

    The first `needed` of `rows` show every shape and every element. The `firsts` of the shapes lead, so
    that all compilation happens at the start of a run, where it cannot overrun the time.
    """

    n_examples: int  # the frames that offsets and scales are fitted to, time allowing

    def __init__(self, data: Dataset, level: Level, model: Correction, rng: np.random.Generator) -> None:
        self.layout, self.loop = model.layout, model.loop
        with together():  # the hosts' memory may differ
            self.frames = PreparedFrames(data, level, self.layout.cutoff, training=True)
        self.used: set[int] = set()
        self._drawn = self.unconverged = 0
        # A generator of its own, so that drawing ahead for the background thread changes nothing else.
        self._rng = rng.spawn(1)[0]
        self._streams = ExitStack()
        order = self._rng.permutation(len(data))
        shapes = np.sort(np.unique(self.frames.groups[order], return_index=True)[1])
        elements = np.unique(data.numbers[order], return_index=True)[1] // data.numbers.shape[1]
        self.firsts: list[int] = order[shapes].tolist()
        front = list(dict.fromkeys([*shapes, *elements]))
        self.rows, self.needed = np.concatenate([order[front], np.delete(order, front)]), len(front)

    def examples(self, budget: Budget) -> list[Example]:
        """What offsets and scales are fitted to: the needed frames, and more while there is time."""

        def on_device(place: int) -> Iterator[tuple]:
            rows = share(self.rows[: max(self.needed, self.n_examples)].tolist(), place)
            needed, start = max(len(share(range(self.needed), place)), 1), 0.0
            with closing(self.targets(rows)) as targets:
                for count, (row, target) in enumerate(targets, start=1):
                    if np.isfinite(target).all():
                        batch, padding = self.frames.inputs([int(row)])
                        atoms = batch.numbers[0], batch.positions[0]
                        parts = taken_apart(self.layout, *atoms, target, padding.neighbours)
                        yield row, *jax.device_get(parts)
                    start = budget.clock if count <= needed else start
                    late = (
                        budget.share(budget.clock - start) > _EXAMPLES_SHARE or budget.share(budget.clock) > 1
                    )
                    if count >= needed and late:
                        break

        found = gather(on_device)
        self.used.update(int(row) for row, *_ in found)
        return [Example(*parts) for _, *parts in found]

    def builds(self) -> Counter[str]:
        """The Fock builds of all hosts, by purpose."""
        counts = from_hosts(dict(self.frames.builds))
        return sum((Counter({name: int(n) for name, n in own.items()}) for own in counts), Counter())

    def notes(self) -> dict[str, Any]:
        return {
            "drawn": self._drawn,
            "unconverged": self.unconverged,
            "used": sorted(self.used),
            "builds": dict(self.builds()),
        }

    def restore(self, notes: dict[str, Any]) -> None:
        """Go on from `notes`. Nothing may have been drawn yet."""
        self._drawn, self.unconverged = notes["drawn"], notes["unconverged"]
        self.used.update(notes["used"])
        self.frames.builds.update(notes["builds"] if is_first_host() else {})

    def close(self) -> None:
        """Stop the background work."""
        self._streams.close()

    @abstractmethod
    def targets(self, rows: Iterable[int]) -> Generator[Target, None, None]:
        """Those frames' corrections, at or near their solutions."""

    def draws(self, size: int, *, systems: bool = True, endless: bool = True) -> Iterator[Draw]:
        """Batches of `size` frames: without end and each of one shape, or else in one pass.

        Each device prepares its own ahead of time, as pairs with their `systems` or as `targets`.
        """
        prepare = partial(self.frames.stream, again=endless) if systems else self.targets
        order = partial(self._passes, size) if endless else self.rows.tolist
        start, count = self._drawn, jax.device_count()

        @cache
        def stream(place: int) -> Generator:
            return self._streams.enter_context(closing(prepare(islice(order(), start + place, None, count))))

        def apply(work: Callable[[Any], Sequence[Any]]) -> Results:
            return gather(lambda place: map(work, islice(stream(place), size // count)))

        rows = islice(order(), start, None)
        while batch := list(islice(rows, size)):
            self._drawn += len(batch)
            yield Draw(batch, apply)

    def _passes(self, size: int) -> Iterator[int]:
        """Endless passes over `rows`, the first in their own order. Each `size` in turn share a shape."""
        rows, rng = self.rows, deepcopy(self._rng)
        while True:
            groups, batches = self.frames.groups[rows], []
            for group in np.unique(groups):
                places = np.flatnonzero(groups == group)
                # The last batch of a shape is filled up from that shape's first rows.
                batches += np.resize(places, (-(-len(places) // size), size)).tolist()
            yield from rows[np.array(sorted(batches))].ravel().tolist()
            rows = rng.permutation(rows)


class Labelled(Feed):
    """Frames with computed Fock matrices. The first of each shape must be a solution at the level."""

    n_examples = 64

    def __init__(
        self, data: Dataset, labels: Matrices, level: Level, model: Correction, rng: np.random.Generator
    ) -> None:
        super().__init__(data, level, model, rng)
        self.labels = labels

        def check(place: int) -> list:
            for frame, system in self.frames.stream(share(self.firsts, place)):
                padded_label(self.frames, frame, labels, check=system)
            return []

        gather(check)

    def targets(self, rows: Iterable[int]) -> Generator[Target, None, None]:
        return self.frames.stream_derived(self._correction, rows)

    def _correction(self, frame: Frame, system: dft.System) -> Matrix:
        label = padded_label(self.frames, frame, self.labels)
        return ideal_correction(self.loop, frame, system, label, system_spectrum(system, label).density)


class Unlabelled(Feed):
    """Frames without labels. A tenth of them, up to eight or 100 atoms, leave `rows` for `held_out`.

    With too few frames for that, one serves both purposes.
    """

    def __init__(self, data: Dataset, level: Level, model: Correction, rng: np.random.Generator) -> None:
        super().__init__(data, level, model, rng)
        self.n_examples = 8 * max(len(self.layout.elements) - 3, 1)
        enough = np.clip(_HELD_OUT_ATOMS // data.n_atoms.mean(), 1, _HELD_OUT)
        held = min(len(data) // 10, int(enough), len(data) - self.needed)
        self.held_out: list[int] = self.rows[-max(held, 1) :].tolist()
        self.rows = self.rows[: len(data) - held]

    def targets(self, rows: Iterable[int]) -> Generator[Target, None, None]:
        """A few builds leave these unconverged. Nothing but their means and spreads is kept."""
        for frame, system in self.frames.stream(rows):
            best = improved(system, start := Build(np.asarray(system.guess), frame.baseline, 0.0))
            if best is start:  # the loop has no solution with the V_xc of free atoms
                yield frame.row, np.full_like(frame.baseline, np.nan)
                continue
            for _ in range(_BUILDS_PER_EXAMPLE):
                best = improved(system, Build.of(system, best.density))
            self.frames.count("scales", _BUILDS_PER_EXAMPLE)
            yield frame.row, ideal_correction(self.loop, frame, system, best.fock, best.density)
