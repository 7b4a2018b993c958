"""The QH9 databases (Yu et al., arXiv 2306.09549) and their official splits."""

import random
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase.units import Bohr

from mfjax.data.dataset import Dataset, RowIndex
from mfjax.data.levels import Level
from mfjax.data.published.sqlite import (
    BASIS,
    Indices,
    Parts,
    SqliteTable,
    connect,
    converted,
    count_orbitals,
    fingerprint,
    named_parts,
    shuffled_split,
    table_names,
    triangle,
    unpack,
)
from mfjax.data.store import read_store, stored_source
from mfjax.errors import MfjaxError


class _Layout(NamedTuple):
    """Where the columns are. The count of atoms is followed by their numbers and their positions."""

    name: str
    n_atoms: int
    hamiltonian: int
    angstroms_per_unit: float
    splits: tuple[str, ...]


_STABLE = _Layout("Stable", 1, 4, 1.0, ("id", "ood"))
_DYNAMIC = _Layout("Dynamic", 2, 9, Bohr, ("geo", "mol"))
_LAYOUTS = {5: _STABLE, 11: _DYNAMIC}  # by the number of columns
_CONVERGED = 10
_STEPS = 100  # of each trajectory
# PySCF 2.3, which made the 100k set, gave "b3lyp" its present meaning. The other sets come from 2.2.
_DYNAMIC_SETS = {"100k": (99_900, "b3lyp"), "300k": (299_800, "b3lyp5")}


def read_qh9(
    path: str | Path,
    *,
    rows: RowIndex | None = None,
    auxbasis: str | None = None,
    store: str | Path | None = None,
    method: str | None = None,
) -> Dataset:
    """Frames and Fock matrices from `QH9Stable.db` or a `QH9Dynamic` database.

    The matrices are streamed to a file and mapped from it, so they take no memory until they are used.
    A frame whose SCF did not converge keeps its row and has no matrix.

    Args:
        rows: The rows to return, in this order, such as a part of `qh9_split`. All by default.
        auxbasis: Declares the labels to be at this fitting basis, so that baselines and losses use it. By
            default they are at exact integrals, as they were computed. The matrices are the same either way.
        store: A file for the whole database, which the first call writes and later calls reuse, whatever
            their other arguments. Without it the chosen rows go to a temporary file on every call.
        method: The functional, for a database that is not one of the three published.
    """
    with _opened(path) as (table, layout):
        method = method or _functional(Path(path), layout, len(table))
        level = Level.parse(f"{method}/{BASIS}", grid_level=3, auxbasis=auxbasis or "none")
        chosen = table.choose(rows)
        if store is None:
            distinct, places = np.unique(chosen, return_inverse=True)
            return _convert(table, layout, distinct, level)[places]
        source = fingerprint(path)
        if not Path(store).exists():
            return _convert(table, layout, np.arange(len(table)), level, store, source)[chosen]
        if stored_source(store) != source:
            raise MfjaxError(f"{store} was not made from this database. Remove it, or choose another store.")
    data = read_store(store)[chosen]
    (matrices,) = data.hamiltonians.values()
    return replace(data, hamiltonians={level.name: matrices}, theory=(level,))


def qh9_split(path: str | Path, name: str) -> Parts:
    """The rows of an official split under "train", "validation" and "test", in QH9's own order.

    QH9Stable has "id" (at random) and "ood" (by size). QH9Dynamic has "geo" (the steps of each trajectory
    at random) and "mol" (whole trajectories at random).
    """
    with _opened(path) as (table, layout):
        count = len(table)
        if name not in layout.splits:
            raise MfjaxError(f"QH9{layout.name} has no split {name!r}. Choose {' or '.join(layout.splits)}.")
        if name == "id":
            return shuffled_split(count, int(0.8 * count), int(0.1 * count), seed=43)
        if name == "ood":
            sizes = [
                _integer(size, "An atom count") for (size,) in table.cells(range(count), [layout.n_atoms])
            ]
            return named_parts(np.flatnonzero(np.digitize(sizes, [21, 23]) == part) for part in range(3))
        if count % _STEPS:
            raise MfjaxError(f"{count} rows are not whole trajectories of {_STEPS} steps. Fetch it again.")
    return _split_steps(count) if name == "geo" else _split_trajectories(count)


