"""Forces that contradict their energies are refused with the cause, and sound ones never are."""

import re
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.emt import EMT

import mfjax
from mfjax import Dataset, Labels, MfjaxError
from mfjax import multifidelity as mf
from mfjax.multifidelity.checks.forces import check_forces
from mfjax.workflows.inspection_tables import level_table

KCAL = units.kcal / units.mol
PUBLIC = {
    "rmd17/ethanol_train_01.xyz": "eV",
    "rmd17/malonaldehyde_train_01.xyz": "eV",
    "rmd17/uracil_train_01.xyz": "eV",
    "md22/md22_Ac-Ala3-NHMe_5frames.xyz": "kcal/mol",
    "h2co/h2co_B3LYP_cc-pVDZ_4001.npz": "eV",
    "h2co/h2co_mp2_avtz_4001.npz": "eV",
    "h2co/h2co_ccsdt_avtz_4001.npz": "eV",
    "ethanol_ccsdt/ethanol_ccsd_t-train.npz": "kcal/mol",
    "formats/md17_ethanol_sgdml.npz": "kcal/mol",
}


def labelled(numbers, positions, energies, forces, unit):
    frames = Dataset.from_frames(numbers, positions)
    padded = np.array([np.pad(f, [(0, frames.numbers.shape[1] - len(f)), (0, 0)]) for f in forces])
    labels = Labels.from_array(np.reshape(energies, (-1, 1)), ["e"], unit=unit, forces=padded[:, None])
    return frames.with_labels("energy", labels)


def from_atoms(frames, energies, unit):
    numbers, positions = [a.numbers for a in frames], [a.positions for a in frames]
    return labelled(numbers, positions, energies, [a.get_forces() for a in frames], unit)


def public(folder, name, count):
    if name.endswith(".xyz"):
        frames = ase.io.read(folder / name, f":{count}")
        return from_atoms(frames, [a.info["Energy"] for a in frames], PUBLIC[name])
    with np.load(folder / name) as file:
        numbers = (file["z"] if "z" in file else file["Z"][0]).astype(int)
        return labelled(numbers, *(file[key][:count] for key in "REF"), PUBLIC[name])


def changed(data, change, **fields):
    labels = data.labels["energy"]
    return data.with_labels("energy", replace(labels, forces=change(labels.forces), **fields))


def check(data):
    check_forces(data.bare(), data.labels["energy"])


@pytest.fixture(scope="module")
def water(sample):
    return sample(["H2O"], (20, 20, 20), forces=(20, 20, 12))


@pytest.mark.parametrize(
    ("factor", "unit", "words"),
    [
        (-1, None, "gradients, a factor of -1: pass --gradients "),
        (units.Bohr, None, "per bohr, a factor of 0.529: .* --unit hartree --force-unit hartree/bohr "),
        (units.Hartree, None, "a factor of 27.2: .* --unit hartree --force-unit eV/angstrom "),
        (-units.Bohr, "hartree", "-0.529: pass --gradients --force-unit hartree/bohr "),
        (units.Hartree / KCAL, "hartree", "628: pass --force-unit kcal/mol/angstrom "),
        (41.84, "kcal/mol", "41.8: pass --force-unit kJ/mol/nm "),
        (units.Bohr / units.Hartree, "eV", "0.0194: pass --force-unit hartree/bohr "),
        (3, "hartree", r"about 3(\.0\d)? times .* Check their sign and unit"),
        (0, "hartree", "all zero"),
    ],
)
def test_a_wrong_sign_or_unit_at_one_level_is_named(factor, unit, words, water):
    data = changed(water, lambda forces: forces * np.reshape([1, factor, 1], (1, 3, 1, 1)), unit=unit)
    with pytest.raises(MfjaxError, match=f"forces at mid .*{words}.*--allow forces"):
        mf.fit(data)
    assert "forces at mid" in mfjax.inspect(data)[0].fault
    with mfjax.allowing("forces"):
        assert mfjax.inspect(data)[0].fault is None


