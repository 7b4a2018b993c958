"""The same forces of water, in hartree per Å, however a file holds them."""

from pathlib import Path

import ase.io
import numpy as np
import pandas as pd
import pytest
from ase import units

import mfjax
from mfjax import MfjaxError
from mfjax.data.units import parse_force_unit

CASES = Path(__file__).parent / "cases"
FRAMES = ase.io.read(CASES / "forces_right.xyz", ":")
ENERGIES = np.array([atoms.get_potential_energy() for atoms in FRAMES])
FORCES = np.array([atoms.get_forces() for atoms in FRAMES])
POSITIONS = np.array([atoms.positions for atoms in FRAMES])
STATED = [
    ("forces_are_gradients.xyz", {"gradients": True}),
    ("forces_per_bohr.xyz", {"force_unit": "hartree/bohr"}),
    ("forces_in_ev.xyz", {"force_unit": "eV/Å"}),
]


def check(data, factor=1.0):
    labels, count = data.labels["energy"], len(data)
    np.testing.assert_allclose(data.positions, POSITIONS[:count], atol=1e-7)
    np.testing.assert_allclose(labels.values[:, -1] / factor, ENERGIES[:count], atol=1e-7, rtol=0)
    np.testing.assert_allclose(labels.forces[:, -1] / factor, FORCES[:count], atol=1e-7)


@pytest.mark.parametrize("name", ["schnetpack_bohr.db", "schnetpack_ev_forces.db", "column_force.xyz"])
def test_the_first_force(name):
    data = mfjax.read(CASES / name, levels="energy", forces=True)
    first = data.labels["energy"].forces[0, 0, 0]
    np.testing.assert_allclose(first, [-0.00583501, 0.06158664, -0.00348286], atol=1e-8)
    check(data)


@pytest.mark.parametrize("name", ["schnetpack_bohr.db", "schnetpack_ev_forces.db"])
def test_stated_forces_follow_the_labels_unit(name):
    check(mfjax.read(CASES / name, levels="energy", unit="eV", forces=True), units.Hartree)
    table = pd.DataFrame({"dft": ENERGIES * units.Hartree})
    options = {"levels": "dft", "forces": True}
    check(mfjax.read(CASES / name, labels=table, unit="eV", **options), units.Hartree)
    check(mfjax.read(CASES / name, labels=table.assign(unit="eV"), unit="hartree", **options))
    with pytest.raises(MfjaxError, match="--unit"):
        mfjax.read(CASES / name, labels=table, **options)


def test_forces_with_no_unit_are_in_their_tables():
    table = pd.DataFrame({"dft": ENERGIES, "unit": "hartree"})
    data = mfjax.read(CASES / "forces_right.xyz", labels=table, levels="dft", unit="eV", forces=True)
    check(data, units.Hartree)


@pytest.mark.parametrize(("name", "options"), STATED)
def test_options_state_the_forces_of_a_file_or_a_stored_dataset(name, options, tmp_path):
    check(mfjax.read(CASES / name, levels="energy", unit="hartree", **options))
    for unit in (None, "hartree"):
        mfjax.write(
            mfjax.read(CASES / name, levels="energy", unit=unit, forces=True), tmp_path / f"{unit}.h5"
        )
    check(mfjax.read(tmp_path / "None.h5", unit="hartree", **options))
    check(mfjax.read(tmp_path / "hartree.h5", **options))
    check(mfjax.read(tmp_path / "hartree.h5", unit="eV", **options), units.Hartree)


@pytest.mark.parametrize(
    ("name", "old", "new", "options"),
    [
        ("forces_are_gradients.xyz", ":forces:", ":Gradient:", {}),
        ("forces_are_gradients.xyz", ":forces:", ":energy_gradients:", {"gradients": True}),
        ("forces_right.xyz", ":forces:", ":FORCES:", {}),
        ("forces_per_bohr.xyz", " energy=", " forces_unit=a.u. energy=", {}),
        ("forces_in_ev.xyz", " energy=", ' units="energy: Ha, forces: eV/A" energy=', {}),
        ("forces_in_ev.xyz", " energy=", " force_unit=Ha/bohr energy=", {"force_unit": "eV/A"}),
    ],
)
def test_columns_and_keys_that_state_the_forces(name, old, new, options, tmp_path):
    (tmp_path / name).write_text((CASES / name).read_text().replace(old, new))
    check(mfjax.read(tmp_path / name, levels="energy", unit="hartree", forces=True, **options))


@pytest.mark.parametrize(
    "arrays",
    [
        {"R": POSITIONS / units.Bohr, "F": FORCES * units.Bohr, "r_unit": "bohr"},
        {"Coords": POSITIONS, "gradients": -FORCES * units.Hartree, "F_unit": "eV/Ang"},
        {"r": POSITIONS / 10, "f": FORCES, "length_unit": b"nm", "force_unit": "Ha/A", "cell": np.eye(3) * 3},
        {"R": POSITIONS, "F": FORCES, "lattice": np.eye(3), "pbc": False},
    ],
)
def test_archives_with_stated_units(arrays, tmp_path):
    np.savez(tmp_path / "a.npz", z=[8, 1, 1], E=ENERGIES[:, None], levels=["dft"], e_unit="Ha", **arrays)
    check(mfjax.read(tmp_path / "a.npz", levels="dft", unit="eV", forces=True), units.Hartree)


def test_each_level_gets_its_own_forces(tmp_path):
    arrays = {"old_energies": ENERGIES, "old_forces": FORCES, "energies": ENERGIES + 1, "forces": 2 * FORCES}
    np.savez(tmp_path / "a.npz", nuclear_charges=[8, 1, 1], coords=POSITIONS, **arrays)
    for levels in ("old_energies", "energies,old_energies"):
        check(mfjax.read(tmp_path / "a.npz", levels=levels, forces=True))


def test_forces_in_lists():
    table = pd.DataFrame({"ID": list("abc"), "dft": ENERGIES[:3], "DFT_Force": FORCES[:3].tolist()})
    check(mfjax.read(table.assign(atoms=pd.Series(FRAMES[:3], dtype=object)), levels="dft", forces=True))


@pytest.mark.parametrize(
    ("spellings", "parts"),
    [
        (["hartree/bohr", "Eh/a0", "a.u.", "Ha per Bohr"], ("hartree", units.Bohr)),
        (["eV/Å", "eV/\u212b", "eV/A", "ev/angstrom", "eV Å⁻¹"], ("eV", 1)),
        (["kcal/mol/Ang", "kcal/(mol*Å)", "kcal mol^-1 A^-1"], ("kcal/mol", 1)),
        (["kJ/mol/nm"], ("kJ/mol", 10)),
    ],
)
def test_units_of_force(spellings, parts):
    assert {parse_force_unit(spelling) for spelling in spellings} == {parts}


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"force_unit": "eV"}, "energy per length"), ({"force_unit": "eV/A"}, "Give it with --unit")],
)
def test_refusals(options, cause):
    with pytest.raises(MfjaxError, match=cause):
        mfjax.read(CASES / "forces_in_ev.xyz", levels="energy", **options)
