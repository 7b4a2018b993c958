"""Float32 happens only on request, and then gives sound results."""

import jax
import numpy as np
import pytest
from pyscf import gto

import mfjax
from mfjax import Level, MfjaxError, dft
from mfjax import multifidelity as mf


@pytest.mark.slow
def test_a_fit_chooses_its_ridge_and_keeps_the_digits_of_total_energies(tmp_path):
    lengths = np.random.default_rng(0).uniform(0.6, 1.6, 120)
    energies = (1 - np.exp(-np.outer(lengths - 0.74, [1.8, 1.9]))) ** 2 * 0.17 - 40_000
    frames = mfjax.Dataset.from_frames([1, 1], [[[0, 0, 0], [0, 0, r]] for r in lengths])
    data = frames[:100].with_labels("energy", mfjax.Labels.from_array(energies[:100], ["low", "high"]))
    exact = mf.fit(data, "mfml", kernel="gaussian", sizes=(100, 30))
    with mfjax.float32():
        mf.fit(data, "mfml", kernel="gaussian", sizes=(100, 30)).save(tmp_path / "model.h5")
        model = mf.load(tmp_path / "model.h5")
        predictions = model.predict(frames[100:])
        with pytest.raises(MfjaxError, match="fitted in float64"):
            exact.predict(frames)
        with pytest.raises(MfjaxError, match=r"inducing points needs .* float64"):
            mf.fit(data, inducing=50)
        assert mf.fit(data, preset="paper", sizes=(100, 30)).ridge > 1e-5
    assert 1e-5 < model.ridge < 1e-3 and exact.ridge < 1e-8 and "float32" in repr(model)
    assert np.abs(predictions - energies[100:, 1]).mean() < 2e-4  # float32 steps by 4e-3 there
    np.testing.assert_allclose(model.predict(frames[100:]), predictions, rtol=0, atol=2e-5)
    with jax.enable_x64(False), pytest.raises(MfjaxError, match="needs float64"):
        model.predict(frames)


def test_constants_follow_the_precision_into_the_block_and_out_of_it():
    places, third = np.arange(2), np.full(2, 1 / 3)
    scale = jax.jit(lambda x: x[places] * third)
    assert scale(np.ones(2))[0] == 1 / 3
    with mfjax.float32():
        assert scale(np.ones(3)).dtype == np.float32
    assert scale(np.ones(4))[0] == 1 / 3


@pytest.mark.slow
@pytest.mark.parametrize("method", ["pbe", "cam-b3lyp"])
def test_the_scf_stays_near_pyscf(method):
    mol = gto.M(atom="O 0 0 0.1; H 0 0.76 -0.5; H 0 -0.76 -0.5", basis="6-31g", verbose=0)
    solver = dft.mean_field(mol, Level.parse(f"{method}/6-31g", grid_level=0)).run(conv_tol=1e-11)
    with mfjax.float32():
        solution = dft.scf(dft.System.from_pyscf(solver))
    assert solution.converged and solution.fock.dtype == np.float32
    assert np.abs(solution.fock - solver.get_fock()).mean() < 1e-5
    assert abs(float(solution.energy) - solver.e_tot) < 2e-4
