"""The whole network, with random weights, against the way PySCF's own orbitals transform."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from mfjax import Dataset, Level
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.hamiltonian import Network
from mfjax.hamiltonian.equivariant.calibration import Calibration, taken_apart
from mfjax.hamiltonian.inference.observables import spectrum_of

LEVEL = Level.parse("pbe/def2-svp", grid_level=2, auxbasis="def2-universal-jfit")
NUMBERS = np.array([6, 1, 7, 8, 9, 1, 16])
# A chiral molecule with bonds along x, y and z, where an edge's frame is most easily wrong.
POSITIONS = np.array(
    [[0, 0, 0], [0, 0, 1.1], [1.4, 0, 0], [0, -1.4, 0], [-0.9, 0.8, -0.6], [1.8, 0.6, 0.7], [2.2, 0.3, -1.5]]
)
SIZE = 84


@pytest.fixture(scope="module")
def net(random_network):
    return random_network(LEVEL, Dataset.from_frames(NUMBERS, [POSITIONS]))


def learned(net, numbers, positions, **options):
    batch = Dataset.from_frames([numbers], [positions]).batch([0], n_atoms=len(NUMBERS))
    return np.asarray(net(batch, np.zeros((1, SIZE, SIZE)), **options)[0])


def mol_of(numbers, positions, basis=LEVEL.basis):
    return molecule(Dataset.from_frames([numbers], [positions]), 0, basis)


def orbital_map(mol, turn, order):
    """U with H' = U H Uᵀ when the molecule is turned and its atoms reordered, from PySCF's orbital values."""
    offsets = np.random.default_rng(0).standard_normal((200, 3))
    slices = mol.aoslice_by_atom()[:, 2:]
    blocks = []
    for centre, (first, last) in zip(mol.atom_coords(), slices, strict=True):
        before, after = (
            mol.eval_gto("GTOval", centre + o)[:, first:last] for o in (offsets, offsets @ turn.T)
        )
        blocks.append(np.linalg.lstsq(before, after)[0].T)
    return block_diag(*blocks)[np.concatenate([np.arange(*slices[atom]) for atom in order])]


def test_the_oracle_transforms_pyscfs_core_hamiltonian():
    turn, order = -Rotation.random(rng=1).as_matrix(), [3, 0, 6, 5, 1, 2, 4]
    mol, moved = mol_of(NUMBERS, POSITIONS), mol_of(NUMBERS[order], POSITIONS[order] @ turn.T)
    u = orbital_map(mol, turn, order)
    np.testing.assert_allclose(u @ mol.intor("int1e_nuc") @ u.T, moved.intor("int1e_nuc"), atol=1e-9)


@given(seed=st.integers(0, 2**16), mirror=st.booleans(), order=st.permutations(range(len(NUMBERS))))
def test_the_learned_part_follows_any_isometry_and_permutation(net, seed, mirror, order):
    turn = Rotation.random(rng=seed).as_matrix() * (-1 if mirror else 1)
    shift = 1e3 * np.random.default_rng(seed).standard_normal(3)
    h, u = learned(net, NUMBERS, POSITIONS), orbital_map(mol_of(NUMBERS, POSITIONS), turn, order)
    moved = learned(net, NUMBERS[order], POSITIONS[order] @ turn.T + shift)
    assert np.abs(h).min() > 0
    np.testing.assert_array_equal(h, h.T)
    np.testing.assert_allclose(moved, u @ h @ u.T, atol=3e-6 * np.abs(h).max())


def test_every_output_is_equivariant_relative_to_its_own_size(net):
    """Offsets and large blocks could hide a fault in a small part, such as the pseudoscalars."""
    turn, order = -Rotation.random(rng=2).as_matrix(), np.arange(len(NUMBERS))
    u = orbital_map(mol_of(NUMBERS, POSITIONS), turn, order)
    back = u.T @ learned(net, NUMBERS, POSITIONS @ turn.T) @ u
    layout = net.model.layout
    parts, twins = (
        np.asarray(taken_apart(layout, NUMBERS, POSITIONS, h, 6).pairs)[:5]
        for h in (learned(net, NUMBERS, POSITIONS), back)
    )
    sizes = np.sqrt((parts**2).sum(axis=(0, 3)))
    assert sizes.min() > 1e-6
    assert (np.sqrt(((parts - twins) ** 2).sum(axis=(0, 3))) < 1e-2 * sizes).all()


def test_blocks_of_f_shells_follow_too(random_network):
    numbers, positions, level = NUMBERS[:6], POSITIONS[:6], Level.parse("pbe/def2-tzvp")
    net = random_network(level, Dataset.from_frames(numbers, [positions]))
    mol, turn, order = (
        mol_of(numbers, positions, level.basis),
        -Rotation.random(rng=4).as_matrix(),
        [3, 0, 4, 5, 1, 2],
    )
    batch = Dataset.from_frames([numbers, numbers[order]], [positions, positions[order] @ turn.T]).batch(
        [0, 1]
    )
    h, moved = np.asarray(net(batch, np.zeros((2, mol.nao, mol.nao))))
    u, f = orbital_map(mol, turn, order), np.ix_(*[mol.search_ao_label("4f")] * 2)
    back = u.T @ moved @ u
    np.testing.assert_allclose(back, h, atol=1e-5 * np.abs(h).max())
    np.testing.assert_allclose(back[f], h[f], atol=1e-5 * np.abs(h[f]).max())
    parts, twins = (
        np.asarray(taken_apart(net.model.layout, numbers, positions, x, 5).pairs) for x in (h, back)
    )
    sizes = np.sqrt((parts**2).sum(axis=(0, 3)))
    assert sizes.shape == (7, 2) and sizes.min() > 1e-6
    assert (np.sqrt(((parts - twins) ** 2).sum(axis=(0, 3))) < 1e-2 * sizes).all()


@pytest.mark.parametrize("loop", [True, False])
def test_the_total_follows_to_the_grids_own_error(net, loop):
    """The random offsets are dropped, since with them the molecule would have no gap."""
    model = replace(net.model, loop=loop, calibration=Calibration.fit(net.model.layout, []))
    net = jax.tree.map(lambda w: np.asarray(w) / 2, Network(model, net.level, net.charges, "[]"))
    numbers, positions = np.array([8, 1, 9]), np.array([[0, 0, 0], [0.96, 0.1, 0], [-0.3, 1.4, 0.1]])
    turn, order = -Rotation.random(rng=3).as_matrix(), [2, 0, 1]
    mols = mol_of(numbers, positions), mol_of(numbers[order], positions[order] @ turn.T + 5)
    u = orbital_map(mols[0], turn, order)
    ours = [net.predict(mol, refine=0) for mol in mols]
    solvers = [mean_field(mol, LEVEL) for mol in mols]
    pyscfs = [solver.get_fock(dm=solver.get_init_guess()) for solver in solvers]
    error, grid_error = (np.abs(u @ a @ u.T - b).max() for a, b in (ours, pyscfs))
    assert error < 2 * grid_error + 1e-5 < 1e-3
    # The molecule alone and padded in a batch are one prediction, and padding stays zero.
    padded, solver = learned(net, numbers, positions), solvers[0]
    density = spectrum_of(mols[0], ours[0]).density
    coulomb = solver.get_j(dm=density - solver.get_init_guess()) if loop else 0
    np.testing.assert_allclose(padded[:33, :33] + coulomb, ours[0] - pyscfs[0], atol=2e-6)
    assert not padded[33:].any() and np.abs(padded).max() > 1e-3


def test_a_hybrid_needs_the_pseudoscalars_and_the_irreps_lose_nothing(net):
    numbers = np.array([8, 8, 1, 1, 0, 0, 0])
    positions = np.zeros((7, 3))
    positions[:4] = [[0, 0, 0.73], [0, 0, -0.73], [0.95, 0, 0.9], [0.4, 0.86, -0.9]]
    level = Level.parse("b3lyp/def2-svp", grid_level=1)
    fock = mean_field(mol_of(numbers, positions), level).run(conv_tol=1e-7).get_fock()
    parts = taken_apart(net.model.layout, numbers, positions, np.pad(fock, (0, SIZE - len(fock))), 6)
    assert np.abs(parts.pairs[:, 0, 1]).max() > 1e-4
    np.testing.assert_allclose((parts.pairs**2).sum() + (parts.onsite**2).sum(), (fock**2).sum(), rtol=1e-5)


def test_molecules_part_smoothly_at_the_cutoff(net):
    cutoff = net.model.layout.cutoff

    def pair(gap):
        return learned(net, [1, 9, 1, 9], [[0, 0, 0], [0, 0, -0.9], [0, 0, gap], [0, 0, gap + 0.9]])

    apart = pair(cutoff + 1e-3)
    np.testing.assert_allclose(
        apart[:19, :19], learned(net, [1, 9], [[0, 0, 0], [0, 0, -0.9]])[:19, :19], atol=1e-6
    )
    assert not apart[:19, 19:].any()
    near, nearer = (np.abs(pair(cutoff - step) - apart)[:19, 19:].max() for step in (0.1, 0.05))
    assert 0 < nearer < near / 6  # the cube of the distance left, so two derivatives vanish too


def test_a_neighbour_list_changes_nothing_or_gives_nan(net):
    numbers = [1, 9, 1, 9, 8, 1, 1]
    positions = np.array([[0, 0, 0], [0, 0, 1], [20, 0, 0], [20, 1, 0], [40, 0, 0], [41, 0, 0], [40, 1, 0]])
    np.testing.assert_allclose(
        learned(net, numbers, positions, neighbours=2), learned(net, numbers, positions), atol=1e-6
    )
    assert np.isnan(learned(net, NUMBERS, POSITIONS, neighbours=2)).all()


@pytest.mark.parametrize(
    ("numbers", "positions"),
    [([1, 3], [[0, 0, 0], [0, 0, 1.6]]), ([1, 1], [[0, 0, 0], [0, 0, 0]]), ([16] * 6, 2 * POSITIONS[:6])],
    ids=["unknown element", "atoms on top of each other", "too many orbitals"],
)
def test_the_pure_call_marks_what_it_cannot_predict(net, numbers, positions):
    assert np.isnan(learned(net, numbers, positions)).all()


@pytest.mark.slow
def test_the_pure_call_works_under_jit_vmap_and_grad(net):
    """The frames are padded, and have bonds along the axes."""
    batch = Dataset.from_frames([NUMBERS[:6], NUMBERS[:4]], [POSITIONS[:6], POSITIONS[:4]]).batch(
        [0, 1], n_atoms=7
    )
    rng = np.random.default_rng(0)
    probe, step = rng.standard_normal((SIZE, SIZE)), rng.standard_normal(batch.positions.shape)

    def value(positions, net):
        moved = type(batch)(batch.numbers, positions, batch.n_occupied, {}, {}, {})
        return (jax.vmap(lambda frame: net(frame, np.zeros((SIZE, SIZE))))(moved) * probe[None]).sum()

    both = jax.jit(jax.value_and_grad(value, argnums=(0, 1)))
    by_positions, by_net = both(batch.positions, net)[1]
    slope = (both(batch.positions + 2e-3 * step, net)[0] - both(batch.positions - 2e-3 * step, net)[0]) / 4e-3
    assert abs(slope) > 0.1
    np.testing.assert_allclose(np.vdot(by_positions, step), slope, rtol=1e-2)
    assert all(np.isfinite(leaf).all() and leaf.any() for leaf in jax.tree.leaves(by_net.model.weights))
