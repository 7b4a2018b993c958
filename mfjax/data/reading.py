"""`mfjax.read`: one entry point for frames and their labels."""

import re
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from mfjax.data.databases import connect, table_names
from mfjax.data.dataset import Dataset
from mfjax.data.files import is_sqlite
from mfjax.data.labels import Labels
from mfjax.data.qh9 import qh9_split, read_qh9
from mfjax.data.schnorb import read_schnorb, schnorb_split
from mfjax.data.store import read_store
from mfjax.data.table import read_table
from mfjax.data.xyz import read_frames
from mfjax.errors import MfjaxError, about


def read(
    path: str | Path,
    *,
    levels: Sequence[str] | str | None = None,
    labels: str | Path | None = None,
    property: str | None = None,
    unit: str | None = None,
) -> Dataset:
    """Read an xyz or extxyz file (in Å), a dataset that mfjax stored, or a QH9 or MD17 database.

    Args:
        levels: The labels to read, cheapest first: columns of the table `labels` if there is one, or else
            extxyz keys or stored levels. Without it a stored dataset is read whole, and a text file gives
            structures alone.
        labels: A CSV table, joined by its `id` column or else row by row.
        property: What the labels are, `energy` by default. It chooses among a stored dataset's properties.
        unit: The unit of the labels in a text file. Stored labels are converted to it.
    """
    path = Path(path)
    for file in (path, labels):
        if file is not None and not Path(file).is_file():
            raise MfjaxError(f"{file} is not a file. Check the path.")
    names = split_levels(levels) if isinstance(levels, str) else list(levels or [])
    if labels is not None and not names:
        raise MfjaxError(f"Name the columns of {labels} to read, as the levels.")

    database = path.suffix.lower() == ".db" or is_sqlite(path)
    if database or path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path):
        data = read_database(path) if database else read_store(path)
        if labels is None:
            with about(path):
                return _select(data, names, property, unit)
        frame_names = [] if data.ids == tuple(map(str, range(len(data)))) else [data.ids]
    else:
        with about(path):
            frames = read_frames(path)
            data = frames.data
            if labels is None:
                if not names:
                    return data
                found, columns = zip(*map(frames.column, names), strict=True)
                return data.with_labels(
                    property or "energy", Labels.from_array(np.transpose(columns), found, unit=unit)
                )
            frame_names = frames.names
    with about(labels):
        found, values = read_table(Path(labels), names, data.ids, frame_names)
        return data.with_labels(property or "energy", Labels.from_array(values, found, unit=unit))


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


def _select(data: Dataset, levels: list[str], property: str | None, unit: str | None) -> Dataset:
    if not (levels or property or unit):
        return data
    name = data.property_name(property)
    labels = data.labels[name].at(levels) if levels else data.labels[name]
    return data.without_labels().with_labels(name, labels.to(unit) if unit else labels)