@pytest.mark.parametrize("factor", [-1, units.Bohr, units.Hartree, -units.Bohr])
def test_the_advised_options_give_the_true_forces(factor, water, tmp_path):
    truth, path = water.labels["energy"], tmp_path / "water.extxyz"
    frames = [Atoms(*water.frame(row), info={"e": truth.values[row, 0]}) for row in range(len(water))]
    for atoms, forces in zip(frames, truth.forces[:, 0], strict=True):
        atoms.arrays["e_forces"] = factor * forces
    ase.io.write(path, frames)
    fault = mfjax.inspect(mfjax.read(path, levels="e", forces=True))[0].fault
    advice = re.search(r"to mfjax.read, (.*?)\)", fault)[1]
    options = {name: text or True for name, text in re.findall(r'(\w+)=(?:True|"(.*?)")', advice)}
    mended = mfjax.read(path, levels="e", forces=True, **options)
    assert mfjax.inspect(mended)[0].fault is None
    np.testing.assert_allclose(mended.labels["energy"].forces[:, 0], truth.forces[:, 0], atol=1e-7)


def test_inspect_counts_the_forces(water):
    (found,) = mfjax.inspect(water)
    assert found.fault is None and "high: 20 labels, 12 with forces" in repr(found)
    table = level_table(found)
    assert [row[table.header.index("With forces")] for row in table.rows] == ["20", "20", "12"]


@pytest.mark.parametrize("change", [lambda f: f[::-1], lambda f: f[:, :, [0, 2, 1]], lambda f: f[..., ::-1]])
def test_forces_of_other_frames_atoms_or_axes_are_refused(change, water):
    with pytest.raises(MfjaxError, match="other frames, another order of the atoms"):
        check(changed(water[:12], change))


def test_a_mixture_with_isomers_in_any_order_and_orientation():
    random, frames = np.random.default_rng(0), []
    for name in 4 * ["CH3CH2OH", "CH3OCH3", "CH3CHO", "CH2OCH2", "H2O", "NH3", "N2", "O"]:
        atoms = molecule(name)
        atoms = atoms[random.permutation(len(atoms))]
        atoms.rattle(0.04, rng=random)
        atoms.rotate(random.uniform(0, 360), random.normal(size=3))
        atoms.calc = EMT()
        frames.append(atoms)
    data = from_atoms(frames, [atoms.get_potential_energy() for atoms in frames], "eV")
    check(data)
    with pytest.raises(MfjaxError, match="--force-unit eV/bohr"):
        check(changed(data, lambda forces: forces * units.Bohr))


@pytest.mark.parametrize("unit", ["hartree", None])
def test_the_noise_at_optimised_geometries_is_no_fault(unit, water):
    random = np.random.default_rng(0)
    check(changed(water, lambda forces: random.normal(0, 1e-4, forces.shape) + 0 * forces, unit=unit))


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_public_data_passes_at_any_size(name, shared_data):
    data, random = public(shared_data, name, 200), np.random.default_rng(0)
    for size in (3, 4, 5, 7, 10, 20):
        check(data[:size])
        check(data[random.permutation(len(data))[:size]])
    check(data)


@pytest.mark.parametrize("name", ["rmd17/ethanol_train_01.xyz", "rmd17/uracil_train_01.xyz"])
def test_faults_show_in_twenty_uncorrelated_frames(name, shared_data):
    data = public(shared_data, name, 20)
    for change, words in {
        lambda forces: forces * units.Bohr: "--force-unit eV/bohr",
        lambda forces: -forces * units.Bohr / units.Hartree: "--gradients --force-unit hartree/bohr",
        lambda forces: forces[::-1]: "other frames",
    }.items():
        with pytest.raises(MfjaxError, match=words):
            check(changed(data, change))


@pytest.mark.parametrize("factor", [-1, units.Bohr, 0])
def test_a_fault_in_one_stretch_of_a_file_is_refused(factor):
    random, frames = np.random.default_rng(0), [molecule("H2O") for _ in range(64)]
    for atoms in frames:
        atoms.positions += random.normal(0, 0.05, (3, 3))
        atoms.calc = EMT()
    data = from_atoms(frames, [atoms.get_potential_energy() for atoms in frames], "eV")
    check(data)
    scales = np.where(np.arange(64) < 48, 1, factor)[:, None, None, None]
    with pytest.raises(MfjaxError, match="of frames 48 to 63"):
        check(changed(data, lambda forces: scales * forces))
