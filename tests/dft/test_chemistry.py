"""Open shells, core potentials, libxc's functionals and dispersion, against PySCF."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ase.build import molecule as g2_molecule

import mfjax
from mfjax import Dataset, Level, MfjaxError, dft

METHYL_IODIDE = [[0, 0, 0], [0, 0, 2.14], [1.03, 0, -0.33], [-0.51, 0.89, -0.33], [-0.51, -0.89, -0.33]]
FRAMES = {
    "OH": Dataset.from_frames([8, 1], [[[0, 0, 0], [0, 0, 0.97]]]),
    "O2": Dataset.from_frames([8, 8], [[[0, 0, 0], [0, 0, 1.21]]], spins=2),
    "H": Dataset.from_frames([1], [[[0, 0, 0]]]),
    "CH3I": Dataset.from_frames([6, 53, 1, 1, 1], [METHYL_IODIDE]),
    "H2O": mfjax.read(g2_molecule("H2O")),
}
CASES = [
    ("OH", "pbe/6-31g"),
    ("O2", "hf/6-31g"),
    ("H2O", "m06-2x/6-31g"),
    ("O2", "b3lyp/6-31g"),
    ("H", "pbe/6-31g"),
    ("H", "tpssh/6-31g"),
    ("CH3I", "pbe/def2-svp"),
    *(("H2O", f"{name}/6-31g") for name in ("wb97x", "tpssh", "scan", "b3lyp-d3(bj)", "hse06", "ωB97X-D3")),
]


def in_pyscf(name, level):
    """Symmetry lays OH's half-filled π orbitals along the axes. Rounding would choose any angle."""
    mol = dft.molecule(FRAMES[name], 0, level.basis).build(symmetry="C2v" if name == "OH" else False)
    return dft.mean_field(mol, level).run(conv_tol=1e-11)


@pytest.mark.parametrize(
    ("name", "level"),
    [pytest.param(*case, marks=[pytest.mark.slow] * (i > 2)) for i, case in enumerate(CASES)],
)
def test_the_solution_is_pyscfs(name, level):
    level = Level.parse(level, grid_level=1)
    solver = in_pyscf(name, level)
    system = dft.System.from_pyscf(solver)
    solution = dft.scf(system)
    assert solution.converged
    assert solution.energy == pytest.approx(solver.e_tot, abs=1e-8)
    assert solution.spin_squared == pytest.approx(solver.spin_square()[0], abs=1e-5)
    dipole = solver.dip_moment(unit="au", verbose=0)
    np.testing.assert_allclose(dft.dipole(system, solution.density), dipole, atol=1e-4)
    density = dft.density_matrix(solution.fock, system.overlap, system.n_occupied)
    np.testing.assert_allclose(density, solution.density, atol=1e-5)


@pytest.mark.slow
def test_label_stores_each():
    for name in FRAMES:
        levels = [Level.parse(level, grid_level=1) for own, level in CASES if own == name]
        data = mfjax.label(FRAMES[name], [level.name for level in levels], grid_level=1, workers=1)
        expected = [in_pyscf(name, level).e_tot for level in levels]
        np.testing.assert_allclose(data.labels["energy"].values[0], expected, atol=1e-7, rtol=0)


def test_the_wb97x_d3_that_pyscf_cannot_name_has_both_its_parts():
    functional = dft.Functional.named("wb97x-d3")
    assert (functional.omega, functional.dispersion) == (0.25, "d3zero2b:wb97x")
    assert functional.exact_exchange == pytest.approx(0.195728)


def test_an_open_shells_fock_matrices_are_pyscfs_and_the_slope_of_its_energy(molecule, symmetric, slope):
    solver = dft.mean_field(
        molecule("water", charge=1, spin=1), Level.parse("b3lyp/6-31g", grid_level=0)
    ).run()
    system, noise = dft.System.from_pyscf(solver), np.array([symmetric(13, seed) for seed in (0, 1)])
    density = np.asarray(solver.make_rdm1()) + 1e-3 * noise @ noise
    fock, step = dft.fock(system, density), density @ noise @ density
    np.testing.assert_allclose(fock, solver.get_fock(dm=density), atol=1e-9, rtol=0)
    assert np.vdot(fock, step) == pytest.approx(
        slope(lambda t: dft.energy(system, density + t * step)), rel=1e-7
    )
    occupied = (np.asarray(solver.mo_coeff) * solver.mo_occ[:, None])[..., :5]
    np.testing.assert_allclose(dft.fock_from_orbitals(system, occupied), solver.get_fock(), atol=1e-9)
    with pytest.raises(MfjaxError, match="α and β"):
        dft.fock(system, density.sum(axis=0))


@pytest.mark.slow
def test_an_atomisation_energy_has_a_gradient_in_the_functional(molecule, slope):
    """The molecule shares the atom's unrestricted shape, and so its compilation."""

    def exchange(strength, rho):
        return -strength * (rho ** (4 / 3)).sum(axis=0)

    level, mols = Level.parse("lda/6-31g", grid_level=0), (molecule("H 0 0 0", spin=1), molecule("hydrogen"))
    shape = dft.Shape.covering(dft.Shape.of(mol, level) for mol in mols)
    systems, slater = (
        [dft.System.from_molecule(mol, level, shape=shape) for mol in mols],
        0.75 * (6 / np.pi) ** (1 / 3),
    )

    @jax.jit
    @jax.value_and_grad
    def energy(strength, system):
        own = dft.Functional(jax.tree_util.Partial(exchange, strength), "lda", spin_resolved=True)
        return dft.scf(replace(system, functional=own)).energy

    def atomisation(strength):
        return np.array([2, -1]) @ np.array([energy(jnp.asarray(strength), system) for system in systems])

    value, gradient = atomisation(slater)
    assert value == pytest.approx(
        np.dot([2, -1], [dft.mean_field(mol, level).kernel() for mol in mols]), abs=1e-8
    )
    assert gradient == pytest.approx(slope(lambda t: atomisation(slater + t)[0], 1e-3), rel=1e-6)
