"""A derivative in the geometry is whole, or it fails."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pyscf.dft import gen_grid

from mfjax import Level, MfjaxError, dft

ROADS = {
    "scf": lambda system: dft.scf(system).energy,
    "energy": lambda system: dft.energy(system, system.guess),
    "fock": lambda system: dft.fock(system, system.guess).sum(),
    "from orbitals": lambda system: dft.fock_from_orbitals(system, system.guess[:, :5]).sum(),
    "from a hamiltonian": lambda system: dft.fock_from_hamiltonian(system, system.core).sum(),
    "loop": lambda system: dft.coulomb_loop(system, system.core, system.guess).sum(),
    "dipole": lambda system: dft.dipole(system, system.guess).sum(),
    "populations": lambda system: dft.populations(system, system.guess)[0],
}
ARRAYS = {
    "positions": lambda system: system.positions,
    "centres": lambda system: system.basis.centres[2],
    "a shell's centres": lambda system: system.basis.shells[1].centres[0],
    "exponents": lambda system: system.basis.exponents,
    "charges": lambda system: system.nuclear_charges,
}


@pytest.fixture(scope="module")
def system(solved):
    return solved("water", "pbe", "6-31g", None)[1]


@pytest.mark.parametrize(
    ("road", "array"),
    [*((road, "positions") for road in ROADS), *(("energy", array) for array in list(ARRAYS)[1:])],
)
def test_a_replaced_array_has_no_partial_derivative(road, array, system):
    def value(own):
        return ROADS[road](eqx.tree_at(ARRAYS[array], system, own))

    for derivative in (jax.grad, jax.jacfwd):
        with pytest.raises(MfjaxError, match=r"system\.at\(positions\)"):
            jax.make_jaxpr(derivative(jax.jit(value)))(ARRAYS[array](system))


def test_the_gradient_in_a_whole_system_is_right_for_the_functional_and_nan_for_the_geometry(system):
    gradient = eqx.filter_grad(dft.energy)(system, system.guess)
    np.testing.assert_allclose(gradient.core, system.guess, atol=1e-12)
    assert (gradient.functional.energy_density.weights < -0.1).all()
    assert all(np.isnan(array(gradient)).all() for array in ARRAYS.values())


def test_at_never_drops_what_a_user_put_in(system, molecule):
    field = dft.in_field(system, np.array([0, 0, 1e-12]))
    solver = dft.mean_field(molecule("water"), Level.parse("hf/6-31g", auxbasis="none"))
    own = solver.copy().set(get_hcore=lambda *_: 1.1 * solver.get_hcore())
    scaled = solver.copy().set(_eri=0.9 * solver.mol.intor("int2e", aosym="s8"))
    parts = [lambda s: s.repulsion.three_centre, lambda s: s.grid.weights, *ARRAYS.values()]
    scaled_parts = [eqx.tree_at(part, system, 1.01 * part(system)) for part in parts[:3] + parts[5:]]
    for special in (field, *scaled_parts, *map(dft.System.from_pyscf, (own, scaled, solver.x2c()))):
        with pytest.raises(MfjaxError, match="plain system"):
            special.at(system.positions)
    assert np.isnan(jax.jit(lambda system: system.at(system.positions).core)(field)).all()
    with pytest.raises(MfjaxError, match="plain system"):
        jax.make_jaxpr(jax.grad(lambda f: dft.in_field(system, f).at(system.positions).core.sum()))(
            jnp.zeros(3)
        )


def test_forces_of_an_object_with_its_own_gradient_are_left_to_it(molecule):
    solver = molecule("water").RHF().x2c().run(conv_tol=1e-12)
    expected = -solver.nuc_grad_method().kernel()
    np.testing.assert_allclose(dft.forces(solver, solver.get_fock()), expected, atol=1e-6)


def test_a_grid_that_jax_cannot_rebuild_is_not_moved(molecule):
    solvers = [dft.mean_field(molecule("water"), Level.parse("pbe/6-31g", grid_level=0)) for _ in range(2)]
    solvers[0].grids.becke_scheme = gen_grid.stratmann
    solvers[1].grids.build().coords += 0.01
    for solver in solvers:
        with pytest.raises(MfjaxError, match="Becke's cells"):
            dft.System.from_pyscf(solver).at(solver.mol.atom_coords())


def test_a_second_derivative_through_a_loop_is_whole_or_refused(solved):
    system = solved("water", "hf", "6-31g", "none")[1]

    def curvature(value, loop):
        return jax.jacfwd(
            jax.grad(lambda t: loop(lambda t: value(system.at(t * system.positions)), t[None])[0])
        )

    def mapped(function, values):
        return jax.vmap(function)(values)

    found = [
        jax.jit(curvature(lambda s: (s.guess**2).sum(), loop))(jnp.ones(())) for loop in (jax.lax.map, mapped)
    ]
    assert abs(found[1]) > 0.01 and found[0] == pytest.approx(found[1])
    for road in ("scf", "from a hamiltonian", "loop"):
        with pytest.raises(MfjaxError, match="inside the loop"):
            jax.make_jaxpr(curvature(ROADS[road], jax.lax.map))(jnp.ones(()))
