"""The frames and labels of a run of `learn`, and the file that keeps them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from mfjax.data import Dataset, Labels, write
from mfjax.data.store import read_store
from mfjax.disk.overwriting import check_output, kind_of
from mfjax.errors import MfjaxError
from mfjax.labelling import label
from mfjax.names import find_name

Jobs = Mapping[str, Sequence[str]]
Labeller = Callable[[Dataset, Jobs], Dataset]


class Workbook:
    """`data` holds the property `name` at `levels`, as far as it is known. `options` are those of `label`.

    A file at `path` is carried on from. `usable` leaves out the frames at which a job has failed.
    """

    def __init__(
        self,
        frames: Dataset,
        name: str,
        levels: Sequence[str],
        path: Path | None,
        labeller: Labeller | None,
        options: dict[str, Any],
    ) -> None:
        self.data, self.name, self.levels, self.path = frames, name, list(levels), path
        self._labeller, self._options, self._failed = labeller, options, set[str]()
        if path:
            check_output(path, "dataset")
            if kind_of(path):
                self.data = _carried_on(frames, path)
        self._given = self._cost_of(frames)
        if not labeller:  # which checks the levels, and takes up the jobs of a run that was killed
            self.run(dict.fromkeys(levels, ()))

    @property
    def usable(self) -> Dataset:
        """The frames with that property alone, at the levels that are in use."""
        frames = self.data.bare().with_labels(self.name, self._labels_of(self.data, self.levels))
        return frames[[frame not in self._failed for frame in frames.ids]]

    @property
    def spent(self) -> float:
        """The CPU seconds of the labels that the input did not have."""
        return self._cost_of(self.data) - self._given

    def run(self, jobs: Jobs, progress: Callable[[float, str], None] | None = None) -> None:
        if self._labeller:
            self._keep(self._labeller(self.data, jobs))
        else:
            self.data = label(self.data, plan=jobs, output=self.path, progress=progress, **self._options)
        known, rows = self._labels_of(self.data, list(jobs)).mask, {x: i for i, x in enumerate(self.data.ids)}
        self._failed |= {x for i, ids in enumerate(jobs.values()) for x in ids if not known[rows[x], i]}

    def add(self, positions: Float[np.ndarray, "frames atoms 3"]) -> tuple[str, ...]:
        """Append frames of the first one's molecule, with no label, and give their ids."""
        old, rows = len(self.data), np.r_[: len(self.data), np.zeros(len(positions), int)]
        data, is_old = self.data[rows], np.arange(len(rows)) < old
        self._keep(
            replace(
                data,
                ids=(*self.data.ids, *(f"{data.ids[0]}-explored-{row}" for row in range(old, len(rows)))),
                positions=np.concatenate([self.data.positions, positions]),
                labels={name: own.where(own.mask & is_old[:, None]) for name, own in data.labels.items()},
                hamiltonians={
                    name: replace(own, sizes=own.sizes * is_old) for name, own in data.hamiltonians.items()
                },
            )
        )
        return self.data.ids[old:]

    def _keep(self, data: Dataset) -> None:
        self.data = data
        if self.path:
            write(data, self.path)

    def _labels_of(self, data: Dataset, levels: Sequence[str]) -> Labels:
        """With a column of gaps for a level that has no label yet."""
        labels = data.labels.get(self.name) or Labels.from_array(np.zeros((len(data), 0)), [])
        places = [find_name(level, labels.levels) for level in levels]

        def columns(table: np.ndarray) -> np.ndarray:
            gaps = np.full((len(table), 1, *table.shape[2:]), np.nan)
            return np.hstack([table, gaps])[:, [-1 if place is None else place for place in places]]

        return Labels.from_array(
            columns(labels.values),
            [
                level if place is None else labels.levels[place]
                for level, place in zip(levels, places, strict=True)
            ],
            unit=labels.unit,
            costs=columns(labels.costs),
            definition=labels.definition,
            forces=None if labels.forces is None else columns(labels.forces),
        )

    def _cost_of(self, data: Dataset) -> float:
        return float(np.nansum(data.labels[self.name].costs)) if self.name in data.labels else 0.0


def _carried_on(frames: Dataset, path: Path) -> Dataset:
    """What the file holds, if it begins with `frames` and has all their labels."""
    stored = read_store(path)
    first = stored[: len(frames)]
    agrees = first.ids == frames.ids and all(
        np.array_equal(getattr(first, name), getattr(frames, name))
        for name in ("numbers", "positions", "charges", "spins")
    )
    for name, given in frames.labels.items():
        kept = first.labels.get(name)
        agrees = agrees and kept is not None and set(given.levels) <= set(kept.levels)
        if agrees and kept:
            agrees = np.array_equal(kept.at(given.levels).values[given.mask], given.values[given.mask])
    if not agrees:
        raise MfjaxError(
            f"{path} holds other frames or labels than the input. Choose another file for the data or, to "
            f"carry on with what {path} holds, give that file as the input too."
        )
    return stored
