import json
import threading

import jax
import numpy as np
import optax
import pytest

from mfjax import Dataset, Level, Matrices, MfjaxError, dft, hamiltonian
from mfjax.dft.boundary.meanfield import molecule
from mfjax.hamiltonian.training import replay, terms
from mfjax.hamiltonian.training import run as training
from mfjax.hamiltonian.training.pieces import Pieces


def error(net, data):
    return hamiltonian.evaluate(net, data, scf_frames=0)["metrics"]["hamiltonian"]


def same(a, b):
    return all(map(np.array_equal, *(jax.tree.leaves(getattr(x, "model", x)) for x in (a, b))))


@pytest.fixture(scope="module")
def frames(shaken):
    return shaken(["H2O"], 40, seed=1)


@pytest.fixture(scope="module")
def untrained(frames, level):
    return hamiltonian.train(unlabelled=frames, level=level, steps=0)[0]


def test_labels_alone_teach(supervised, water):
    net, history = supervised
    assert error(net, water[20:]) < error(hamiltonian.train(water[:20], steps=0)[0], water[20:]) / 4
    assert (history.steps, history.best_step, history.labels, history.unlabelled) == (150, 150, 20, 0)
    assert history.fock_builds == {"baseline": 20, "checks": 1}
    assert history.records[-1]["step"] == 150
    assert history.records[-1]["label_error"] < history.records[0]["label_error"] / 4
    json.dumps(history.records)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("mfjax")]


@pytest.mark.slow
def test_the_papers_loss_alone_cuts_the_error_tenfold(frames, untrained, water, level):
    net, history = hamiltonian.train(unlabelled=frames, level=level, steps=500, method="paper")
    assert error(net, water[20:]) < error(untrained, water[20:]) / 10
    assert (history.labels, history.unlabelled) == (0, 36)
    builds = history.fock_builds
    assert (builds["baseline"], builds["training"], builds["response"]) == (40, 500, 500)
    assert 8 <= builds["scales"] <= 40
    residuals = [record["validation"] for record in history.records if "validation" in record]
    assert residuals[-1] < residuals[0] / 10


def test_replay_solves_each_frame_once(frames, untrained, water, level):
    net, history = hamiltonian.train(unlabelled=frames[:20], level=level, steps=200)
    assert error(net, water[20:]) < error(untrained, water[20:]) / 4
    assert history.unlabelled == 18
    assert 18 < history.fock_builds["training"] < 18 * 8
    assert "response" not in history.fock_builds


