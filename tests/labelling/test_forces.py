"""Stored forces, against central differences of the stored energies."""

import numpy as np
import pytest
from ase import Atoms, units
from tblite.ase import TBLite

import mfjax
from mfjax import Dataset, MfjaxError
from mfjax.labelling.calculation import compiled
from mfjax.labelling.journal import Journal

WATER = np.array([[0.0, 0.0, 0.0], [0.0, 0.76, 0.59], [0.1, -0.80, 0.55]])
STEP = np.random.default_rng(0).normal(0, 1e-3, (3, 3))


def around(first=8):
    return Dataset.from_frames([first, 1, 1], [WATER, WATER + STEP, WATER - STEP])


def assert_consistent(data):
    labels = data.labels["energy"]
    work = 2 * (labels.forces[0] * STEP[None]).sum(axis=(1, 2))
    assert np.abs(work).min() > 1e-5
    np.testing.assert_allclose(work, labels.values[2] - labels.values[1], atol=2e-8, rtol=0)


@pytest.mark.parametrize("first", [8, pytest.param(7, marks=pytest.mark.slow)], ids=["water", "NH2"])
def test_forces_are_the_gradient_at_every_kind_of_level(first):
    levels = ["gfn1-xtb", "GFN2-xTB", *(f"{m}/6-31g" for m in ("hf", "pbe", "mp2", "ccsd", "ccsd(t)"))]
    assert_consistent(mfjax.label(around(first), levels, properties="forces", grid_level=0, workers=1))


@pytest.mark.slow
def test_so_are_those_of_the_compiled_scf(monkeypatch):
    monkeypatch.setattr(compiled, "WORK_PER_COMPILATION", 0)
    assert_consistent(mfjax.label(around(), "pbe/sto-3g", properties="forces", grid_level=0, workers=1))
    assert any(with_forces for *_, with_forces in compiled._compiled)


def test_tight_binding_equals_tblites_calculator_for_an_ion(tmp_path):
    frames = Dataset.from_frames([[8, 1, 1], [8, 1]], [WATER, WATER[:2]], charges=[1, -1])
    mfjax.label(frames, "gfn2-xtb", properties="forces", workers=1, output=tmp_path / "x.h5")
    labels = mfjax.read(tmp_path / "x.h5").labels["energy"]
    assert labels.levels == ("gfn2-xtb",)
    for row, (charge, multiplicity) in enumerate([(1, 2), (-1, 1)]):
        atoms = Atoms(
            *frames.frame(row), calculator=TBLite(charge=charge, multiplicity=multiplicity, verbosity=0)
        )
        assert labels.values[row, 0] * units.Hartree == pytest.approx(atoms.get_potential_energy(), abs=1e-5)
        np.testing.assert_allclose(
            labels.forces[row, 0, : len(atoms)] * units.Hartree, atoms.get_forces(), atol=1e-3
        )


@pytest.mark.parametrize(
    ("level", "options", "message"),
    [
        ("gfn2-xtb/sto-3g", {}, "basis of its own"),
        ("gfn2-xtb", {"properties": "excitation_1"}, "does not give excitation_1"),
        ("gfn2-xtb", {"hamiltonian": True}, "Only HF and DFT"),
    ],
)
def test_what_tight_binding_lacks_is_refused(level, options, message):
    with pytest.raises(MfjaxError, match=message):
        mfjax.label(around(), level, **options)


def test_forces_are_added_to_an_output_and_a_plan_goes_on_with_them(tmp_path):
    run = {"workers": 1, "output": tmp_path / "x.h5", "shuffle": False}
    mfjax.label(around(), "gfn2-xtb:2", **run)
    data = mfjax.label(around(), "gfn2-xtb:2", properties="forces", **run)
    assert data.labels["energy"].force_mask[:, 0].tolist() == [True, True, False]
    assert_consistent(mfjax.label(data, plan={"gfn2-xtb": ["2"]}, **run))
    assert mfjax.read(run["output"]).labels["energy"].force_mask.all()


def test_forces_outlive_a_kill_in_the_journal(tmp_path, monkeypatch):
    run = {"properties": "forces", "workers": 1, "output": tmp_path / "x.h5"}
    with monkeypatch.context() as patch:
        write = Journal.write
        patch.setattr(Journal, "write", lambda self, ledger: self.output.exists() or write(self, ledger))
        mfjax.label(around(), "gfn2-xtb", **run)
    statuses = []
    assert_consistent(
        mfjax.label(around(), "gfn2-xtb", progress=lambda _, text: statuses.append(text), **run)
    )
    assert statuses == ["0 of 0 jobs"]


def test_forces_do_not_join_another_solutions_energy():
    data = mfjax.label(around(), "gfn2-xtb", workers=1)
    data.labels["energy"].values[1] += 1e-3
    with pytest.warns(UserWarning, match="frame 1 at gfn2-xtb: its stored energy is not the one"):
        data = mfjax.label(data, "gfn2-xtb", properties="forces", workers=1)
    assert data.labels["energy"].force_mask[:, 0].tolist() == [True, False, True]
