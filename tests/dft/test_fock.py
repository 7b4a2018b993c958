"""The Fock matrix against PySCF, and its derivatives against finite differences."""

import ase.io
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pyscf import gto

from mfjax import Level, MfjaxError, dft
from mfjax.dft.xc import exchange_correlation


@pytest.mark.parametrize(
    ("method", "basis", "auxbasis"),
    [
        ("pbe", "6-31g", None),
        ("b3lyp", "6-31g", None),
        ("hf", "6-31g", "none"),
        ("svwn", "cc-pvtz", "def2-universal-jfit"),
        ("cam-b3lyp", "def2-svp", None),
        ("cam-b3lyp", "sto-3g", "none"),
        ("r2scan", "cc-pvdz", None),
    ],
)
def test_fock_equals_pyscf(method, basis, auxbasis, solved, symmetric):
    solver, system = solved("water", method, basis, auxbasis)
    noise = symmetric(solver.mol.nao)
    # A density of full rank, and one that is not even positive.
    for density in (solver.make_rdm1() + 1e-3 * noise @ noise, solver.make_rdm1() + 1e-3 * noise):
        if method != "r2scan" or np.linalg.eigvalsh(density)[0] > 0:  # a negative τ means nothing
            np.testing.assert_allclose(
                dft.fock(system, density), solver.get_fock(dm=density), atol=1e-9, rtol=0
            )


def test_fock_is_the_derivative_of_the_energy_term_by_term(solved, symmetric, slope):
    solver, system = solved("water", "cam-b3lyp", "def2-svp", None)
    density = np.asarray(solver.make_rdm1())
    step = density @ symmetric(24) @ density

    @jax.jit
    def terms(system, density):
        fields = [x.exchange(density, None) for x in (system.repulsion, system.long_range)]
        quadratic = [(jnp.vdot(density, f) / 2, f) for f in (system.repulsion.coulomb(density), *fields)]
        return [*quadratic, exchange_correlation(system, density, None)]

    for i, (_, matrix) in enumerate(terms(system, density)):
        expected = slope(lambda t, i=i: terms(system, density + t * step)[i][0])
        np.testing.assert_allclose(np.vdot(matrix, step), expected, rtol=1e-7)
    assert dft.energy(system, density) == pytest.approx(solver.e_tot, abs=1e-9)
    expected = slope(lambda t: dft.energy(system, density + t * step))
    np.testing.assert_allclose(np.vdot(dft.fock(system, density), step), expected, rtol=1e-7)


def test_forward_mode_gives_the_response_of_pyscf(solved, symmetric):
    solver, system = solved("water", "b3lyp", "6-31g", None)
    response = jax.jacfwd(dft.fock, 1)(system, np.asarray(solver.make_rdm1()))
    step = symmetric(13)
    np.testing.assert_allclose(np.tensordot(response, step), solver.gen_response(hermi=1)(step), atol=1e-7)


def test_the_gradient_reaches_every_array_that_the_build_reads(solved, symmetric, slope):
    solver, system = solved("hydrogen", "b3lyp", "6-31g", None)
    h, weights = solver.get_fock() + 0.02 * symmetric(4), symmetric(4, 1)
    leaves, structure = jax.tree.flatten_with_path(system)
    values = [leaf for _, leaf in leaves]

    def observable(values):
        return jnp.vdot(weights, dft.fock_from_hamiltonian(structure.unflatten(values), h))

    gradients = jax.grad(observable, allow_int=True)(values)
    unread = (".guess", ".position_integrals", ".nuclear_charges", ".positions", ".nuclear_repulsion")
    unread += (".coarse_grid", ".grid.cells", ".seal", ".repulsion.whitening")
    unread += (".basis",)  # the integrals depend on it too, so it has no gradient
    for i, (path, leaf) in enumerate(leaves):
        if eqx.is_inexact_array(leaf) and not jax.tree_util.keystr(path).startswith(unread):
            step = np.random.default_rng(i).normal(size=leaf.shape) * (np.abs(leaf) + 0.01)
            expected = slope(
                lambda t, i=i, d=step: observable([*values[:i], values[i] + t * d, *values[i + 1 :]])
            )
            np.testing.assert_allclose(np.vdot(gradients[i], step), expected, rtol=1e-5, err_msg=str(path))


