"""`mfjax.read`: one entry point for frames and their labels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from mfjax.data.databases import connect, table_names
from mfjax.data.dataset import Dataset
from mfjax.data.files import is_sqlite
from mfjax.data.labels import Labels
from mfjax.data.qemfi import qemfi_files, read_qemfi
from mfjax.data.qh9 import qh9_split, read_qh9
from mfjax.data.schnorb import read_schnorb, schnorb_split
from mfjax.data.store import read_store
from mfjax.data.table import read_table
from mfjax.data.xyz import read_frames
from mfjax.errors import MfjaxError, MissingLevelError, about


def read(
    path: str | Path,
    *,
    levels: Sequence[str] | str | None = None,
    labels: str | Path | None = None,
    property: str | None = None,
    unit: str | None = None,
    forces: bool = False,
) -> Dataset:
    """Read an xyz or extxyz file (in Å), a stored dataset, a QH9 or MD17 database, or QeMFi's files.

    Args:
        levels: The labels to read, cheapest first: columns of the table `labels` if there is one, or else
            extxyz keys or stored levels. Without it a stored dataset is read whole, and a text file gives
            structures alone.
        labels: A CSV table, joined by its `id` column or else row by row.
        property: What the labels are, `energy` by default. It chooses among a stored dataset's properties.
        unit: The unit of the labels in a text file. Stored labels are converted to it.
        forces: Read an extxyz file's forces too, in `unit` per Å, from columns called LEVEL_forces.
    """
    path = Path(path)
    names = _names(levels)
    if labels is None and (files := qemfi_files(path)):
        data = read_qemfi(files)
        with about(path):
            return _select(data, names, property, unit)
    for file in (path, labels):
        if file is not None and not Path(file).is_file():
            raise MfjaxError(f"{file} is not a file. Check the path.")
    if labels is not None and not names:
        raise MfjaxError(f"Name the columns of {labels} to read, as the levels.")

    database = path.suffix.lower() == ".db" or is_sqlite(path)
    if database or path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path):
        data = read_database(path) if database else read_store(path)
        if labels is None:
            with about(path):
                return _select(data, names, property, unit)
        slopes = None
        frame_names = [] if data.ids == tuple(map(str, range(len(data)))) else [data.ids]
    else:
        with about(path):
            frames = read_frames(path)
            data = frames.data
            slopes = frames.forces(names) if forces and names else None
            if labels is None:
                if not names:
                    return data
                found, columns = zip(*map(frames.column, names), strict=True)
                keyed = Labels.from_array(np.transpose(columns), found, unit=unit, forces=slopes)
                return data.with_labels(property or "energy", keyed)
            frame_names = frames.names
    with about(labels):
        found, values = read_table(Path(labels), names, data.ids, frame_names)
        return data.with_labels(
            property or "energy", Labels.from_array(values, found, unit=unit, forces=slopes)
        )


def read_properties(
    path: str | Path,
    names: Sequence[str],
    *,
    levels: Sequence[str] | str | None,
    labels: str | Path | None,
    unit: str | None,
) -> Dataset:
    """As `read`, but a stored dataset gives all of `names`, or all its properties if there are none."""
    if len(names) == 1 or labels is not None or not _is_stored(Path(path)):
        if len(names) > 1:
            raise MfjaxError(
                f"{labels or path} gives one property, at the levels that you name. Ask for one."
            )
        return read(path, levels=levels, labels=labels, property=next(iter(names), None), unit=unit)
    data = read(path)
    chosen = data.without_labels()
    with about(path):
        for name in map(data.property_name, names or data.labels):
            chosen = chosen.with_labels(name, _select(data, _names(levels), name, unit).labels[name])
    return chosen


def read_like(path: str | Path, like: Dataset, labels: str | Path | None = None) -> Dataset:
    """Further frames for the labels of `like`: with its target level, and any others that they have."""
    if not like.labels or (labels is None and _is_stored(Path(path))):
        return read(path)
    name = like.property_name()
    known, found = like.labels[name], []
    for level in known.levels[:-1]:
        with suppress(MissingLevelError):
            read(path, levels=[level], labels=labels)
            found.append(level)
    return read(path, levels=[*found, known.levels[-1]], labels=labels, property=name, unit=known.unit)


def read_array(path: str | Path) -> np.ndarray:
    try:
        return np.asarray(np.load(path, allow_pickle=False))
    except (ValueError, EOFError) as error:
        raise MfjaxError(f"{path} is not an array of numbers. Write it with numpy.save.") from error


def read_database(
    path: str | Path,
    *,
    part: str | None = None,
    split: str | None = None,
    auxbasis: str | None = None,
    method: str | None = None,
) -> Dataset:
    """A database of either kind, or one `part` of its official split. The other options are QH9's."""
    with connect(path) as connection:
        tables = table_names(connection)
        if not {"data", "systems"} & set(tables):
            raise MfjaxError(
                "This SQLite file is neither a QH9 database nor one of MD17 Hamiltonians. "
                "Build a Dataset from its arrays instead."
            )
        if part not in (None, "train", "validation", "test"):
            raise MfjaxError(f"A split has no part {part!r}. Choose train, validation or test.")
        if "systems" in tables and (split or auxbasis or method):
            raise MfjaxError("Only QH9 takes a split's name, an auxiliary basis or a method. Leave them out.")
        if "systems" not in tables and (part is None) != (split is None):
            raise MfjaxError("Name both the split and its part, such as id and train.")
    if "systems" in tables:
        return read_schnorb(path, rows=schnorb_split(path)[part] if part else None)
    rows = qh9_split(path, split)[part] if split and part else None
    return read_qh9(path, rows=rows, auxbasis=auxbasis, method=method)


def split_levels(text: str) -> list[str]:
    """Level names from a comma-separated list. The comma in `6-31g(d,p)` separates nothing."""
    return [name.strip() for name in re.split(r",(?![^(]*\))", text) if name.strip()]


def _names(levels: Sequence[str] | str | None) -> list[str]:
    return split_levels(levels) if isinstance(levels, str) else list(levels or [])


def _is_stored(path: Path) -> bool:
    return bool(qemfi_files(path)) or (path.is_file() and h5py.is_hdf5(path))


def _select(data: Dataset, levels: list[str], property: str | None, unit: str | None) -> Dataset:
    if not (levels or property or unit):
        return data
    name = data.property_name(property)
    labels = data.labels[name].at(levels) if levels else data.labels[name]
    return data.without_labels().with_labels(name, labels.to(unit) if unit else labels)