def test_replays_coarse_grid_gives_the_targets_of_the_fine_one(frames):
    """A target is the change of V_xc from the guess to the solution, each by PySCF on one grid."""
    fine, mol = Level.parse("pbe/def2-svp"), molecule(frames, 0, "def2-svp")
    model, density = (
        hamiltonian.Network.untrained(frames, fine).model,
        dft.mean_field(mol, fine).run().make_rdm1(),
    )
    coarse = Pieces("replay", *[None] * 4).level(fine, model)
    assert Pieces("paper", *[None] * 4).level(fine, model) == fine

    def potentials(level):
        solver = dft.mean_field(mol, level)
        return np.array(
            [solver.get_veff(dm=d) - solver.get_j(dm=d) for d in (dft.minao_density(mol), density)]
        )

    misses = potentials(coarse) - potentials(fine)
    assert coarse.grid_level == 1 and np.abs(misses[1] - misses[0]).mean() < 1e-6 < np.abs(misses[1]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("method", hamiltonian.METHODS)
def test_unlabelled_frames_add_to_a_few_labels(frames, water, method):
    net, history = hamiltonian.train(water[:2], frames, steps=400, method=method)
    assert error(net, water[20:]) < error(hamiltonian.train(water[:2], steps=400)[0], water[20:]) / 2
    assert history.labels == 2
    assert any("label_error" in record for record in history.records)


@pytest.mark.slow
def test_the_weight_sets_the_share_of_self_consistency(frames, water, tiny):
    """A step of plain descent is the labels' step plus λ times that of self-consistency."""
    options = {"sizes": tiny, "optimiser": optax.sgd(1e-3), "method": "paper"}

    def first_step(weight):
        seen = []
        history = hamiltonian.train(
            water[:8],
            frames,
            steps=1,
            self_consistency_weight=weight,
            on_record=lambda net, _: seen.append(net),
            **options,
        )[1]
        assert "scales" not in history.fock_builds
        return np.asarray(seen[-1].model.weights["edge_head"][...])  # which starts at zero

    one, two, ten = map(first_step, (1, 2, 10))
    own, labels = two - one, 2 * one - two
    assert min(np.abs(own).max(), np.abs(labels).max()) > 1e-2 * np.abs(one).max() > 0
    np.testing.assert_allclose(ten, labels + 10 * own, atol=1e-5 * np.abs(ten).max())
    none = hamiltonian.train(water[:8], frames, steps=9, self_consistency_weight=0, method="paper")[0]
    assert same(none, hamiltonian.train(water[:8], steps=9)[0])


def test_runs_repeat_by_seed_and_never_read_the_labels_of_unlabelled_frames(water, level):
    bare = Dataset.from_frames(water.numbers, water.positions)
    runs = [(water, 0), (bare, 0), (bare, 1)]
    nets = [hamiltonian.train(unlabelled=data, level=level, steps=12, seed=seed)[0] for data, seed in runs]
    assert same(nets[0], nets[1])
    assert not same(nets[1], nets[2])


@pytest.mark.slow
def test_fine_tuning_goes_on_from_a_network_and_leaves_it_alone(supervised, frames):
    start = supervised[0]
    before = jax.tree.map(np.array, start)
    stretched = Dataset.from_frames(frames.numbers, 1.1 * frames.positions)
    net, history = hamiltonian.train(unlabelled=stretched, start=start, steps=150)
    assert same(start, before)
    assert same(net.model.calibration, start.model.calibration)
    assert history.best_step > 0
    assert [run["labels"] for run in net.provenance] == [20, 0]
    assert "scales" not in history.fock_builds


@pytest.mark.slow
def test_an_adapter_starts_at_zero_and_learns_beside_frozen_weights(supervised, water, with_labels, tmp_path):
    start, frames = supervised[0], Dataset.from_frames(water.numbers, 1.1 * water.positions)
    test, seen = with_labels(frames[20:]), []
    net, _ = hamiltonian.train(
        unlabelled=frames[:20],
        start=start,
        adapter=True,
        steps=150,
        on_record=lambda *pair: seen.append(pair),
    )
    assert seen[0][1]["step"] == 0
    assert error(seen[0][0], test) == pytest.approx(error(start, test), rel=1e-4)
    assert error(net, test) < error(start, test) / 1.5
    assert same(net.model.weights, start.model.weights)
    assert net.provenance[-1]["adapter"]
    net.save(tmp_path / "net.h5")
    loaded = hamiltonian.load(tmp_path / "net.h5")
    assert jax.tree.structure(loaded) == jax.tree.structure(net)
    assert same(loaded, net)
    model = loaded.model
    assert model.with_adapter(seed=1) is model


@pytest.mark.parametrize("loop", [True, False])
def test_the_papers_method_descends_the_papers_loss(water, level, loop):
    system = dft.System.from_molecule(molecule(water, 0, level.basis), level, mixed_precision=True)
    baseline, zero = np.asarray(dft.fock(system, system.guess)), np.zeros((7, 7), np.float32)

    def gradient(*truncation):
        return terms._loss_gradient(
            terms._PapersLoss(*truncation), loop, zero, baseline, np.asarray(2.0), system
        )[0]

    @jax.jit
    def loss(h):
        return hamiltonian.self_consistency_loss(
            dft.coulomb_loop(system, h, system.guess, tolerance=1e-11) if loop else h, system
        )

    whole = gradient()
    step = 1e-5 * np.asarray(whole / np.abs(whole).max(), float)
    fall = float(loss(baseline + step) - loss(baseline - step))
    assert fall > 0
    assert np.vdot(whole, step) * terms._LOSS_UNIT == pytest.approx(fall, rel=1e-3)
    if not loop:
        assert np.abs(gradient(0.1) - whole).max() > 0.01 * np.abs(whole).max()


@pytest.mark.slow
def test_a_truncation_changes_the_papers_steps_and_is_refused_elsewhere(water, supervised):
    options = {"unlabelled": water[:2], "start": supervised[0], "steps": 1, "optimiser": optax.sgd(1e-2)}

    def stepped(truncation):
        seen = []
        hamiltonian.train(
            method="paper", truncation=truncation, on_record=lambda net, _: seen.append(net), **options
        )
        return seen[-1]

    whole = stepped(None)
    assert same(whole, stepped(None)) and not same(whole, stepped(0.1))
    for method, truncation in [("replay", 1.0), ("paper", 0.0)]:
        with pytest.raises(MfjaxError, match="The truncation is"):
            hamiltonian.train(method=method, truncation=truncation, **options)


def test_a_full_pool_drops_its_oldest_frames(frames, level, tiny, monkeypatch):
    sizes, fit = [], replay.ReplayTerm.fit
    monkeypatch.setattr(replay, "_LARGEST_POOL", 3 * 7 * 7 * 4)
    monkeypatch.setattr(
        replay.ReplayTerm, "fit", lambda t, *rest: sizes.append(len(t.pools[0])) or fit(t, *rest)
    )
    hamiltonian.train(unlabelled=frames, level=level, steps=60, sizes=tiny)
    assert sizes[::8] == [1, 1, 2, 3, 3, 3, 3, 3]


def test_failed_solutions_are_counted_and_a_run_of_nothing_else_is_refused(frames, water, monkeypatch):
    solve, fails = replay.ReplayTerm.solve, iter([True, False, True, False])
    monkeypatch.setattr(replay.ReplayTerm, "solve", lambda *a: None if next(fails, True) else solve(*a))
    history = hamiltonian.train(water[:8], frames, steps=33)[1]
    assert (history.unlabelled, history.unconverged) == (2, 2)
    assert "2 frames were left out" in repr(history)
    with pytest.raises(MfjaxError, match="converged for none of the first 10"):
        hamiltonian.train(water[:8], frames, steps=30)


def test_a_single_frame_is_learned(water, level):
    before, after = (hamiltonian.train(unlabelled=water[:1], level=level, steps=n)[0] for n in (0, 100))
    assert error(after, water[:1]) < error(before, water[:1]) / 4


def test_a_run_that_does_harm_returns_the_weights_it_started_from(supervised, frames, monkeypatch):
    monkeypatch.setattr(training, "_FINE_TUNING_RATE", 3.0)
    net, history = hamiltonian.train(unlabelled=frames, start=supervised[0], steps=10)
    assert (history.steps, history.best_step) == (10, 0)
    assert same(net, supervised[0])


def test_non_finite_gradients_are_skipped_and_a_run_of_nothing_else_is_refused(frames, level, monkeypatch):
    sound = terms._loss_gradient
    factors = iter([np.nan, 1, 1, np.inf, 1, 1])

    def spoiled(*arguments):
        factor = next(factors, np.nan)
        return jax.tree.map(lambda leaf: leaf * factor, sound(*arguments))

    monkeypatch.setattr(terms, "_loss_gradient", spoiled)
    net, history = hamiltonian.train(unlabelled=frames, level=level, steps=6, method="paper")
    assert history.skipped == 2
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(net))
    json.dumps(history.records, allow_nan=False)
    with pytest.raises(MfjaxError, match="No training step gave a usable gradient"):
        hamiltonian.train(unlabelled=frames, level=level, steps=10**6, method="paper")


