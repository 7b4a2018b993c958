"""Frames from ASE's objects and files, from PySCF's molecules, and from a DataFrame that holds either."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ase import Atoms
from ase.data import atomic_numbers

from mfjax.data.readers.blocks import Block, Header
from mfjax.data.readers.forces import force_column
from mfjax.data.readers.periodicity import cell_from
from mfjax.errors import MfjaxError


def read_objects(source: Any) -> Iterator[Block]:
    """One molecule, several, or a DataFrame with a column of them, whose other columns are keys."""
    if isinstance(source, pd.DataFrame):
        held = [name for name in source if len(source) and _is_molecule(source[name].iloc[0])]
        if len(held) != 1:
            raise MfjaxError("A DataFrame of frames needs one column of ase.Atoms or PySCF molecules.")
        named = (
            source
            if pd.api.types.is_integer_dtype(source.index) or "id" in (str(name).lower() for name in source)
            else source.assign(id=source.index)
        )
        return (_block(row[held[0]], row) for row in named.to_dict("records"))
    return (
        _block(item, {})
        for item in (source if isinstance(source, Iterable) and not _is_molecule(source) else [source])
    )


def read_trajectory(path: Path) -> Iterator[Block]:
    """ASE's binary format. This reader knows nothing of the old one, which was a pickle."""
    from ase.io.trajectory import TrajectoryReader

    with TrajectoryReader(str(path)) as trajectory:
        yield from read_objects(iter(trajectory))


def read_ase_database(path: Path) -> Iterator[Block]:
    """Each row's keys, and the single numbers among its data, with the units that SchNetPack records."""
    from ase.db.sqlite import SQLite3Database

    database: Any = SQLite3Database(str(path), use_lock_file=False)
    stated = {"length": database.metadata.get("_distance_unit")} | (
        database.metadata.get("_property_unit_dict") or {}
    )
    units = {name: str(unit) for name, unit in stated.items() if unit}
    for row in database.select():
        yield _block(row.toatoms(), {"id": row.id, **row.data, **row.key_value_pairs}, units)


def _is_molecule(item: object) -> bool:
    return isinstance(item, Atoms) or hasattr(item, "atom_coords")


def _block(item: Any, keys: Mapping[Any, Any], units: dict[str, str] | None = None) -> Block:
    if not _is_molecule(item):
        raise MfjaxError(f"A {type(item).__name__} is no frame. Give a path, ase.Atoms or PySCF molecules.")
    atoms = item if isinstance(item, Atoms) else _from_pyscf(item)
    calculator: Any = atoms.calc
    # A calculator that several frames share holds the results of the last one only.
    is_current = getattr(calculator, "results", None) and not calculator.check_state(atoms)
    found = {**atoms.info, **(calculator.results if is_current else {}), **atoms.arrays, **keys}
    texts, arrays = {}, {}
    for key, value in found.items():
        name = str(key)
        if isinstance(value, list | tuple):
            with suppress(ValueError):  # a ragged list
                value = np.array(value)
        is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "iuf"
        if is_numeric and force_column(name) and _is_by_atom(np.shape(value), len(atoms)):
            arrays[name] = np.reshape(value, (len(atoms), 3))
        elif key in atoms.arrays and np.shape(value) == (len(atoms),) and not force_column(name):
            arrays[name] = value
        elif isinstance(value, int | float | str | np.generic | np.ndarray) and np.size(value) == 1:
            texts[name] = str(np.asarray(value).item())
        elif isinstance(value, dict) and name.lower() == "units":
            texts |= {f"{what}_unit": str(unit) for what, unit in value.items()}
    cell = cell_from(atoms.cell.array, atoms.pbc) if atoms.pbc.any() else None
    return Block([Header(texts, cell)], [len(atoms)], atoms.numbers, atoms.positions, arrays, units or {})


def _is_by_atom(shape: tuple[int, ...], count: int) -> bool:
    return shape in ((count, 3), (1, count, 3), (3 * count,))


def _from_pyscf(mol: Any) -> Atoms:
    if hasattr(mol, "lattice_vectors") or not set(mol.elements) <= set(atomic_numbers) or not mol.natm:
        raise MfjaxError("A PySCF molecule must be built, and be neither periodic nor have ghost atoms.")
    info = {"charge": mol.charge, "multiplicity": abs(mol.spin) + 1}
    return Atoms(mol.elements, mol.atom_coords(unit="angstrom"), info=info)