@pytest.mark.parametrize(("name", "method"), [("methane", "pbe"), ("nitrogen", "hf")])
def test_the_loss_gradient_is_right_at_exact_degeneracy(name, method, solved, symmetric, slope):
    solver, system = solved(name, method, "sto-3g", None)
    converged = solver.get_fock()
    h, step = converged + 0.05 * solver.get_hcore(), symmetric(len(converged))
    assert np.diff(dft.eigh(h, system.overlap)[0]).min() < 1e-9

    @jax.jit
    @jax.value_and_grad
    def loss(h, system):
        return ((h - dft.fock_from_hamiltonian(system, h)) ** 2).sum()

    assert loss(converged, system)[0] < 1e-13
    expected = slope(lambda t: loss(h + t * step, system)[0])
    np.testing.assert_allclose(np.vdot(loss(h, system)[1], step), expected, rtol=1e-7)
    if method == "hf":
        through_eigh = jax.grad(
            lambda h: ((h - dft.fock_from_hamiltonian(system, h, truncation=1e6)) ** 2).sum()
        )
        np.testing.assert_allclose(through_eigh(h), loss(h, system)[1], atol=1e-9)


def test_mixed_precision_stays_within_a_microhartree_far_from_the_origin(molecule):
    mol = molecule("O 50 0 0.1; F 50 1.2 -0.7; H 50.1 -0.8 -0.45", "def2-svp")
    solver = dft.mean_field(mol, Level.parse("pbe/def2-svp", grid_level=1)).run()
    system = dft.System.from_pyscf(solver, mixed_precision=True)
    error = np.abs(dft.fock_from_orbitals(system, solver.mo_coeff[:, :9]) - solver.get_fock()).max()
    assert 1e-10 < error < 1e-6
    assert not dft.System.from_pyscf(
        molecule("Ar 0 0 0", "sto-3g").RHF(), mixed_precision=True
    ).mixed_precision


@pytest.mark.slow
def test_screening_changes_neither_the_matrix_nor_its_gradient(molecule, symmetric, slope):
    atoms = [("H", (0.3 * (i % 3), 0.2 * (i % 2), 0.5 * i - 0.1 * (i % 2))) for i in range(20)]
    solver = dft.mean_field(molecule(tuple(atoms), "6-31g"), Level.parse("pbe/6-31g", grid_level=0)).run()
    system = dft.System.from_pyscf(solver.copy().set(grids=type(solver.grids)(solver.mol).set(level=0)))
    assert set(np.asarray(system.grid.ranking.tier)) == {0, 1}
    h, step, weights = solver.get_fock(), symmetric(40), symmetric(40, 1)

    def reference(t):
        density = np.asarray(dft.density_matrix(h + t * step, system.overlap, 10))
        return solver.get_fock(dm=density)

    fock, pull_back = jax.vjp(lambda h: dft.fock_from_hamiltonian(system, h), h)
    np.testing.assert_allclose(fock, reference(0), atol=1e-9, rtol=0)
    expected = np.vdot(weights, slope(reference, 1e-5))
    np.testing.assert_allclose(np.vdot(pull_back(jnp.asarray(weights))[0], step), expected, rtol=1e-6)


@pytest.mark.slow
def test_third_party_ethane_matrices_are_reproduced(shared_data):
    frames = ase.io.read(shared_data / "ethane" / "ethane.xyz", ":2")
    focks, overlaps = (np.load(shared_data / "ethane" / name)[:2] for name in ("focks.npy", "ovlps.npy"))
    for atoms, fock, overlap in zip(frames, focks, overlaps, strict=True):
        mol = gto.M(atom=list(zip(atoms.numbers, atoms.positions, strict=True)), basis="sto-3g", verbose=0)
        system = dft.System.from_molecule(mol, Level.parse("b3lyp/sto-3g", auxbasis="none"))
        np.testing.assert_allclose(system.overlap, overlap, atol=1e-6)
        np.testing.assert_allclose(dft.scf(system).fock, fock, atol=1e-5, rtol=0)


def test_matrices_and_functionals_that_do_not_fit_are_refused(solved):
    system = solved("water", "pbe", "6-31g", None)[1]
    with pytest.raises(MfjaxError, match="shape"):
        dft.fock(system, np.eye(5))
    with pytest.raises(MfjaxError, match="length 13"):
        dft.fock_from_orbitals(system, np.eye(5))
    with pytest.raises(MfjaxError, match="exchange"):
        dft.fock(eqx.tree_at(lambda s: s.functional, system, dft.Functional.named("pbe0")), system.guess)


def test_the_gradient_lowers_for_an_accelerator_without_callbacks(solved):
    system = solved("hydrogen", "b3lyp", "6-31g", None)[1]
    gradient = jax.jit(jax.grad(lambda h, system: dft.fock_from_hamiltonian(system, h).sum()))
    text = gradient.trace(system.core, system).lower(lowering_platforms=("cuda",)).as_text()
    assert "cusolver" in text
    assert "callback" not in text
