"""The dataset of many jobs."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from mfjax.data.dataset import Dataset
from mfjax.data.labels import Labels
from mfjax.data.outputs.job import Job
from mfjax.data.outputs.joining import Frame, joined
from mfjax.data.outputs.layout import cheapest_first, frame_names, picked, told_apart
from mfjax.data.tables.joining import natural_key
from mfjax.errors import MfjaxError

_MOST_NAMED = 50
# The first word of a property's name: its unit and definition.
_PROPERTIES = {
    "energy": ("hartree", "total ground-state energy"),
    "dipole": ("debye", "component of the dipole about the centre of mass"),
    "excitation": ("hartree", "vertical excitation energy of a singlet"),
    "oscillator": (None, "oscillator strength of a singlet"),
}


def gathered(jobs: Mapping[str, Job], levels: Sequence[str]) -> Dataset:
    """Frames and labels from jobs by their files' paths, at `levels` or else at all. It warns of each gap."""
    jobs = picked(jobs, levels) if levels else told_apart(jobs)
    for file, job in jobs.items():
        if job.refusal:
            raise MfjaxError(f"{file}: {job.refusal}. Move it away, or give its labels in a table.")
    faults = listed([f"{file} {job.fault}" for file, job in sorted(jobs.items()) if job.fault])
    if not any(job.succeeded for job in jobs.values()):
        raise MfjaxError(f"No job gave a result: {faults}. Run them again.")
    if faults:
        warnings.warn(f"These jobs leave gaps: {faults}.", stacklevel=2)
    for what in dict.fromkeys(what for job in jobs.values() for what in job.unread):
        files = [file for file, job in jobs.items() if what in job.unread]
        warnings.warn(f"Not read from {listed(files, 3)}: the {what}.", stacklevel=2)

    order = list(levels) or cheapest_first(list(jobs.values()))
    frames = joined(jobs, frame_names(jobs), order)
    ids = sorted(frames, key=natural_key)
    rows = [frames[name] for name in ids]
    data = Dataset.from_frames(
        [frame.first.numbers for frame in rows],
        [frame.first.positions for frame in rows],
        ids=ids,
        charges=[frame.first.charge for frame in rows],
        spins=[frame.first.unpaired for frame in rows],
    )
    for name, labels in _labels(rows, order, data.numbers.shape[1]).items():
        data = data.with_labels(name, labels)
    return data


def listed(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _labels(frames: Sequence[Frame], levels: Sequence[str], width: int) -> dict[str, Labels]:
    """The energy at every level, and each other property at the levels that have it."""
    shape = len(frames), len(levels)
    tables: dict[str, np.ndarray] = {}
    costs, forces = np.full(shape, np.nan), np.full((*shape, width, 3), np.nan)
    for row, frame in enumerate(frames):
        for level, job in frame.jobs.items():
            cell = row, levels.index(level)
            costs[cell] = job.seconds
            for name, value in job.scalars.items():
                if name not in tables:
                    tables[name] = np.full(shape, np.nan)
                tables[name][cell] = value
            if job.forces is not None:
                forces[cell] = np.pad(job.forces, [(0, width - len(job.forces)), (0, 0)])
    found = {}
    for name, table in tables.items():
        unit, definition = _PROPERTIES[name.partition("_")[0]]
        labels = Labels.from_array(table, levels, unit=unit, costs=costs, definition=definition)
        if name != "energy":
            labels = labels.at(
                [level for level, mask in zip(levels, labels.mask.T, strict=True) if mask.any()]
            )
        elif not np.isnan(forces).all():
            labels = labels.with_forces(forces)
        found[name] = labels
    return found
