"""Labelled and unlabelled frames as training draws them, and as examples for offsets and scales."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from mfjax import dft
from mfjax.data import Dataset, Level, Matrices
from mfjax.hamiltonian.budget import Budget
from mfjax.hamiltonian.calibration import Example, example
from mfjax.hamiltonian.frames import Frame, Frames, Matrix
from mfjax.hamiltonian.labels import padded_label
from mfjax.hamiltonian.orbitals import Layout

Rows = Int[np.ndarray, " _rows"]
_LABELLED_EXAMPLES = 64
UNLABELLED_EXAMPLES = 8
_SCF_CYCLES = 5
_EXAMPLES_SHARE = 0.2  # of the time allowed
_HELD_OUT = 8
_HELD_OUT_ATOMS = 100  # a large molecule has many blocks to average over, and a dear Fock build


class Source(ABC):
    """Frames in a seeded order. `used` holds the rows learned from, and `unconverged` counts failed SCFs.

    The first `needed` of `rows` show every shape and every element. The `firsts` of the shapes lead, so
    that all compilation happens at the start of a run, where it cannot overrun the time.
    """

    def __init__(self, data: Dataset, level: Level, layout: Layout, rng: np.random.Generator) -> None:
        self.frames, self.layout = Frames(data, level, layout.cutoff, training=True), layout
        self.used: set[int] = set()
        self._drawn = self.unconverged = 0
        # A generator of its own, so that drawing ahead for the background thread changes nothing else.
        self._rng = rng.spawn(1)[0]
        self._streams: list[Generator] = []
        order = self._rng.permutation(len(data))
        shapes = np.sort(np.unique(self.frames.groups[order], return_index=True)[1])
        elements = np.unique(data.numbers[order], return_index=True)[1] // data.numbers.shape[1]
        self.firsts: list[int] = order[shapes].tolist()
        front = list(dict.fromkeys([*shapes, *elements]))
        self.rows, self.needed = np.concatenate([order[front], np.delete(order, front)]), len(front)

    def examples(self, budget: Budget) -> list[Example]:
        """What offsets and scales are fitted to: the needed frames, and more while there is time."""
        examples, start = [], 0.0
        with closing(self._matrices()) as matrices:
            for count, (frame, h) in enumerate(matrices, start=1):
                if np.isfinite(h).all():
                    (numbers,), (positions,), _ = frame.molecule
                    parts = example(
                        self.layout, numbers, positions, h - frame.baseline, frame.padding.neighbours
                    )
                    examples.append(jax.device_get(parts))
                    self.used.add(frame.row)
                start = budget.seconds if count <= self.needed else start
                late = (
                    budget.share(budget.seconds - start) > _EXAMPLES_SHARE or budget.share(budget.seconds) > 1
                )
                if count >= self.needed and late:
                    break
        return examples

    def notes(self) -> dict[str, Any]:
        return {
            "drawn": self._drawn,
            "unconverged": self.unconverged,
            "used": sorted(self.used),
            "builds": dict(self.frames.builds),
        }

    def restore(self, notes: dict[str, Any]) -> None:
        """Go on from `notes`. Nothing may have been drawn yet."""
        self._drawn, self.unconverged = notes["drawn"], notes["unconverged"]
        self.used.update(notes["used"])
        self.frames.builds.update(notes["builds"])

    def close(self) -> None:
        """Stop the background work."""
        for stream in self._streams:
            stream.close()

    @abstractmethod
    def _matrices(self) -> Generator[tuple[Frame, Matrix], None, None]:
        """The first frames, each with a Fock matrix at or near its solution."""

    def _draw(self, prepare: Callable[[Iterable[int]], Generator], rows: Iterable[int]) -> Iterator:
        def counted() -> Generator:
            with closing(prepare(islice(rows, self._drawn, None))) as stream:
                for item in stream:
                    self._drawn += 1
                    yield item

        self._streams.append(counted())
        return self._streams[-1]

    def _passes(self, size: int) -> Iterator[int]:
        """Endless passes over `rows`, the first in their own order. Each `size` in turn share a shape."""
        rows = self.rows
        while True:
            groups, batches = self.frames.groups[rows], []
            for group in np.unique(groups):
                places = np.flatnonzero(groups == group)
                # The last batch of a shape is filled up from that shape's first rows.
                batches += np.resize(places, (-(-len(places) // size), size)).tolist()
            yield from rows[np.array(sorted(batches))].ravel().tolist()
            rows = self._rng.permutation(rows)


class Labelled(Source):
    """Frames with computed Fock matrices. The first of each shape must be a solution at the level."""

    def __init__(
        self, data: Dataset, labels: Matrices, level: Level, layout: Layout, rng: np.random.Generator
    ) -> None:
        super().__init__(data, level, layout, rng)
        self.labels = labels
        for frame, system in self.frames.stream_systems(self.firsts):
            padded_label(self.frames, frame, labels, check=system)

    def draw(self, size: int) -> Iterator[tuple[Frame, Matrix]]:
        """Endless frames and their labels. Each `size` in turn share a shape."""
        stream = self._draw(self.frames.stream, self._passes(size))
        return ((frame, padded_label(self.frames, frame, self.labels)) for frame in stream)

    def _matrices(self) -> Generator[tuple[Frame, Matrix], None, None]:
        for frame in self.frames.stream(self.rows[: max(self.needed, _LABELLED_EXAMPLES)].tolist()):
            yield frame, padded_label(self.frames, frame, self.labels)


class Unlabelled(Source):
    """Frames without labels. A tenth of them, up to eight or 100 atoms, leave `rows` for `held_out`.

    With too few frames for that, one serves both purposes.
    """

    def __init__(self, data: Dataset, level: Level, layout: Layout, rng: np.random.Generator) -> None:
        super().__init__(data, level, layout, rng)
        enough = np.clip(_HELD_OUT_ATOMS // data.n_atoms.mean(), 1, _HELD_OUT)
        held = min(len(data) // 10, int(enough), len(data) - self.needed)
        self.held_out: list[int] = self.rows[-max(held, 1) :].tolist()
        self.rows = self.rows[: len(data) - held]

    def draw(self, *, endless: bool) -> Iterator[tuple[Frame, dft.System]]:
        """Frames and their systems, in one pass or without end."""
        prepare = partial(self.frames.stream_systems, again=endless)
        return self._draw(prepare, self._passes(1) if endless else self.rows.tolist())

    def _matrices(self) -> Generator[tuple[Frame, Matrix], None, None]:
        """A few cycles leave these matrices unconverged. Nothing but their means and spreads is kept."""
        rows = self.rows[: max(self.needed, UNLABELLED_EXAMPLES)].tolist()
        for frame, system in self.frames.stream_systems(rows):
            result = dft.scf(system, frame.baseline, max_cycles=_SCF_CYCLES)
            self.frames.builds["scales"] += int(result.builds)
            yield frame, np.asarray(result.fock)