def _split_steps(count: int) -> Parts:
    """Each trajectory is shuffled with the number of its last row as the seed."""
    splits = {start: shuffled_split(_STEPS, 80, 10, start + _STEPS - 1) for start in range(0, count, _STEPS)}
    return {
        part: np.concatenate([start + split[part] for start, split in splits.items()]) for part in splits[0]
    }


def _split_trajectories(count: int) -> Parts:
    order = list(range(count // _STEPS))
    random.Random(43).shuffle(order)
    parts = np.split(np.array(order), np.cumsum([int(0.8 * len(order)), int(0.1 * len(order))]))
    return named_parts(np.flatnonzero(np.isin(np.arange(count) // _STEPS, part)) for part in parts)


@contextmanager
def _opened(path: str | Path) -> Generator[tuple[SqliteTable, _Layout], None, None]:
    with connect(path) as connection:
        table = SqliteTable(connection, "data") if "data" in table_names(connection) else None
        layout = None if table is None else _LAYOUTS.get(len(table.columns))
        if table is None or layout is None or not _holds_atoms(table, layout):
            raise MfjaxError(
                "This SQLite file is in neither of QH9's layouts. Build a Dataset from its arrays instead."
            )
        yield table, layout


def _holds_atoms(table: SqliteTable, layout: _Layout) -> bool:
    (cells,) = table.cells([0], [layout.n_atoms + 1, layout.n_atoms + 2])
    return all(isinstance(cell, bytes) for cell in cells)


def _functional(path: Path, layout: _Layout, count: int) -> str:
    if layout is _STABLE:
        return "b3lyp5"
    by_size = [method for size, method in _DYNAMIC_SETS.values() if size == count]
    by_name = [method for name, (_, method) in _DYNAMIC_SETS.items() if name in path.name.lower()]
    if len(found := by_size or by_name) != 1:
        raise MfjaxError(
            "Neither its size nor its name says whether this is QH9Dynamic's 100k set (b3lyp) or its 300k "
            "set (b3lyp5). State the method, or give the file its published name."
        )
    return found[0]


def _integer(cell: object, what: str) -> int:
    """SQLite kept NumPy's integers as blobs of eight bytes."""
    return cell if isinstance(cell, int) else int(unpack(cell, "<i8", (), what))


def _frames(table: SqliteTable, layout: _Layout, rows: Indices) -> Dataset:
    ids, numbers, positions = [], [], []
    for row, (*names, size, z, r) in zip(rows, table.cells(rows, range(layout.n_atoms + 3)), strict=True):
        ids.append(":".join(str(_integer(name, f"The id in row {row}")) for name in names))
        size = _integer(size, f"The atom count in row {row}")
        numbers.append(unpack(z, "<i4", (size,), f"The list of atoms in row {row}"))
        positions.append(
            layout.angstroms_per_unit * unpack(r, "<f8", (size, 3), f"The geometry in row {row}")
        )
    # Nothing in QH9Dynamic's table keeps a molecule from being run twice.
    return Dataset.from_frames(
        numbers, positions, ids=ids if len(set(ids)) == len(ids) else list(map(str, rows))
    )


def _convert(
    table: SqliteTable,
    layout: _Layout,
    rows: Indices,
    level: Level,
    store: str | Path | None = None,
    source: str = "",
) -> Dataset:
    frames = _frames(table, layout, rows)
    sizes = count_orbitals(frames)
    if layout is _DYNAMIC:
        flags = [_integer(flag, "A convergence flag") != 0 for (flag,) in table.cells(rows, [_CONVERGED])]
        sizes = np.where(flags, sizes, 0)

    def triangles() -> Iterator[np.ndarray]:
        kept = sizes > 0
        blobs = table.cells(rows[kept], [layout.hamiltonian])
        for row, size, (blob,) in zip(rows[kept], sizes[kept].tolist(), blobs, strict=True):
            what = f"The Hamiltonian in row {row}"
            yield triangle(unpack(blob, "<f8", (size, size), what), what)

    return converted(frames, level, sizes, triangles(), store, source)
