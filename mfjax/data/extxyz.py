"""A dataset as extended xyz, in the units and under the names that ASE and MACE expect."""

import re
from io import StringIO
from pathlib import Path

import numpy as np
from ase import Atoms

from mfjax.data.dataset import Dataset
from mfjax.data.labels import Labels
from mfjax.data.units import is_energy
from mfjax.disk.files import replacing
from mfjax.disk.overwriting import check_replaceable
from mfjax.errors import MfjaxError

_MACE_PREFIX = "REF_"


def write_extxyz(data: Dataset, path: str | Path) -> None:
    """A property's last level is written under its name, and each of several levels as LEVEL_property.

    Energies are in eV, and forces in eV/Å. Labels that come with a `std` are marked as predictions.
    """
    from ase.io.extxyz import write_xyz

    kind = "xyz of predictions" if "std" in data.labels else "xyz of labels"
    check_replaceable(Path(path), kind)
    columns = _columns(data)
    shared = {"energy_unit": "eV"} if "energy" in data.labels else {}
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as stream:
        for row in range(len(data)):
            atoms = Atoms(*data.frame(row), info={"id": " ".join(data.ids[row].split()), **shared})
            if data.charges[row] or data.spins[row]:
                atoms.info.update(charge=int(data.charges[row]), multiplicity=int(data.spins[row]) + 1)
            for key, (labels, level) in columns.items():
                if labels.mask[row, level]:
                    atoms.info[key] = float(labels.values[row, level])
                    if labels.unit and key not in ("energy", f"{_MACE_PREFIX}energy"):
                        atoms.info[f"{key}_unit"] = labels.unit
                if labels.forces is not None and not np.isnan(labels.forces[row, level, 0, 0]):
                    column = f"{key.removesuffix('energy').removesuffix('_')}_forces".lstrip("_")
                    atoms.arrays[column] = labels.forces[row, level, : len(atoms)]
            write_xyz(text := StringIO(), [atoms])
            count, comment, rest = text.getvalue().split("\n", 2)
            # Last on its line, where no program that rewrites the file leaves it.
            stream.write(f"{count}\n{comment}{'' if row else f' mfjax={kind.split()[-1]}'}\n{rest}")


def check_unit(name: str, unit: str | None) -> None:
    """Refuse energies that ASE would take for eV, whatever they are."""
    if name == "energy" and not is_energy(unit):
        raise MfjaxError(
            f"An extxyz file holds energies in eV, and the unit of these is {unit or 'not stated'}. "
            "State it when reading the labels, with --unit or unit=, or write a CSV table."
        )


def _columns(data: Dataset) -> dict[str, tuple[Labels, int]]:
    columns = {}
    for name, labels in data.labels.items():
        check_unit(name, labels.unit)
        labels = labels.to("eV") if is_energy(labels.unit) else labels
        keys = [(_key(name), -1), *([(_MACE_PREFIX + name, -1)] if name == "energy" else [])]
        if len(labels.levels) > 1:
            keys += [(f"{_key(level)}_{_key(name)}", place) for place, level in enumerate(labels.levels)]
        for key, level in keys:
            if key in (*columns, "id", "charge", "multiplicity", "pbc", "Properties", "Lattice"):
                raise MfjaxError(
                    f"{name} at {labels.levels[level]} would be written as {key}, which is taken. Rename it."
                )
            columns[key] = labels, level
    return columns


def _key(name: str) -> str:
    """`ccsd(t)/6-31+g*` becomes `ccsd_t_6_31pgs`."""
    return re.sub(r"[\W_]+", "_", name.replace("*", "s").replace("+", "p")).strip("_")
