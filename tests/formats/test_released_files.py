"""What earlier code stored, with the answers that it gave. Never edit or regenerate these files."""

import json
import shutil

import numpy as np
import pytest
from ase import Atoms
from pyscf import gto

import mfjax
from mfjax import hamiltonian
from mfjax import multifidelity as mf

WATER = Atoms("OHH", [[0, 0, 0.1], [0, 0.8, -0.5], [0, -0.75, -0.45]])


@pytest.mark.parametrize("name", ["forces", "inducing"])
def test_a_kernel_model_of_format_1_gives_its_energy_error_bar_and_forces(name, stored, tmp_path):
    answers = json.loads((stored / "kernel_model_1_answers.json").read_text())[name]
    mf.load(stored / f"kernel_model_1_{name}.h5").save(tmp_path / "again.h5")
    for path in (stored / f"kernel_model_1_{name}.h5", tmp_path / "again.h5"):
        model = mf.load(path)
        assert {"forces": "22 with forces", "inducing": "24 points"}[name] in repr(model)
        (prediction,), (std,) = model.predict(WATER, return_std=True)
        assert prediction == pytest.approx(answers["prediction"], abs=1e-8)
        assert std == pytest.approx(answers["std"], rel=1e-2)
        forces = mf.Calculator(model).get_forces(WATER)
        np.testing.assert_allclose(forces, answers["forces_in_ev"], atol=1e-6)


@pytest.mark.parametrize("name", ["molecule", "mixture"])
def test_a_kernel_model_of_format_3_gives_its_answers(name, stored):
    """Each has every component of the sum, so the files pin their features and widths."""
    answers = json.loads((stored / "kernel_model_3_answers.json").read_text())[name]
    frame = Atoms(answers["numbers"], answers["positions"])
    (prediction,), (std,) = mf.load(stored / f"kernel_model_3_{name}.h5").predict(frame, return_std=True)
    assert prediction == pytest.approx(answers["prediction"], abs=1e-8)
    assert std == pytest.approx(answers["std"], rel=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["replay", "paper"])
def test_a_run_goes_on_from_a_checkpoint_of_format_1(method, stored, tmp_path):
    """It was saved after 21 of 40 steps. The answer is that of the network with which the run ended."""
    shutil.copytree(stored / f"checkpoint_1_{method}", tmp_path / "run")
    frames, statuses = mfjax.read(stored / "checkpoint_1_frames.h5"), []
    net, history = hamiltonian.train(
        frames[:3],
        frames[3:],
        steps=40,
        method=method,
        checkpoint=tmp_path / "run",
        progress=lambda _, status: statuses.append(status),
    )
    assert next(status for status in statuses if status.startswith("step")).startswith("step 22,")
    assert history.steps == 40 and not net.loop
    mol = gto.M(atom=list(zip(WATER.symbols, WATER.positions, strict=True)), basis="sto-3g")
    # Another CPU rounds those 19 steps differently.
    assert (
        np.abs(net.predict(mol, refine=0) - np.load(stored / "checkpoint_1_answers.npz")[method]).mean()
        < 5e-5
    )
