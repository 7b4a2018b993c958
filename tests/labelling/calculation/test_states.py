"""Labels are those of the state that was asked for: a stable SCF, the lowest roots, every electron."""

import ase.build
import numpy as np
import pytest
from pyscf import gto, tdscf

import mfjax
from mfjax import Dataset, Level, MfjaxError
from mfjax.data.units import unit_factor
from mfjax.dft.boundary.meanfield import fill_orbitals, mean_field, molecule
from mfjax.labelling.calculation import compiled, job, stability

STATES = ["excitation_1", "excitation_2"]


def diatomic(first, second, length):
    return Dataset.from_frames([first, second], [[[0, 0, 0], [0, 0, length]]])


def ethylene(degrees):
    x, y = 0.923 * np.sin(np.radians(degrees)), 0.923 * np.cos(np.radians(degrees))
    fixed = [[0, 0, 0.667], [0, 0, -0.667], [0, 0.923, 1.238], [0, -0.923, 1.238]]
    return Dataset.from_frames([6, 6, 1, 1, 1, 1], [[*fixed, [x, y, -1.238], [-x, -y, -1.238]]])


def labelled(frames, level, **options):
    """The labels, and PySCF's whole A and B matrices for the orbitals of the stored Fock matrix."""
    data = mfjax.label(frames, level, hamiltonian=True, auxbasis="none", grid_level=1, workers=1, **options)
    theory = data.level(level)
    solver = fill_orbitals(mean_field(molecule(data, 0, theory.basis), theory), data.hamiltonians[level][0])
    a, b = tdscf.TDA(solver).get_ab()
    size = a.shape[0] * a.shape[1]
    return data, a.reshape(size, size), b.reshape(size, size)


def test_coupled_cluster_starts_from_the_stable_reference():
    energy = mfjax.label(ethylene(90), "ccsd(t)/6-31g", workers=1).labels["energy"]
    assert energy.values[0, 0] == pytest.approx(-78.1082, abs=1e-4)


@pytest.mark.parametrize(("frames", "drop"), [(diatomic(6, 6, 1.2425), 0.017), (diatomic(7, 7, 2.0), 0.139)])
def test_a_saddle_point_is_followed_down_to_a_minimum(frames, drop):
    data, a, b = labelled(frames, "hf/6-31g")
    saddle = molecule(frames, 0, "6-31g").RHF().run().e_tot
    assert saddle - data.labels["energy"].values[0, 0] == pytest.approx(drop, abs=1e-3)
    assert np.linalg.eigvalsh(a + b)[0] > -1e-5


@pytest.mark.slow
def test_the_compiled_route_hands_a_saddle_point_on(monkeypatch):
    frames, level, stationary = diatomic(7, 7, 2.5), "b3lyp/sto-3g", []

    def scf(*arguments, solve=job.dft.scf, **options):
        stationary.append(solve(*arguments, **options))
        return stationary[-1]

    monkeypatch.setattr(compiled, "WORK_PER_COMPILATION", 0)
    monkeypatch.setattr(job.dft, "scf", scf)
    data, a, b = labelled(frames, level)
    assert stationary[-1].converged
    assert data.labels["energy"].values[0, 0] < stationary[-1].energy - 1e-4
    assert np.linalg.eigvalsh(a + b)[0] > -1e-5


def test_a_saddle_point_that_cannot_be_left_is_a_failure(monkeypatch):
    monkeypatch.setattr(stability, "_ANGLES", [0.0])
    monkeypatch.setattr(stability, "_MOST_DESCENTS", 1)
    with pytest.raises(MfjaxError, match="still unstable"):
        mfjax.label(diatomic(7, 7, 2.0), "hf/sto-3g", workers=1)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_softest_mode_equals_the_dense_one(sign):
    solver = molecule(ethylene(90), 0, "6-31g").RHF().run(conv_tol=1e-11)
    a, b = (matrix.reshape(144, 144) for matrix in tdscf.TDA(solver).get_ab())
    expected = np.linalg.eigvalsh(a + sign * b)[0]
    assert stability.softest_mode(solver, sign)[0] == pytest.approx(expected, abs=1e-6)


