"""Datasets written as extended xyz, read by ASE and by mfjax."""

from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import units

import mfjax
from mfjax import Dataset, Labels, MfjaxError

LEVELS = ["hf/6-31+g*", "ccsd(t)/cc-pvdz"]


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    ids = ['a "b" = c', "007"]
    frames = Dataset.from_frames([[8, 1, 1], [8, 1]], [np.eye(3), np.eye(2, 3)], ids=ids, charges=[0, -1])
    forces = random.normal(size=(2, 2, 3, 3)) * (frames.numbers > 0)[:, None, :, None]
    forces[1, 1] = np.nan
    energy = Labels.from_array([[-76.0, -76.25], [-75.4, np.nan]], LEVELS, unit="hartree", forces=forces)
    gap = Labels.from_array([[0.3], [0.2]], LEVELS[:1], unit="hartree")
    return frames.with_labels("energy", energy).with_labels("gap", gap)


def test_ase_finds_the_target_in_ev_and_mace_its_default_keys(data, tmp_path):
    mfjax.write(data, tmp_path / "out.extxyz")
    water, ion = ase.io.read(tmp_path / "out.extxyz", ":")
    assert water.get_potential_energy() == water.info["REF_energy"] == pytest.approx(-76.25 * units.Hartree)
    for forces in (water.get_forces(), water.arrays["REF_forces"]):
        np.testing.assert_allclose(forces, data.labels["energy"].forces[0, 1] * units.Hartree, atol=1e-7)
    assert (
        ion.calc is None
        and ion.info["charge"] == -1
        and ion.info["gap"] == pytest.approx(0.2 * units.Hartree)
    )


def test_it_reads_back_whole(data, tmp_path):
    mfjax.write(data, tmp_path / "out.xyz")
    keys = "hf_6_31pgs_energy,ccsd_t_cc_pvdz_energy"
    again = mfjax.read(tmp_path / "out.xyz", levels=keys, unit="hartree", forces=True)
    assert again.ids == data.ids and again.charges.tolist() == [0, -1]
    for name in ("values", "forces"):
        np.testing.assert_allclose(*(getattr(d.labels["energy"], name) for d in (again, data)), atol=1e-9)


def test_energies_of_no_known_unit_are_refused(data, tmp_path):
    with pytest.raises(MfjaxError, match="not stated"):
        mfjax.write(
            data.with_labels("energy", replace(data.labels["energy"], unit=None)), tmp_path / "out.xyz"
        )
    assert not list(tmp_path.iterdir())


def test_it_replaces_only_its_own_kind(data, tmp_path):
    path = tmp_path / "out.extxyz"
    mfjax.write(data, path)
    mfjax.write(data[:1], path)
    ase.io.write(path, ase.io.read(path, ":"))
    with pytest.raises(MfjaxError, match="another program's data"):
        mfjax.write(data, path)