@pytest.mark.slow
def test_mixed_molecules_charges_and_gaps_in_the_labels(shaken, with_labels, level, monkeypatch):
    """In two shapes: water has its own, and H2 is padded to the size of hydroxide."""
    monkeypatch.setattr(dft, "few_shapes", lambda shapes: [s if s.n_atoms == 3 else pair for s in shapes])
    data = shaken(["H2O", "OH", "H2"], 24, seed=2)
    data = with_labels(Dataset.from_frames(data.numbers, data.positions, charges=[0, -1, 0] * 8))
    pair = dft.Shape.covering(dft.Shape.of(molecule(data, row, level.basis), level) for row in (1, 2))
    matrices = [None if row == 3 else data.hamiltonians[level.name][row] for row in range(24)]
    data = data.with_hamiltonians(level, Matrices.from_list(matrices))
    net, history = hamiltonian.train(data[:18], steps=250)
    start = hamiltonian.train(data[:18], steps=0)[0]
    assert (net.charges, history.labels, history.fock_builds["checks"]) == ((-1, 0), 17, 2)
    for rows in ([18, 21], [19, 22], [20, 23]):
        assert error(net, data[rows]) < error(start, data[rows]) / 4
    free = hamiltonian.train(unlabelled=data[:18], level=level, steps=250)[0]
    for rows in ([18, 21], [19, 22], [20, 23]):
        assert error(free, data[rows]) < error(start, data[rows]) / 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": "pbe/sto-3g"}, r"labels are at hf/sto-3g .* pbe/sto-3g .* was asked for"),
        ({"auxbasis": "none"}, "exact integrals.* was asked for"),
        ({"level": Level.parse("hf/sto-3g", auxbasis="weigend")}, "weigend.* was asked for"),
        ({"method": "magic"}, "no method 'magic'"),
        ({"self_consistency_weight": -1.0}, "weight is -1"),
        ({"adapter": True}, "adapter is trained beside a frozen network"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_conflicting_options_are_refused(water, options, message):
    with pytest.raises(MfjaxError, match=message):
        hamiltonian.train(water, steps=0, **options)


def test_a_correlated_level_is_not_trained_as_its_hartree_fock_reference(frames):
    with pytest.raises(MfjaxError, match="mp2/sto-3g has no Fock matrix"):
        hamiltonian.train(unlabelled=frames, level="mp2/sto-3g")


def test_missing_data_is_refused(water, frames):
    for arguments, message in [
        ((), "nothing to train on"),
        ((frames,), "no Fock"),
        ((water[[]],), "no frames"),
    ]:
        with pytest.raises(MfjaxError, match=message):
            hamiltonian.train(*arguments)


def test_a_start_keeps_its_basis_and_its_form(supervised, water):
    net = supervised[0]
    with pytest.raises(MfjaxError, match="starting network is at hf/sto-3g"):
        hamiltonian.train(unlabelled=water, start=net, level="hf/6-31g")
    with pytest.raises(MfjaxError, match="predicts through the Coulomb loop, and keeps its form"):
        hamiltonian.train(water, start=net, loop=False)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda h: h[np.ix_([0, 1, 4, 2, 3, 5, 6], [0, 1, 4, 2, 3, 5, 6])], "not a solution at hf/sto-3g"),
        (lambda h: 27.2 * h, "not a solution at hf/sto-3g"),
        (lambda h: np.pad(h, (0, 6)), "has 13 orbitals, and sto-3g gives the frame 7"),
    ],
    ids=["ORCA's order", "electronvolts", "another basis"],
)
def test_labels_that_are_not_what_they_claim_are_refused(supervised, water, level, spoil, message):
    matrices = [spoil(water.hamiltonians[level.name][row]) for row in range(3)]
    data = water[:3].with_hamiltonians(level, Matrices.from_list(matrices))
    with pytest.raises(MfjaxError, match=message):
        hamiltonian.train(data)
    with pytest.raises(MfjaxError, match=message):
        hamiltonian.evaluate(supervised[0], data)
