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
from mfjax.errors import FailedJobsError, MfjaxError
from mfjax.labelling import label
from mfjax.labelling.calculation.properties import FORCES, parse_properties
from mfjax.labelling.requests import check_request, parse_requests
from mfjax.names import find_name

Jobs = Mapping[str, Sequence[str]]
Labeller = Callable[[Dataset, Jobs], Dataset]


class Workbook:
    """`data` holds the property `name` at `levels`, as far as it is known. `options` are those of `label`.

    A file at `path` is carried on from. `usable` leaves out the frames at which a job has failed and, if
    forces are wanted, the labels that lack them. `failure` is the last message of jobs that all failed.
    """

    def __init__(
        self,
        frames: Dataset,
        name: str,
        with_forces: bool,
        levels: Sequence[str],
        path: Path | None,
        labeller: Labeller | None,
        options: dict[str, Any],
    ) -> None:
        self.data, self.name, self.with_forces, self.levels = frames, name, with_forces, list(levels)
        self.path, self.failure = path, ""
        self._labeller, self._options, self._failed = labeller, options, set[str]()
        if not labeller:
            wanted = parse_properties([name], True)
            settings = options["grid_level"], options["auxbasis"]
            parsed = list(parse_requests(frames, levels, [], *settings, None))
            for level in parsed:
                check_request(frames.bare(), level, wanted, False, with_forces)
            self.name, self.levels = wanted[-1].name, [level.name for level in parsed]
        self._given = self._cost_of(frames)
        if path:
            check_output(path, "dataset")
        if path and kind_of(path):
            self.data = _stored_like(frames, path)
        if not labeller:  # which takes up the jobs of a run that was killed
            self.run(dict.fromkeys(self.levels, ()))
        if len(frames) > len(self.data):
            self._append(frames[len(self.data) :])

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
            options: dict[str, Any] = self._options | {
                "properties": [FORCES if self.with_forces else self.name]
            }
            try:
                self.data = label(self.data, plan=jobs, output=self.path, progress=progress, **options)
            except FailedJobsError as error:
                self.failure = str(error)
        known, rows = self._labels_of(self.data, list(jobs)).mask, {x: i for i, x in enumerate(self.data.ids)}
        self._failed |= {x for i, ids in enumerate(jobs.values()) for x in ids if not known[rows[x], i]}

    def add(self, positions: Float[np.ndarray, "frames atoms 3"]) -> tuple[str, ...]:
        """Append frames of the first one's molecule, with no label, and give their ids."""
        first, rows = (
            self.data.bare()[np.zeros(len(positions), int)],
            len(self.data) + np.arange(len(positions)),
        )
        self._append(
            replace(first, ids=tuple(f"{first.ids[0]}-explored-{row}" for row in rows), positions=positions)
        )
        return self.data.ids[rows[0] :]

    def _append(self, frames: Dataset) -> None:
        both, count = (self.data, frames), len(self.data)
        joined = Dataset.from_frames(
            *zip(*(part.frame(row) for part in both for row in range(len(part))), strict=True),
            ids=self.data.ids + frames.ids,
            **{name: np.concatenate([getattr(part, name) for part in both]) for name in ("charges", "spins")},
        )
        old, is_old = self.data[np.arange(len(joined)) % count], np.arange(len(joined)) < count
        for name, labels in old.labels.items():
            if (forces := labels.forces) is not None:
                forces = np.pad(forces, [(0, 0), (0, 0), (0, joined.numbers.shape[1]), (0, 0)])
                forces = np.where(
                    labels.force_mask[..., None, None], forces[:, :, : joined.numbers.shape[1]], np.nan
                )
            joined = joined.with_labels(
                name, replace(labels, forces=forces).where(labels.mask & is_old[:, None])
            )
        matrices = {name: replace(own, sizes=own.sizes * is_old) for name, own in old.hamiltonians.items()}
        self._keep(replace(joined, hamiltonians=matrices, theory=old.theory))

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

        found = Labels.from_array(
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
        return found.where(found.force_mask) if self.with_forces else found

    def _cost_of(self, data: Dataset) -> float:
        return float(np.nansum(data.labels[self.name].costs)) if self.name in data.labels else 0.0


def _stored_like(frames: Dataset, path: Path) -> Dataset:
    """What the file holds, if it and `frames` begin alike and it has all their labels."""
    stored = read_store(path)
    ours, theirs = frames[: len(stored)], stored[: len(frames)]
    agrees = ours.ids == theirs.ids and all(
        np.array_equal(a, b)
        for row in range(len(ours))
        for a, b in zip(*((*x.frame(row), x.charges[row], x.spins[row]) for x in (ours, theirs)), strict=True)
    )
    for name, given in ours.labels.items():
        kept = theirs.labels.get(name)
        agrees = agrees and kept is not None and set(given.levels) <= set(kept.levels)
        if agrees and kept:
            agrees = np.array_equal(kept.at(given.levels).values[given.mask], given.values[given.mask])
            agrees = agrees and not frames.labels[name].mask[len(stored) :].any()
    if not agrees:
        raise MfjaxError(
            f"{path} holds other frames or labels than the input. Choose another file for the data or, to "
            f"carry on with what {path} holds, give that file as the input too."
        )
    return stored
