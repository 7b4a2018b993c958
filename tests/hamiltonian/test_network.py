import h5py
import jax
import numpy as np
import optax
import pytest
from pyscf import gto

import mfjax
from mfjax import Dataset, MfjaxError, dft, hamiltonian
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.labelling.calculation.networks import NetworkFile

WATER = "O 0 0 0; H 0.95 0.1 0; H -0.2 0.9 0.1"


@pytest.fixture
def net(supervised):
    return supervised[0]


def test_the_four_ways_to_predict_agree(net, water, tmp_path):
    data, name = water[20:21], hamiltonian.predicted_name(net.level)
    h = net.predict(molecule(data, 0, "sto-3g"), refine=0)
    mfjax.write(hamiltonian.predict(net, data, refine=0), tmp_path / "out.h5")
    np.testing.assert_allclose(mfjax.read(tmp_path / "out.h5").hamiltonians[name][0], h, atol=1e-7)
    np.testing.assert_allclose(net(data.batch([0]), net.baseline(data))[0], h, atol=1e-6)
    system = dft.System.from_molecule(molecule(data, 0, "sto-3g"), net.level)
    np.testing.assert_allclose(net.from_system(system), h, atol=1e-6)
    assert np.abs(h - data.hamiltonians[net.level.name][0]).max() < 2e-3


def test_each_frame_needs_its_own_baseline(net, water):
    with pytest.raises(MfjaxError, match="its own baseline"):
        net(water.batch([2]), np.zeros((3, 7, 7)))


def test_predictions_are_never_taken_for_labels(net, water):
    predicted = hamiltonian.predict(net, Dataset.from_frames(water.numbers[:2], water.positions[:2]))
    assert list(predicted.hamiltonians) == ["predicted:hf/sto-3g"]
    for use in (hamiltonian.train, lambda data: hamiltonian.evaluate(net, data)):
        with pytest.raises(MfjaxError, match="only predicted Fock matrices"):
            use(predicted)
    beside = hamiltonian.predict(net, water[20:])
    assert hamiltonian.evaluate(net, beside, scf_frames=0) == hamiltonian.evaluate(
        net, water[20:], scf_frames=0
    )


def test_residuals_are_pyscfs_and_flag_an_unfamiliar_frame(net, water):
    data = Dataset.from_frames(water.numbers[0], [water.positions[20], 1.3 * water.positions[20]])
    predicted = hamiltonian.predict(net, data, residuals=True)
    familiar, stretched = predicted.labels["predicted:residual"].values[:, 0]
    mol = molecule(data, 0, "sto-3g")
    expected = np.abs(
        net.predict(mol, refine=0) - mean_field(mol, net.level).get_fock(dm=net.initial_guess(mol))
    ).mean()
    np.testing.assert_allclose(familiar, expected, rtol=1e-3)
    assert stretched > 10 * familiar
    assert "predicted:residual" not in hamiltonian.predict(net, predicted).labels


def test_units_and_the_spelling_of_the_basis_change_nothing(net):
    mol = gto.M(atom=WATER, basis="sto-3g", verbose=0)
    atoms = list(zip(["O", "H1", "H2"], mol.atom_coords(), strict=True))
    other = gto.M(atom=atoms, unit="bohr", basis={"O": "STO3G", "H": gto.load("sto-3g", "H")}, verbose=0)
    np.testing.assert_allclose(net.predict(other), net.predict(mol), atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atom": "H 0 0 0; F 0 0 0.9"}, "holds F, and the network knows only the elements H, O"),
        ({"basis": "sto-6g"}, "is in 'sto-6g', and the network predicts in the basis sto-3g"),
        ({"basis": {"O": "6-31g", "H": "sto-3g"}}, "custom basis"),
        ({"spin": 2}, "open-shell"),
        ({"charge": 2}, "has the charge 2"),
        ({"cart": True}, "Cartesian"),
        ({"atom": WATER + "; ghost-H 0 0 3"}, "ghost atoms"),
        ({"basis": "crenbl", "ecp": {"O": "crenbl"}}, "core potential"),
        ({"atom": "O 0 0 0; H 0.95 0 0; H 0.95 0 0"}, "on top of each other: 1 and 2"),
    ],
)
def test_molecules_outside_the_networks_domain_are_refused(net, options, message):
    with pytest.raises(MfjaxError, match=message):
        net.initial_guess(gto.M(**{"atom": WATER, "basis": "sto-3g", "verbose": 0} | options))


