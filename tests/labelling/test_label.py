import numpy as np
import pytest
from pyscf import cc, dft, gto, mp, scf, tdscf

import mfjax
from mfjax import Dataset, MfjaxError

WATER = np.array([[0.0, 0.0, 0.0], [0.0, 0.76, 0.59], [0.1, -0.76, 0.55]])


def waters(count=1):
    return Dataset.from_frames([8, 1, 1], [WATER * (1 + 0.01 * row) for row in range(count)])


def hydrogens(lengths):
    return Dataset.from_frames([1, 1], [[[0, 0, 0], [0, 0, length]] for length in lengths])


def water_molecule(basis):
    return gto.M(atom=list(zip("OHH", WATER, strict=True)), basis=basis, verbose=0)


def test_wavefunction_energies_equal_pyscf():
    data = mfjax.label(waters(), ["hf/6-31g", "mp2/6-31g", "CCSD(T)/6-31G"], auxbasis="none", workers=1)
    reference = scf.RHF(water_molecule("6-31g")).run(conv_tol=1e-12)
    cluster = cc.CCSD(reference).run(conv_tol=1e-10)
    expected = [reference.e_tot, mp.MP2(reference).run().e_tot, cluster.e_tot + cluster.ccsd_t()]
    energy = data.labels["energy"]
    np.testing.assert_allclose(energy.values[0], expected, atol=2e-7, rtol=0)
    assert energy.unit == "hartree"
    assert (energy.costs > 0).all()


def test_fock_matrix_and_dipole_equal_pyscf_wherever_the_molecule_is():
    frames = Dataset.from_frames([8, 1, 1], [WATER, WATER + 5.0])
    data = mfjax.label(
        frames, "pbe/sto-3g", properties="electronic_dipole", hamiltonian=True, grid_level=1, workers=1
    )
    mol = water_molecule("sto-3g")
    reference = dft.RKS(mol, xc="pbe").density_fit(auxbasis="def2-universal-jkfit")
    reference.grids.level = 1
    reference.run(conv_tol=1e-12)
    centre = np.average(mol.atom_coords(), axis=0, weights=[15.999, 1.008, 1.008])
    electronic = reference.dip_moment(unit="au", verbose=0) - mol.atom_charges() @ (
        mol.atom_coords() - centre
    )
    np.testing.assert_allclose(
        data.labels["electronic_dipole"].values, 2.541746 * np.linalg.norm(electronic), atol=1e-4
    )
    np.testing.assert_allclose(data.hamiltonians["pbe/sto-3g"][1], reference.get_fock(), atol=1e-6)
    assert data.level("PBE/STO3G").grid_level == 1


@pytest.mark.parametrize("tda", [True, False])
def test_excitations_equal_the_dense_eigenvalues(tda):
    wanted = ["excitation_1", "excitation_2"]
    data = mfjax.label(waters(), "hf/6-31g", properties=wanted, tda=tda, auxbasis="none", workers=1)
    a, b = (m.reshape(40, 40) for m in tdscf.TDHF(scf.RHF(water_molecule("6-31g")).run()).get_ab())
    expected = np.linalg.eigvalsh(a) if tda else np.sqrt(np.sort(np.linalg.eigvals((a - b) @ (a + b)).real))
    np.testing.assert_allclose([data.labels[name].values[0, 0] for name in wanted], expected[:2], atol=1e-6)


@pytest.mark.slow
def test_subsets_are_nested_and_a_pool_gives_each_frame_its_own_label():
    frames, levels = hydrogens(np.linspace(0.6, 1.0, 8)), ["hf/sto-3g", "hf/6-31g:4", "mp2/6-31g:2"]
    energy = mfjax.label(frames, levels, workers=2).labels["energy"]
    assert energy.mask.sum(axis=0).tolist() == [8, 4, 2]
    assert (energy.mask[:, :-1] >= energy.mask[:, 1:]).all()
    alone = mfjax.label(frames, levels, workers=1).labels["energy"]
    np.testing.assert_allclose(energy.values, alone.values, atol=1e-9)


