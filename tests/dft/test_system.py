"""Reading PySCF objects, padding, and refusals."""

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from ase.build import molecule as g2_molecule
from ase.collections import g2
from pyscf import dft as pyscf_dft
from pyscf import gto, scf

from mfjax import Level, MfjaxError, dft
from mfjax.dft.shapes import GrowingShapes

LEVEL = Level.parse("pbe/6-31g", grid_level=0)


def own_points(solver):
    solver.grids.build()
    solver.grids.coords = solver.grids.coords + 0.01


def own_core(solver):
    core = solver.get_hcore() + 0.01 * solver.mol.intor("int1e_r")[2]
    solver.get_hcore = lambda *_: core


@pytest.mark.parametrize(
    "customise",
    [
        own_points,
        own_core,
        lambda solver: solver.grids.set(becke_scheme=pyscf_dft.gen_grid.stratmann),
        lambda solver: solver.grids.set(radii_adjust=None),
        lambda solver: solver.grids.set(radii_adjust=pyscf_dft.radi.becke_atomic_radii_adjust),
        lambda solver: solver.grids.set(atom_grid={"O": (20, 86)}, prune=None, radi_method=pyscf_dft.delley),
    ],
)
def test_settings_of_the_object_are_honoured_and_left_alone(customise, molecule):
    solver = dft.mean_field(molecule("water"), LEVEL)
    plain = dft.System.from_pyscf(solver)
    customise(solver)
    before = solver.grids.coords
    system = dft.System.from_pyscf(solver)
    assert solver.grids.coords is before
    fock = dft.fock(system, system.guess)
    assert np.abs(fock - dft.fock(plain, plain.guess)).max() > 1e-6
    np.testing.assert_allclose(fock, solver.get_fock(dm=np.asarray(system.guess)), atol=1e-9, rtol=0)


