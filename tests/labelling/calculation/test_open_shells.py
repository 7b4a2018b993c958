"""Radicals and heavy atoms, against PySCF."""

from dataclasses import replace

import numpy as np
import pytest
from pyscf import cc, gto, mp, scf
from scipy.spatial.transform import Rotation

import mfjax
from mfjax import Dataset, MfjaxError, dft
from mfjax.labelling.calculation.stability import softest_mode, stabilise

AMINO = [[0, 0, 0.1], [0, 0.8, -0.55], [0.1, -0.85, -0.5]]


def test_unrestricted_energies_and_spins_equal_pyscfs(tmp_path):
    frames = Dataset.from_frames([[7, 1, 1], [8, 1, 1], [1]], [AMINO, AMINO, AMINO[:1]])
    levels = ["hf/6-31g", "mp2/6-31g", "ccsd(t)/6-31g"]
    mfjax.label(frames, levels, auxbasis="none", workers=1, output=tmp_path / "data.h5")
    labels = mfjax.read(tmp_path / "data.h5").labels
    reference = scf.UHF(gto.M(atom=list(zip("NHH", AMINO, strict=True)), basis="6-31g", spin=1, verbose=0))
    cluster = cc.CCSD(reference.run(conv_tol=1e-12)).run(conv_tol=1e-10)
    expected = [reference.e_tot, mp.MP2(reference).run().e_tot, cluster.e_tot + cluster.ccsd_t()]
    np.testing.assert_allclose(labels["energy"].values[0], expected, atol=1e-7, rtol=0)
    np.testing.assert_allclose(labels["energy"].values[2], -0.498232911, atol=1e-8)
    spins = np.repeat([[reference.spin_square()[0]], [0], [0.75]], 3, axis=1)
    np.testing.assert_allclose(labels["spin_squared"].values, spins, atol=1e-5)


def test_a_saddle_point_is_left_for_the_minimum():
    """The symmetric solution of triplet oxygen is no minimum once the bond is stretched."""
    frames = Dataset.from_frames([8, 8], [[[0, 0, 0], [0, 0, 1.6]]], spins=2)
    solver = scf.UHF(dft.molecule(frames, 0, "sto-3g")).run(conv_tol=1e-11)
    (aa, ab, bb), (b_aa, b_ab, b_bb) = solver.TDA().get_ab()
    sizes = [block.shape[0] * block.shape[1] for block in (aa, bb)]
    across = (ab + b_ab).reshape(sizes)
    dense = np.block(
        [[(aa + b_aa).reshape(sizes[0], -1), across], [across.T, (bb + b_bb).reshape(sizes[1], -1)]]
    )
    assert softest_mode(solver)[0] == pytest.approx(np.linalg.eigvalsh(dense)[0], abs=1e-6)
    saddle, label = solver.e_tot, mfjax.label(frames, "hf/sto-3g", auxbasis="none", workers=1)
    stabilise(solver)
    assert solver.stability(return_status=True)[2]
    assert label.labels["energy"].values[0, 0] == pytest.approx(solver.e_tot, abs=1e-7)
    assert solver.e_tot < saddle - 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("compiled", [False, True])
def test_half_filled_degenerate_orbitals_converge_however_they_lie(compiled, monkeypatch):
    monkeypatch.setattr(
        "mfjax.labelling.calculation.compiled.WORK_PER_COMPILATION", 0 if compiled else np.inf
    )
    bonds = 0.97 * Rotation.random(3, rng=0).as_matrix()[:, 2]
    frames = Dataset.from_frames([8, 1], [[[0, 0, 0], bond] for bond in [[0, 0, 0.97], *bonds]])
    labels = mfjax.label(frames, "b3lyp/6-31g", grid_level=2, workers=1).labels
    assert np.ptp(labels["energy"].values) < 5e-5
    np.testing.assert_allclose(labels["spin_squared"].values, 0.752, atol=1e-3)


@pytest.mark.parametrize("options", [{"hamiltonian": True}, {"properties": "excitation_1"}])
def test_what_is_stored_for_closed_shells_alone_is_refused_at_once(options):
    with pytest.raises(MfjaxError, match="open-shell"):
        mfjax.label(Dataset.from_frames([7, 1, 1], [AMINO]), "hf/sto-3g", **options)


def test_core_potentials_come_with_the_basis_and_are_recorded(tmp_path):
    frames = Dataset.from_frames([[1, 1], [53, 1]], [[[0, 0, 0], [0, 0, r]] for r in (0.74, 1.6)])
    options = {"auxbasis": "none", "workers": 1, "shuffle": False, "output": tmp_path / "data.h5"}
    assert mfjax.label(frames, "hf/def2-svp:1", **options).theory[0].ecp is None
    mfjax.label(frames, "hf/def2-svp", **options)
    data = mfjax.read(tmp_path / "data.h5")
    assert str(data.theory[0]) == "hf/def2-svp (exact integrals, core potentials def2-svp)"
    mol = gto.M(atom="I 0 0 0; H 0 0 1.6", basis="def2-svp", ecp={"I": "def2-svp"}, verbose=0)
    assert data.labels["energy"].values[1, 0] == pytest.approx(mol.RHF().kernel(), abs=1e-7)
    with pytest.raises(MfjaxError, match="lack the core potentials"):
        mfjax.label(
            replace(data, theory=(replace(data.theory[0], ecp=None),)), "hf/def2-svp", auxbasis="none"
        )


def test_a_radical_neither_repeats_finished_jobs_nor_fails_the_inspection():
    frames, done = Dataset.from_frames([[8, 1, 1], [7, 1, 1]], [AMINO, AMINO]), []
    first = mfjax.label(frames, "hf/sto-3g:1", shuffle=False, workers=1)
    data = mfjax.label(first, "hf/sto-3g", workers=1, progress=lambda _, status: done.append(status))
    assert done[-1] == "1 of 1 jobs"
    assert [found.name for found in mfjax.inspect(data)] == ["energy"]


def test_the_electrons_of_a_core_potential_count_in_their_dipole():
    frames, levels = Dataset.from_frames([53, 9], [[[0, 0, 0], [0, 0, 1.9]]]), ["hf/3-21g", "hf/def2-svp"]
    data = mfjax.label(frames, levels, properties="electronic_dipole", auxbasis="none", workers=1)
    assert np.ptp(data.labels["electronic_dipole"].values) < 0.5
