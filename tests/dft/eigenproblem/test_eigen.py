"""The eigenproblem and the density matrix, at degeneracies and singular overlaps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from mfjax import MfjaxError, dft

DISTINCT, DEGENERATE = [-3.0, -2, -1, 0.5, 1, 2], [-2.0, -1, -1, 1, 1, 1]


def pencil(levels):
    """H and S with these eigenvalues."""
    inverse = np.eye(6) + 0.2 * np.random.default_rng(1).normal(size=(6, 6))
    return inverse.T @ np.diag(levels) @ inverse, inverse.T @ inverse


def scipy_density(h, s, n_occupied=3):
    occupied = scipy.linalg.eigh(h, s)[1][:, :n_occupied]
    return 2 * occupied @ occupied.T


def test_eigh_solves_the_generalised_problem():
    h, s = pencil(DISTINCT)
    energies, orbitals = dft.eigh(h, s)
    np.testing.assert_allclose(energies, DISTINCT, atol=1e-12)
    np.testing.assert_allclose(orbitals.T @ s @ orbitals, np.eye(6), atol=1e-12)
    np.testing.assert_allclose(h @ orbitals, s @ orbitals @ np.diag(energies), atol=1e-12)


@pytest.mark.parametrize("levels", [DISTINCT, DEGENERATE, [-2, -1, -1 + 1e-7, 1, 1 + 1e-9, 1 + 3e-8]])
def test_eigh_gradient_matches_differences(levels, symmetric, slope):
    (h, s), dh, ds, weights = pencil(levels), symmetric(6, 1), symmetric(6, 2) / 5, symmetric(6, 3)

    def observable(t, eigh):
        energies, orbitals = eigh(h + t * dh, s + t * ds)
        return (energies[:3] ** 2).sum() + (weights * (orbitals[:, :3] @ orbitals[:, :3].T)).sum()

    expected = slope(lambda t: observable(t, scipy.linalg.eigh))
    np.testing.assert_allclose(jax.grad(observable)(0.0, dft.eigh), expected, rtol=1e-6)


FUNCTIONS = {
    "the Hamiltonian": lambda e, xp: e,
    "an energy-weighted density": lambda e, xp: xp.where(e < 0, 2 * e, 0),
    "a Fermi density": lambda e, xp: 2 / (1 + xp.exp((e + 0.8) / 0.3)),
}
NEARLY = [-2, -1, -1 + 1e-7, 1, 1 + 1e-9, 1 + 2e-5]


def function_of(eigh, f, xp):
    def apply(h, s):
        energies, orbitals = eigh(h, s)
        return orbitals @ xp.diag(f(energies, xp)) @ orbitals.T

    return apply


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_the_energies_has_its_gradient_at_a_degeneracy(name, symmetric, slope):
    dh, ds, weights, f = symmetric(6, 1), symmetric(6, 2) / 5, symmetric(6, 3), FUNCTIONS[name]

    def observable(t, h, s, apply=function_of(dft.eigh, f, jnp)):  # noqa: B008
        return (weights.astype(h.dtype) * apply(h + t * dh.astype(h.dtype), s + t * ds.astype(h.dtype))).sum()

    gradient = jax.jit(jax.grad(observable))
    for h, s in map(pencil, (DISTINCT, DEGENERATE, NEARLY)):
        expected = slope(lambda t, h=h, s=s: observable(t, h, s, function_of(scipy.linalg.eigh, f, np)))
        assert gradient(0.0, h, s) == pytest.approx(expected, rel=1e-6)
        assert gradient(*map(np.float32, (0, h, s))) == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_matrix_function_has_two_derivatives_in_either_mode(name, symmetric, slope):
    dh, ds, f = symmetric(6, 1), symmetric(6, 2) / 5, FUNCTIONS[name]

    def ours(t, h, s):
        return dft.matrix_function(lambda e: f(e + t / 3, jnp), h + t * dh, s + t * ds)

    def theirs(t, h, s):
        return function_of(scipy.linalg.eigh, lambda e, xp: f(e + t / 3, xp), np)(h + t * dh, s + t * ds)

    orders = [jax.jit(g) for g in (ours, jax.jacfwd(ours), jax.jacfwd(jax.jacrev(ours)))]
    for h, s in map(pencil, (DISTINCT, DEGENERATE, NEARLY)):
        value, first, second = (g(0.0, h, s) for g in orders)
        np.testing.assert_allclose(value, theirs(0.0, h, s), atol=1e-12)
        np.testing.assert_allclose(first, slope(lambda t, h=h, s=s: theirs(t, h, s)), atol=1e-8)
        np.testing.assert_allclose(second, slope(lambda t, h=h, s=s: orders[1](t, h, s)), atol=1e-5)


@pytest.mark.slow
def test_a_matrix_function_ignores_padding_and_has_no_third_derivative():
    h, s = pencil(DEGENERATE)
    padded = dft.matrix_function(jnp.exp, np.pad(h, (0, 2)), np.pad(s, (0, 2)))
    np.testing.assert_allclose(padded, np.pad(dft.matrix_function(jnp.exp, h, s), (0, 2)), atol=1e-12)
    third = jax.jacfwd(jax.jacfwd(jax.grad(lambda t: dft.matrix_function(jnp.exp, t * h, s)[0, 0])))
    assert np.isnan(jax.jit(third)(1.0))


def test_levels_have_second_derivatives_beside_a_degeneracy(molecule, slope):
    solver = molecule("H 0 0 0; F 0 0 0.92").RHF().run(conv_tol=1e-12)
    h, s, z = solver.get_fock(), solver.get_ovlp(), solver.mol.intor("int1e_r")[2]
    assert solver.mo_energy[4] - solver.mo_energy[3] < 1e-10

    def lumo_and_squares(field, eigh=dft.eigh):
        energies = eigh(h + field * z, s)[0]
        return jnp.stack([energies[5], (energies[1:5] ** 2).sum()])

    expected = slope(lambda a: slope(lambda b: lumo_and_squares(a + b, scipy.linalg.eigh), 1e-3), 1e-3)
    for outer in (jax.jacrev, jax.jacfwd):
        np.testing.assert_allclose(jax.jit(outer(jax.jacrev(lumo_and_squares)))(0.0), expected, rtol=1e-5)


def test_truncation_clips_the_inverse_gap():
    h, coupling = np.diag([0.0, 0.01]), np.array([[0.0, 1], [1, 0]])

    def mixing(t, truncation):
        return dft.eigh(h + t * coupling, np.eye(2), truncation=truncation)[1][:, 0].prod()

    assert [jax.grad(mixing)(0.0, limit) for limit in (None, 1000, 20)] == pytest.approx([-100, -100, -20])


@pytest.mark.slow
def test_density_has_three_exact_derivatives_at_a_degeneracy(symmetric, slope):
    (h, s), dh, ds = pencil(DEGENERATE), symmetric(6, 1), symmetric(6, 2) / 5

    def density(t):
        return dft.density_matrix(h + t * dh, s + t * ds, 3)

    np.testing.assert_allclose(density(0.01), scipy_density(h + 0.01 * dh, s + 0.01 * ds), atol=1e-12)
    for differentiate in (jax.jacfwd, jax.jacrev, jax.jacfwd):
        expected, density = slope(density), jax.jit(differentiate(density))
        np.testing.assert_allclose(density(0.0), expected, atol=1e-7)


def test_occupation_may_be_traced():
    h, s = pencil(DISTINCT)
    densities = jax.vmap(dft.density_matrix, (None, None, 0))(h, s, jnp.arange(7))
    np.testing.assert_allclose(densities, [scipy_density(h, s, n) for n in range(7)], atol=1e-12)


@pytest.mark.parametrize("shift", [0.0, 1e-5])
def test_a_repeated_basis_function_is_dropped(shift, symmetric, slope):
    h, s = pencil(DISTINCT)
    mixing = np.eye(6)
    mixing[:, 5] = mixing[:, 0] + shift * mixing[:, 5]
    energies, orbitals = dft.eigh(mixing.T @ h @ mixing, mixing.T @ s @ mixing)
    np.testing.assert_allclose(
        energies[:5], scipy.linalg.eigvalsh(h[:5, :5], s[:5, :5]), atol=1e-10 + 3 * shift
    )
    assert energies[5] == 1e6
    assert not orbitals[:, 5].any()

    def density(t):
        return dft.density_matrix(mixing.T @ h @ mixing + t * symmetric(6), mixing.T @ s @ mixing, 3)

    np.testing.assert_allclose(jax.jacrev(density)(0.0), slope(density), atol=1e-7)


@pytest.mark.parametrize(("gap", "expected"), [(1e-2, -2e2), (1e-7, -2e7), (1e-9, 0), (0, 0)])
def test_the_response_across_a_closed_gap_is_dropped(gap, expected):
    def coherence(t):
        return dft.density_matrix(jnp.array([[0, t], [t, gap]]), np.eye(2), 1)[0, 1]

    assert jax.grad(coherence)(0.0) == pytest.approx(expected)


def test_bad_input_is_refused_and_nan_is_not_hidden():
    h, s = pencil(DISTINCT)
    for call, message in [
        (lambda: dft.eigh(h[:5], s), "shape"),
        (lambda: dft.eigh(h + 0j, s), "Complex"),
        (lambda: dft.eigh(h, s, truncation=0), "positive"),
        (lambda: dft.density_matrix(h, s, 7), "pairs"),
    ]:
        with pytest.raises(MfjaxError, match=message):
            call()
    assert np.isnan(dft.density_matrix(h * np.nan, s, 3)).all()
    assert np.isnan(dft.eigh(h, s * np.nan)[0]).all()
    assert np.isnan(dft.eigh(s, h)[0]).all()


def test_a_degeneracy_breaks_jaxs_own_gradient_and_our_second_derivative_but_not_our_first():
    h, step = jnp.diag(jnp.array([-2.0, -1, -1, 1, 1])), jnp.ones((5, 5))

    def filling(t, solve):
        return (solve(h + t * step)[1][:, :3].sum(axis=0) ** 2).sum()

    def ours(h):
        return dft.eigh(h, jnp.eye(5))

    expected = (filling(1e-5, ours) - filling(-1e-5, ours)) / 2e-5
    assert abs(expected) > 1
    np.testing.assert_allclose(jax.grad(filling)(0.0, ours), expected, rtol=1e-6)
    assert np.isnan(jax.grad(filling)(0.0, jnp.linalg.eigh))
    assert np.isnan(jax.grad(jax.grad(filling))(0.0, ours))
