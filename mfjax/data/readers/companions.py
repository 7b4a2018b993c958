"""The files that go with a training set: its other properties, held-out frames and users' features."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from mfjax.data.dataset import Dataset
from mfjax.data.published.qemfi import qemfi_files
from mfjax.data.readers.forces import Stated
from mfjax.data.readers.reading import narrowed, read, read_with_notes
from mfjax.errors import MfjaxError, MissingLevelError, about
from mfjax.names import split_names


def read_properties(
    path: str | Path,
    names: Sequence[str],
    *,
    levels: Sequence[str] | str | None,
    labels: Sequence[Path] | None,
    unit: str | None,
    forces: bool = False,
    stated: Stated | None = None,
) -> Dataset:
    """As `read`, but a stored dataset gives all of `names`, or all its properties if there are none."""
    if len(names) == 1 or labels or stated or not _is_stored(Path(path)):
        if len(names) > 1:
            raise MfjaxError(
                f"{labels[0] if labels else path} gives one property, at the levels that you name. "
                "Ask for one."
            )
        name = next(iter(names), None)
        return read_with_notes(path, levels, labels, name, unit, forces, stated or Stated())[0]
    data = read(path)
    chosen = data.without_labels()
    with about(path):
        for name in map(data.property_name, names or data.labels):
            chosen = chosen.with_labels(name, narrowed(data, split_names(levels), name, unit).labels[name])
    return chosen


def read_like(
    path: str | Path | None, like: Dataset, labels: Sequence[Path] | None = None, stated: Stated | None = None
) -> Dataset | None:
    """Any further frames for the labels of `like`: with its target level, and any others that they have."""
    if path is None:
        if labels:
            raise MfjaxError(f"{labels[0]} labels no frames. Give those too, with --test or --validation.")
        return None
    if not like.labels or (not labels and _is_stored(Path(path))):
        return read(path)
    name = like.property_name()
    known = like.labels[name]

    def has(level: str, table: Path | None) -> bool:
        with suppress(MissingLevelError):
            read(path, levels=[level], labels=table, property=name, unit=known.unit)
            return True
        return False

    found = [level for level in known.levels[:-1] if any(has(level, table) for table in labels or [None])]
    forces = None if known.force_mask.any() else False  # None reads those that there are
    return read_with_notes(
        path, [*found, known.levels[-1]], labels, name, known.unit, forces, stated or Stated()
    )[0]


def read_array(path: str | Path) -> np.ndarray:
    try:
        return np.asarray(np.load(path, allow_pickle=False))
    except (ValueError, EOFError) as error:
        raise MfjaxError(f"{path} is not an array of numbers. Write it with numpy.save.") from error


def _is_stored(path: Path) -> bool:
    return bool(qemfi_files(path)) or (path.is_file() and h5py.is_hdf5(path))