def test_an_unconverged_job_leaves_a_gap(tmp_path):
    # Symmetry alone fixes the orbitals of H2 in a minimal basis, so two cycles are enough for it.
    frames = Dataset.from_frames([[1, 1], [8, 1, 1]], [[[0, 0, 0], [0, 0, 0.7]], WATER], ids=["easy", "hard"])
    with pytest.warns(UserWarning, match="frame hard at hf/sto-3g: the SCF did not converge"):
        data = mfjax.label(frames, "hf/sto-3g", hamiltonian=True, max_cycles=2, workers=1)
    assert data.labels["energy"].mask[:, 0].tolist() == [True, False]
    assert data.hamiltonians["hf/sto-3g"].mask.tolist() == [True, False]
    with pytest.raises(MfjaxError, match="1 of 1 jobs failed"):
        mfjax.label(frames[1], "hf/sto-3g", max_cycles=2, workers=1, output=tmp_path / "data.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["data.h5.failures.csv"]
    assert "hard,hf/sto-3g,the SCF did not converge" in (tmp_path / "data.h5.failures.csv").read_text()
    mfjax.label(frames[1], "hf/sto-3g", workers=1, output=tmp_path / "data.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["data.h5"]


def test_an_interrupted_campaign_keeps_its_jobs_and_carries_on(tmp_path):
    frames, statuses = hydrogens([0.6, 0.7, 0.8, 0.9]), []
    options = {"hamiltonian": True, "workers": 1, "output": tmp_path / "data.h5"}

    def interrupt(fraction, status):
        if fraction == 3 / 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mfjax.label(frames, "hf/sto-3g", progress=interrupt, **options)
    mfjax.label(frames, "HF/STO3G", progress=lambda _, status: statuses.append(status), **options)
    assert statuses == ["0 of 1 jobs", "1 of 1 jobs"]
    stored = mfjax.read(tmp_path / "data.h5")
    assert stored.labels["energy"].mask.all()
    assert stored.hamiltonians["hf/sto-3g"].mask.all()

    with pytest.raises(MfjaxError, match="already holds other data"):
        mfjax.label(frames[:2], "hf/sto-3g", **options)
    mfjax.label(frames, "hf/sto-3g:2", workers=1, output=tmp_path / "fewer.h5")
    with pytest.raises(MfjaxError, match="already holds other data"):
        mfjax.label(mfjax.label(frames, "hf/sto-3g", workers=1), "mp2/sto-3g", output=tmp_path / "fewer.h5")
    with pytest.raises(MfjaxError, match="already holds hf/sto-3g"):
        mfjax.label(frames, "hf/sto-3g", auxbasis="none", **options)


def test_a_structure_file_is_never_taken_for_the_output(tmp_path):
    path, text = tmp_path / "frames.xyz", "2\n\nH 0 0 0\nH 0 0 0.7\n"
    path.write_text(text)
    with pytest.raises(MfjaxError, match=r"not written as \.xyz"):
        mfjax.label(mfjax.read(path), "hf/sto-3g", output=path)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("levels", "options", "cause"),
    [
        ("pbe", {}, "METHOD/BASIS"),
        ("pbee/sto-3g", {}, "not a method"),
        ("pbe/def2-svq", {}, "no basis 'def2-svq'"),
        ("pbe/sto-3g:2", {}, "from 1 to the 1 frames"),
        (["pbe/sto-3g", "PBE/sto3g"], {}, "listed twice"),
        ("pbe/sto-3g", {"auxbasis": "jfitt"}, "no auxiliary basis"),
        ("pbe/sto-3g", {"properties": ["homo"]}, "Cannot compute 'homo'"),
        ("mp2/sto-3g", {"properties": ["excitation_1"]}, "does not give excitation_1"),
        ("mp2/sto-3g", {"hamiltonian": True}, "Only HF and DFT"),
    ],
)
def test_bad_requests_are_refused_before_any_job(levels, options, cause):
    with pytest.raises(MfjaxError, match=cause):
        mfjax.label(waters(), levels, **options)
