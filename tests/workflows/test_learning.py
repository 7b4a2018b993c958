"""`learn`, with a formula standing in for the jobs, and once with PySCF."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ase import units
from ase.build import molecule
from ase.calculators.morse import MorsePotential
from ase.md.langevin import Langevin

import mfjax
from mfjax import Dataset, Labels, MfjaxError
from mfjax import multifidelity as mf
from mfjax.cli import app

STIFFNESS, PRICES = {"low": 2.1, "high": 2.0}, {"low": 1.0, "high": 30.0}


def springs(level):
    return MorsePotential(epsilon=3.0, r0=1.0, rho0=STIFFNESS[level], rcut1=9, rcut2=10)


class Laboratory:
    """Labels with Morse springs between all atoms, in eV, and lists its jobs."""

    def __init__(self, *, forces=False, failing=(), dies_after=np.inf):
        self.forces, self.failing, self.dies_after, self.jobs = forces, failing, dies_after, []

    def __call__(self, data, jobs):
        if len(self.jobs) > self.dies_after:
            raise KeyboardInterrupt
        old, shape = data.labels.get("energy"), (len(data), 2)
        values = old.values.copy() if old else np.full(shape, np.nan)
        forces = old.forces.copy() if old and old.forces is not None else np.full((*shape, 3, 3), np.nan)
        for level, ids in jobs.items():
            for frame in ids:
                self.jobs.append((frame, level))
                cell, atoms = (data.ids.index(frame), list(PRICES).index(level)), molecule("H2O")
                atoms.positions, atoms.calc = data.positions[cell[0]], springs(level)
                if frame not in self.failing:
                    values[cell], forces[cell] = atoms.get_potential_energy(), atoms.get_forces()
        options = {"unit": "eV", "costs": list(PRICES.values()), "forces": forces if self.forces else None}
        return data.with_labels("energy", Labels.from_array(values, list(PRICES), **options))


def waters(count, seed):
    shifts = np.random.default_rng(seed).uniform(-0.15, 0.15, (count, 3, 3))
    return Dataset.from_frames([8, 1, 1], molecule("H2O").positions[None] + shifts)


def learn(frames=None, labeller=None, **options):
    frames = waters(120, 0) if frames is None else frames
    options = {"descriptor": "inverse-distances", "labeller": labeller or Laboratory()} | options
    return mfjax.learn(frames, "low,high", **options)


@pytest.fixture(scope="module")
def whole():
    return learn(error=2e-4)


def test_it_stops_near_the_asked_error_and_reports_each_round(whole):
    test = Laboratory()(frames := waters(60, 1), {"high": frames.ids})
    error = np.abs(whole.model.predict(test) - test.labels["energy"].values[:, 1]).mean()
    assert whole.reached and error < 4e-4 and whole.model.counts["high"] < 40
    table = whole.table()
    assert len(table) > 1 and (table["error"][:-1] > 2e-4).all() and table["seconds"].is_monotonic_increasing
    assert (
        table["seconds"].iloc[-1] == whole.model.cost == table["low"].iloc[-1] + 30 * table["high"].iloc[-1]
    )
    assert "within 0.0002 eV" in repr(whole)
    np.testing.assert_array_equal(whole.plot().axes[0].lines[0].get_ydata(), table["error"])


def test_a_budget_covers_the_pilot_and_is_used_but_not_passed():
    fractions = []
    found = learn(budget=900, error=1e-12, progress=lambda fraction, _: fractions.append(fraction))
    assert 850 < found.model.cost <= 900 and not found.reached and fractions[-1] == 1
    assert found.outcome == "The error is still above 1e-12 eV. The budget is spent."
    with pytest.raises(MfjaxError, match="smallest pilot"):
        learn(budget=120)


def test_a_killed_run_goes_on_and_repeats_no_job(whole, tmp_path):
    first, second = Laboratory(dies_after=10), Laboratory()
    with pytest.raises(KeyboardInterrupt):
        learn(labeller=first, error=2e-4, data=tmp_path / "data.h5")
    found = learn(labeller=second, error=2e-4, data=tmp_path / "data.h5")
    assert first.jobs and second.jobs and not set(first.jobs) & set(second.jobs)
    assert found.model.counts == whole.model.counts and found.rounds[-1].seconds == whole.rounds[-1].seconds
    for other in (
        waters(120, 1),
        found.data.with_labels("energy", found.data.labels["energy"].to("hartree")),
    ):
        with pytest.raises(MfjaxError, match="other frames or labels"):
            learn(other, error=2e-4, data=tmp_path / "data.h5")


def test_a_frame_that_fails_is_not_asked_for_again_and_the_frames_may_run_out():
    laboratory = Laboratory(failing=("0", "1", "2", "3"))
    found = learn(waters(24, 0), laboratory, error=1e-12)
    assert len(set(laboratory.jobs)) == len(laboratory.jobs)
    assert found.model.counts["high"] == 20 and found.outcome.endswith("Add frames.")


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (waters(30, 0), {"error": 1, "descriptor": "soap", "labeller": pytest.fail}, "no descriptor"),
        (waters(30, 0), {}, "positive error"),
        (waters(30, 0), {"error": 0}, "positive error"),
        (waters(1, 0), {"error": 1}, "--dynamics"),
        (waters(1, 0), {"error": 1, "dynamics": -3}, "temperature"),
        (waters(1, 0), {"error": 1, "dynamics": 300, "property": "excitation_1"}, "energies and forces"),
        (replace(waters(2, 0), charges=np.array([0, 2])), {"error": 1, "dynamics": 300}, "one molecule"),
    ],
)
def test_refusals(frames, options, message):
    with pytest.raises(MfjaxError, match=message):
        learn(frames, **options)


def test_a_level_that_always_fails_stops_the_pilot_after_a_few_jobs():
    laboratory = Laboratory(failing=waters(120, 0).ids)
    with pytest.raises(MfjaxError, match="No job at low has given a label"):
        learn(labeller=laboratory, budget=1e6)
    assert len(laboratory.jobs) == 18


def test_added_frames_are_taken_up_and_forces_are_computed_where_they_lack(tmp_path):
    options = {"error": 1e-12, "data": tmp_path / "data.h5"}
    assert learn(waters(120, 0)[:14], **options).outcome.endswith("Add frames.")
    laboratory = Laboratory()
    assert learn(waters(120, 0)[:16], laboratory, **options).model.counts["high"] == 16
    assert {frame for frame, _ in laboratory.jobs} == {"14", "15"}
    found = learn(waters(120, 0)[:16], Laboratory(forces=True), property="Force", **options | {"error": 1})
    assert found.model.record.n_forces == sum(found.model.counts.values()) >= 16


def test_reversed_levels_are_refused_before_any_job():
    with pytest.raises(MfjaxError, match="higher level"):
        mfjax.learn(waters(30, 0), "ccsd(t)/cc-pvtz,hf/sto-3g", error=1, labeller=pytest.fail)


@pytest.mark.slow
def test_one_structure_gives_a_potential_that_holds_in_a_longer_run():
    atoms = molecule("H2O")
    atoms.positions = [[0, 0, 0], [1, 0, 0], [0.5, 0.87, 0]]
    found = learn(atoms, Laboratory(forces=True), dynamics=600, budget=700)
    assert len(found.data) > 20 and found.model.record.n_forces == sum(found.model.counts.values())
    atoms.calc, misses = mf.Calculator(found.model), []
    run = Langevin(
        atoms, units.fs, temperature_K=600, friction=0.1, fixcm=False, rng=np.random.default_rng(1)
    )
    for _ in range(100):
        run.run(30)
        misses.append(np.abs(atoms.get_forces() - springs("high").get_forces(atoms.copy())).mean())
    assert np.mean(misses) < min(3 * found.rounds[-1].force_error, 5e-3)


@pytest.mark.slow
def test_the_command_labels_with_pyscf_and_finds_its_labels_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mfjax.write(waters(60, 0), "frames.extxyz")
    line = "learn frames.extxyz --level gfn2 --level MP2/6-31G --error 1e-4 --workers 1 --timeout 0 -o m.h5"
    app(line.split(), standalone_mode=False)
    assert "within 0.0001 hartree" in capsys.readouterr().out and mf.load("m.h5").target == "mp2/6-31g"
    costs = mfjax.read("m.data.h5").labels["energy"].costs
    Path("m.h5").unlink()
    app(line.split(), standalone_mode=False)
    known = np.isfinite(costs)
    np.testing.assert_array_equal(mfjax.read("m.data.h5").labels["energy"].costs[known], costs[known])
    assert mf.load("m.h5").error < 1e-4