@pytest.mark.slow
def test_default_auxiliary_basis_ghosts_symmetry_and_omega(molecule):
    mol = molecule("He 0 0 0; ghost-He 0 0 1.5", "def2-svp", symmetry=True)
    solver = pyscf_dft.RKS(mol, xc="cam-b3lyp").density_fit().set(omega=0.5)
    solver.grids.level = 0
    system = dft.System.from_pyscf(solver)
    expected = solver.get_fock(dm=np.asarray(system.guess))
    np.testing.assert_allclose(dft.fock(system, system.guess), expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("atoms", ["water", "S 0 0 0; Cl 0 0 2; Li 0 2 0", "Zn 0 0 0; ghost-H 0 0 2"])
def test_the_guess_is_pyscfs(atoms, molecule):
    mol = molecule(atoms, "def2-svp")
    np.testing.assert_allclose(dft.minao_density(mol), scf.hf.init_guess_by_minao(mol), atol=1e-10)


def test_geometries_share_their_shapes(molecule):
    mols = molecule("water"), molecule("O 0 0 0; H 0 0 9; H 0 1 0")
    first, second = (jax.tree.map(jnp.shape, dft.System.from_molecule(mol, LEVEL)) for mol in mols)
    assert jax.tree.flatten(first) == jax.tree.flatten(second)


@pytest.mark.slow
@pytest.mark.parametrize("level", [Level.parse("pbe0/mixed", grid_level=0), Level("hf", "mixed", None, None)])
def test_padding_changes_no_result_and_no_gradient(level, molecule, symmetric):
    mols = molecule("hydrogen"), molecule("Li 0 0 0; H 0 0 1.6; He 0 2 0", "sto-3g")
    shape = dft.Shape.covering(dft.Shape.of(mol, level) for mol in mols)
    systems = [dft.System.from_molecule(mol, level, shape=shape) for mol in mols]
    # The noise fills the padding too.
    hs = jnp.stack([system.core + 0.05 * symmetric(shape.n_orbitals) for system in systems])

    def rebuilt(system, h):
        fock, pull_back = jax.vjp(lambda h: dft.fock_from_hamiltonian(system, h), h)
        return fock, pull_back(fock)[0]

    batched = jax.jit(jax.vmap(rebuilt))(jax.tree.map(lambda *x: jnp.stack(x), *systems), hs)
    for padded, plain in zip(
        batched, rebuilt(dft.System.from_molecule(mols[0], level), hs[0, :4, :4]), strict=True
    ):
        assert np.abs(plain).max() > 1e-3
        np.testing.assert_allclose(padded[0], np.pad(plain, (0, 3)), atol=1e-11)
    density = np.asarray(dft.density_matrix(hs[1], systems[1].overlap, 3))
    np.testing.assert_allclose(batched[0][1], dft.mean_field(mols[1], level).get_fock(dm=density), atol=1e-9)


def test_few_shapes_hold_every_molecule(molecule):
    shapes = [dft.Shape.of(molecule(name), LEVEL) for name in ("nitrogen", "hydrogen", "methane", "water")]
    padded = dft.few_shapes(shapes, 2)
    assert [shape.n_orbitals for shape in padded] == [18, 13, 18, 13]
    assert all(dft.Shape.covering(pair) == pair[1] for pair in zip(shapes, padded, strict=True))
    assert dft.few_shapes(shapes, 4) == shapes
    with pytest.raises(MfjaxError, match="does not fit"):
        dft.System.from_molecule(molecule("water"), LEVEL, shape=shapes[1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda build: build("water").GHF(), "GHF"),
        (lambda build: build("water").ROHF(), "ROHF"),
        (lambda build: build("O 0 0 0", spin=2).RKS(), "UKS or UHF for an open one"),
        (lambda build: build("Ne 0 0 0", "gth-dzvp", pseudo="gth-pbe").RKS(), "pseudo="),
        (lambda build: build("Xe 0 0 0", "def2-svp").RKS(), "core of Xe"),
        (lambda build: build("water", {"O": "6-31g", "H": "bfd-vdz"}).RKS(), "core of H"),
        (lambda build: build("Ne 0 0 0", gto.load("ccecp-cc-pvtz", "Ne")).RHF(), "core of Ne"),
        (lambda build: build("water", cart=True).RKS(), "Cartesian"),
        (lambda build: build("H 0 0 0; H 0 0 0").RHF(), "same place"),
        (lambda build: build("water").RKS(xc="wb97m-v"), "non-local"),
        (lambda build: build("water").RKS().PCM(), "solvent"),
        (lambda build: build("water").RKS().smearing(0.01), "smearing"),
        (lambda build: build("water").RKS().set(nlc="vv10"), "non-local"),
        (lambda build: build("water").RKS().define_xc_("pbe"), "defined in Python"),
        (lambda build: build("water").RHF().density_fit(only_dfj=True), "only_dfj"),
        (lambda build: build("water").RHF().density_fit("no-such-fit"), "no-such-fit"),
        (lambda build: build("water").RHF().set(get_hcore=lambda *_: np.eye(3)), "get_hcore"),
        (lambda build: build("water"), "Mole"),
    ],
)
@pytest.mark.filterwarnings("ignore:Basis may be available")
def test_what_cannot_be_honoured_is_refused(make, message, molecule):
    with pytest.raises(MfjaxError, match=message):
        dft.System.from_pyscf(make(molecule))


def test_a_system_that_will_not_fit_is_refused_with_the_estimate(molecule, monkeypatch):
    memory = psutil.virtual_memory()._replace(available=2**30)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with pytest.raises(MfjaxError, match=r"175 orbitals needs about 6\.\d GiB.*density fitting"):
        dft.System.from_pyscf(molecule("methane", "cc-pvqz").RHF())


def test_float32_is_refused(molecule):
    with jax.enable_x64(False), pytest.raises(MfjaxError, match="jax_enable_x64"):
        dft.System.from_molecule(molecule("water"), LEVEL)


def test_molecules_that_come_one_by_one_share_few_shapes():
    level, shapes = Level.parse("pbe/def2-svp"), GrowingShapes()
    atoms = [a for a in map(g2_molecule, g2.names) if set(a.numbers) <= {1, 6, 7, 8} and len(a) > 5]
    closed = [list(zip(a.symbols, a.positions, strict=True)) for a in atoms if a.numbers.sum() % 2 == 0]
    exact = [dft.Shape.of(gto.M(atom=atom, basis=level.basis), level) for atom in closed]
    padded = [shapes.holding(shape) for shape in exact]
    assert padded[0] == exact[0] and len(set(padded)) < len(set(exact)) / 2
    for own, shape in zip(exact, padded, strict=True):
        assert dft.Shape.covering([own, shape]) == shape and shape.n_orbitals <= 1.25 * own.n_orbitals
    assert {shapes.holding(shape) for shape in exact} <= set(padded)
