"""Every integral of a moved system, and its two derivatives, against systems built anew."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mfjax import Level, MfjaxError, dft

CASES = {
    "fitted": ("water", "6-31g*", {}, "def2-universal-jfit", {"long_range_exchange": 0.5, "omega": -0.3}),
    "exact": (
        "water",
        "sto-3g",
        {},
        "none",
        {"long_range_exchange": 0.5, "omega": 0.4, "dispersion": "d4:hf"},
    ),
    "core potential": (
        "I_1 0 0 0; H2 0.3 0.5 1.5; ghost-H 1 1 0",
        "lanl2dz",
        {"ecp": {"I": "lanl2dz"}},
        "def2-universal-jfit",
        {"dispersion": "d3bj:hf"},
    ),
}


def probed(system):
    """One number for each kind of integral."""
    density = jnp.cos(jnp.outer(*[1 + jnp.arange(len(system.core))] * 2))
    fields = [part.exchange(density, None) for part in (system.repulsion, system.long_range) if part]
    fields += [getattr(system, name) for name in ("overlap", "core", "guess", "position_integrals")]
    fields += [system.repulsion.coulomb(density), system.nuclear_repulsion]
    fields += [] if system.dispersion is None else [1e3 * system.dispersion]
    return jnp.stack([jnp.vdot(jnp.sin(1 + jnp.arange(x.size)), x.ravel()) for x in fields])


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case != "fitted")) for case in CASES]
)
def test_values_and_two_derivatives_in_both_modes(case, molecule, slope):
    atoms, basis, options, auxbasis, terms = CASES[case]
    mol, level = molecule(atoms, basis, **options), Level.parse(f"hf/{basis}", auxbasis=auxbasis)
    shape = dft.Shape.of(mol, level)
    shape = replace(shape, n_atoms=4, n_orbitals=shape.n_orbitals + 2)
    functional = dft.Functional(None, "hf", exact_exchange=1.0, **terms)

    def anew(positions):
        moved = mol.set_geom_(np.asarray(positions[:3]), unit="bohr", inplace=False)
        return dft.System.from_molecule(moved, level, shape=shape, functional=functional)

    shift, first, second = np.random.default_rng(0).normal(size=(3, 4, 3))
    system = anew(mol.atom_coords())
    place, probe = system.positions + 0.1 * shift, jax.jit(probed)

    def moved(positions):
        return probed(system.at(positions))

    forward = jax.jit(lambda x: jax.jvp(moved, (x,), (first,)))
    values, slopes = forward(place)
    np.testing.assert_allclose(values, probe(anew(place)), rtol=1e-9, atol=1e-9)
    expected = slope(lambda t: probe(anew(place + t * first)), 2e-3)
    assert np.abs(expected).min() > 1e-4
    np.testing.assert_allclose(slopes, expected, rtol=1e-6, atol=1e-7)

    expected = slope(lambda t: forward(place + t * second)[1], 2e-3)
    reverse, twice = jax.jit(lambda x: jax.jvp(jax.jacrev(moved), (x,), (second,)))(place)
    np.testing.assert_allclose(np.tensordot(reverse, first), slopes, rtol=1e-8, atol=1e-9)
    np.testing.assert_allclose(np.tensordot(twice, first), expected, rtol=1e-5, atol=1e-6)
    assert not reverse[:, 3].any()
    mixed = jax.jit(jax.jacrev(lambda x: forward(x)[1]))(place)
    np.testing.assert_allclose(np.tensordot(mixed, second), expected, rtol=1e-5, atol=1e-6)
    if case == "exact":
        np.testing.assert_allclose(
            jax.jvp(forward, (place,), (second,))[1][1], expected, rtol=1e-5, atol=1e-6
        )


def test_different_molecules_move_in_one_batch(molecule):
    level, mols = Level.parse("hf/sto-3g"), [molecule(atoms, "sto-3g") for atoms in ("water", "hydrogen")]
    shape = dft.Shape.covering(dft.Shape.of(mol, level) for mol in mols)
    systems = [dft.System.from_molecule(mol, level, shape=shape) for mol in mols]
    gradient = jax.jit(jax.grad(lambda x, system: system.at(x).core.sum()))
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *systems)
    batched = jax.vmap(gradient)(stacked.positions, stacked)
    np.testing.assert_allclose(batched, [gradient(own.positions, own) for own in systems], atol=1e-12)
    assert np.abs(batched[1, :2]).min() > 1e-3


def test_float64_from_a_context_reaches_the_host(molecule):
    jax.config.update("jax_enable_x64", False)
    try:
        with jax.enable_x64(True):
            system = dft.System.from_molecule(molecule("water"), Level.parse("hf/6-31g"))
            # JAX may run a program on the caller's thread or on its own. This one is left no choice.
            compiled = jax.jit(lambda system: system.at(system.positions).core).lower(system).compile()
            with jax.enable_x64(False):
                core = np.asarray(compiled(system))
            np.testing.assert_allclose(core, np.asarray(system.core), atol=1e-13, rtol=0)
    finally:
        jax.config.update("jax_enable_x64", True)


def test_a_third_derivative_and_bad_positions_fail(solved):
    system = solved("water", "hf", "6-31g", "none")[1]
    with pytest.raises(MfjaxError, match="two derivatives"):
        jax.make_jaxpr(jax.jacfwd(jax.hessian(lambda x: system.at(x).overlap.sum())))(system.positions)
    with pytest.raises(MfjaxError, match="every atom"):
        system.at(system.positions[:2])
    assert not dft.scf(system.at(system.positions * np.nan)).converged