def test_pyridine_has_the_lowest_roots_of_a_full_diagonalisation():
    data, a, _ = labelled(ase.build.molecule("C5H5N"), "hf/sto-3g", properties=STATES)
    found = [data.labels[state].values[0, 0] for state in STATES]
    np.testing.assert_allclose(found, np.linalg.eigvalsh(a)[:2], atol=1e-5)


def test_a_state_of_another_symmetry_is_not_missed():
    data = mfjax.label(ase.build.molecule("CH3COCH3"), "hf/6-31g", properties=STATES, workers=1)
    found = [data.labels[state].values[0, 0] * unit_factor("hartree", "eV") for state in STATES]
    np.testing.assert_allclose(found, [4.857, 9.431], atol=1e-3)


@pytest.mark.parametrize(
    ("frames", "level"),
    [(ase.build.molecule("C2H4"), "hf/6-31g"), (diatomic(6, 6, 1.2425), "pbe/sto-3g")],
    ids=["symmetric", "under 0.86 eV"],
)
def test_full_response_gives_the_lowest_roots(frames, level):
    data, a, b = labelled(frames, level, properties=STATES, tda=False)
    expected = np.sort(np.linalg.eigvals((a - b) @ (a + b)).real)[:2] ** 0.5
    np.testing.assert_allclose([data.labels[state].values[0, 0] for state in STATES], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("frames", "tda"), [(diatomic(8, 8, 1.2), True), (diatomic(8, 8, 1.2), False), (ethylene(90), False)]
)
def test_a_root_that_is_not_positive_is_never_skipped(frames, tda):
    with pytest.warns(UserWarning, match="zero, negative or imaginary"):
        data = mfjax.label(frames, "hf/sto-3g", properties=STATES, tda=tda, workers=1)
    assert data.labels["energy"].mask.all() and not data.labels["excitation_1"].mask.any()


@pytest.mark.parametrize(
    ("number", "basis", "potential", "core"),
    [
        *(
            (8, name, own, 2)
            for name, own in [("ccecp-cc-pvdz", "ccecp"), ("bfd-vtz", "bfd"), ("sbkjc", "sbkjc")]
        ),
        (53, "unc-def2-tzvpp", "def2-tzvpp", 28),
        (53, "def2-svp@2s1p", "def2-svp", 28),
        (53, "lanl2dz", "lanl2dz", 46),
        (30, "aug-cc-pvdz-pp", "ccpvdzpp", 10),
        (30, "cc-pwcvdz-pp", "ccpvdzpp", 10),
        (53, "def2-mtzvp", "def2tzvp", 28),
        (1, "ccecp-cc-pvdz", "ccecp", 0),
        (4, "ccecp-reg-cc-pvdz", "ccecpreg", 0),
    ],
)
def test_a_basis_brings_the_core_potential_that_it_was_made_for(number, basis, potential, core):
    mol = molecule(diatomic(number, number, 2.5), 0, basis)
    assert (list(mol.ecp.values()), mol.atom_nelec_core(0)) == ([potential], core)


@pytest.mark.parametrize(
    ("number", "basis"),
    [(8, "gth-dzvp"), (3, "gth-dzvp"), (8, "qavg-vszps"), (53, "minao")],
)
def test_a_basis_for_an_unknown_core_potential_is_refused(number, basis):
    with pytest.raises(MfjaxError, match="core potential"):
        mfjax.label(diatomic(number, number, 2.5), f"hf/{basis}")


@pytest.mark.parametrize(
    ("number", "basis"),
    [(1, "sto-3g"), (3, "sto-3g"), (53, "sto-3g"), (8, "minao"), (8, "lanl2dz"), (35, "unc-def2-svp")]
    + [(79, name) for name in ("ano-rcc", "cc-pvtz-dk", "dzp-dkh")],
)
def test_minimal_and_relativistic_bases_are_all_electron(number, basis):
    level = Level.parse(f"hf/{basis}")
    assert isinstance(molecule(diatomic(number, number, 2.5), 0, level.basis), gto.Mole)