def test_bad_frames_are_refused_by_id(net, water):
    good, collapsed = water.positions[0], water.positions[0][[0, 1, 1]]
    for positions, spins, message in [(collapsed, 0, "has atoms on top"), (good, [0, 2], "is open-shell")]:
        data = Dataset.from_frames([8, 1, 1], [good, positions], ids=["good", "bad"], spins=spins)
        with pytest.raises(MfjaxError, match=f"Frame bad {message}"):
            hamiltonian.predict(net, data)
        with pytest.raises(MfjaxError, match=f"Frame bad {message}"):
            hamiltonian.train(unlabelled=data, start=net)


def test_a_saved_network_comes_back_whole(net, tmp_path):
    net.save(tmp_path / "net.h5")
    loaded = hamiltonian.load(tmp_path / "net.h5")
    assert jax.tree.structure(loaded) == jax.tree.structure(net)
    assert all(map(np.array_equal, jax.tree.leaves(loaded.model), jax.tree.leaves(net.model)))
    assert loaded.provenance[0]["labels"] == 20


def test_optax_sees_the_weights_and_nothing_else(net, water):
    batch, baseline = water.batch([20]), np.zeros((1, 7, 7))
    assert sum(leaf.size for leaf in jax.tree.leaves(net)) == optax.tree.size(net.model.weights)
    decay = optax.adamw(1.0, weight_decay=1.0)
    zero = jax.tree.map(np.zeros_like, net)
    emptied = jax.jit(lambda: optax.apply_updates(net, decay.update(zero, decay.init(net), net)[0]))()
    assert not any(leaf.any() for leaf in jax.tree.leaves(emptied))
    # With no weights left it predicts the fitted offsets, as it did before its first step.
    offsets = hamiltonian.train(water[:20], steps=0)[0](batch, baseline)
    assert np.abs(offsets).max() > 1e-2
    np.testing.assert_allclose(emptied(batch, baseline), offsets, atol=1e-7)


def test_other_tables_compile_nothing_in_training_and_are_told_apart_by_jit(net, water, compilations):
    with compilations() as seen:
        other = hamiltonian.train(water[5:9], steps=2)[0]
    assert not seen
    offsets = jax.jit(lambda net: net.model.calibration.onsite_offsets)
    twin = hamiltonian.Network(other.model, net.level, net.charges, net.provenance_json)
    assert not np.array_equal(offsets(net), offsets(twin))


def test_an_untrained_network_of_the_direct_form_predicts_the_baseline_even_of_a_lone_atom(tiny):
    atom = Dataset.from_frames([2], [[[0, 0, 0]]])
    net = hamiltonian.Network.untrained(atom, "hf/6-31g", sizes=tiny, loop=False)
    np.testing.assert_array_equal(net(atom.batch(0), np.ones((1, 2, 2))), 1)


def test_a_stored_network_keeps_the_digest_that_datasets_record(stored, tmp_path):
    hamiltonian.load(stored / "network_format_1.h5").save(tmp_path / "again.h5")
    for path in (stored / "network_format_1.h5", tmp_path / "again.h5"):
        assert NetworkFile.open(path).digest == "3f79a66b2237"  # as mfjax 0.1.0 gave it
    with h5py.File(tmp_path / "again.h5") as file:
        assert file.attrs["format_version"] == 1


def test_a_damaged_file_is_refused(net, tmp_path):
    path = tmp_path / "net.h5"
    net.save(path)
    content = bytearray(path.read_bytes())
    with h5py.File(path, "r+") as file:
        place = file["weights/gather"].id.get_chunk_info(0).byte_offset
        file["weights/scatter"][0] = np.nan
    with pytest.raises(MfjaxError, match="damaged in weights/scatter"):
        hamiltonian.load(path)
    content[place + 8] ^= 1
    path.write_bytes(content)
    with pytest.raises(MfjaxError, match="damaged"):
        hamiltonian.load(path)


def test_a_format_1_file_gives_its_recorded_answer(stored):
    """A tiny network with random weights, at hf/6-31g*. Its first prediction is stored beside it."""
    path = stored / "network_format_1.h5"
    net, mol = hamiltonian.load(path), gto.M(atom="F 0 0 0; F 0.5 0.7 1.1", basis="6-31g*", verbose=0)
    np.testing.assert_allclose(net.predict(mol, refine=0), np.load(path.with_suffix(".npy")), atol=1e-5)
    data = Dataset.from_frames([9, 9], [mol.atom_coords(unit="angstrom")])
    baseline = net.baseline(data)
    assert not net.loop and type(baseline) is np.ndarray
    np.testing.assert_allclose(net(data.batch(0), baseline)[0], np.load(path.with_suffix(".npy")), atol=1e-5)
