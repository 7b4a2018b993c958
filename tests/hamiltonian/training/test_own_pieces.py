"""A user's own optimiser, sizes, backbone, losses and terms."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from mfjax import Dataset, MfjaxError, dft, hamiltonian
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.training.pieces import Pieces

SGD = optax.sgd(1e-3)


class Small(nnx.Module):
    """Beside its weights it holds what must not train: a variable, a bare array and a random generator."""

    def __init__(self, seed=0, channels=4, activation=jnp.tanh):
        rngs, self.activation = nnx.Rngs(seed), activation
        rng = np.random.default_rng(seed)
        self.elements = nnx.Param(rng.normal(size=(9, channels)))
        self.mix = nnx.Linear(channels, channels, use_bias=False, rngs=rngs)
        self.gain = nnx.Param(np.ones(()))
        self.waves = nnx.Variable(rng.normal(size=(1, channels)))
        self.phases = jnp.asarray(rng.normal(size=(1, channels)))
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, graph):
        radial = jnp.cos(graph.lengths[:, None] * self.waves[...] + self.phases)
        scalars = self.activation(self.mix(radial * self.elements[...][graph.numbers[graph.senders]]))
        scalars = self.gain[...] * self.dropout(scalars) * graph.envelope[:, None]
        return graph.sum_edges(graph.harmonics[:, :, None] * scalars[:, None])


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def pure(net, data):
    return np.asarray(net(data.batch(0), np.zeros((1, 7, 7)))[0])


@pytest.fixture(scope="module")
def start(water, tiny):
    """No head is zero, so that every weight has a gradient."""
    return hamiltonian.train(water[:8], sizes=tiny, steps=20)[0]


@pytest.fixture(scope="module")
def direct(start):
    """Without the loop, the default loss on labels is `label_loss` of H itself."""
    return hamiltonian.Network(replace(start.model, loop=False), start.level, start.charges, "[]")


@pytest.fixture(scope="module")
def own(water):
    module = Small()
    return module, *hamiltonian.train(water[:20], backbone=module, steps=150)


@pytest.fixture(scope="module")
def by_hand(start, water, level):
    """The gradient of a loss of the first frame's H and system, in millihartree, by public names alone."""
    system = dft.System.from_molecule(dft.molecule(water, 0, level.basis), level)
    batch, baseline = water.batch(0), start.baseline(water[:1])
    linearised = jax.jit(lambda net: jax.vjp(lambda net: net(batch, baseline)[0], net))

    def gradient(net, loss):
        h, pull = linearised(net)
        return jax.jit(lambda pull, slope: pull(slope)[0])(pull, 1e3 * jax.jit(jax.grad(loss))(h, system))

    return gradient


def test_an_optimiser_takes_the_steps_of_a_plain_optax_loop(direct, water, level, by_hand):
    start = direct
    rate = optax.linear_schedule(1e-2, 1e-3, 3)
    optimiser = optax.chain(
        optax.add_decayed_weights(1.0), optax.inject_hyperparams(optax.sgd)(rate, momentum=0.5)
    )
    label = water.hamiltonians[level.name][0]

    def loss(h, system):
        return jnp.abs(h - label).mean() + jnp.sqrt(((h - label) ** 2).mean())

    @jax.jit
    def step(net, state, gradient):
        change, state = optimiser.update(gradient, state, net)
        return optax.apply_updates(net, change), state

    net, state = start, jax.jit(optimiser.init)(start)
    for _ in range(3):
        net, state = step(net, state, by_hand(net, loss))
    found = hamiltonian.train(water[:1], start=start, optimiser=optimiser, steps=3)[0]
    assert np.abs(flat(net) - flat(start)).max() > 1e-2
    np.testing.assert_allclose(flat(found), flat(net), atol=1e-5)


def test_a_rate_of_zero_changes_nothing_and_a_step_that_is_not_finite_is_skipped(start, water):
    optimiser = optax.adamw(lambda step: jnp.where(step < 2, 0.0, jnp.nan))
    net, history = hamiltonian.train(water[:4], start=start, optimiser=optimiser, steps=5)
    assert history.skipped == 3
    np.testing.assert_array_equal(flat(net.model), flat(start.model))


def test_own_losses_are_descended_and_their_last_weights_kept(start, water, level, by_hand):
    """The first leads away from self-consistency."""
    label = water.hamiltonians[level.name][0]

    def loss(h, system):
        return 5000 * jnp.vdot(h, system.overlap)

    def label_loss(h, label, system):
        return hamiltonian.label_loss(h, label, system) + jnp.sum((h - label) ** 2)

    net, history = hamiltonian.train(
        water[:1],
        water[:1],
        start=start,
        loss=loss,
        label_loss=label_loss,
        self_consistency_weight=0.01,
        optimiser=SGD,
        steps=1,
    )
    expected = by_hand(start, lambda h, system: 0.01 * loss(h, system) + label_loss(h, label, system))
    np.testing.assert_allclose(flat(net), flat(start) - 1e-3 * flat(expected), atol=1e-5)
    assert history.records[-1]["validation"] > 1.1 * history.records[0]["validation"]  # not a tie
    assert {"loss", "label_loss"} < history.records[-1].keys()


def test_the_public_label_loss_is_the_default(direct, water):
    start = direct
    ours, theirs = (
        hamiltonian.train(water[:4], start=start, label_loss=loss, optimiser=SGD, steps=3)[0]
        for loss in (None, hamiltonian.label_loss)
    )
    assert np.abs(flat(ours) - flat(start)).max() > 1e-4
    np.testing.assert_allclose(flat(ours), flat(theirs), atol=1e-6)


def test_an_own_term_is_added_to_the_labels_and_its_last_weights_kept(start, water):
    class Growth(hamiltonian.Term):
        def gradient(self, model):
            return jax.tree.map(lambda w: -self.weight * np.asarray(w, float), model.trainable), {}

    options = {"start": start, "optimiser": SGD, "steps": 1}
    net, history = hamiltonian.train(
        water[:1], water[1:3], method=Growth, self_consistency_weight=1000, **options
    )
    labels_alone = hamiltonian.train(water[:1], **options)[0]
    np.testing.assert_allclose(flat(net), flat(labels_alone) + flat(start), atol=1e-6)
    assert history.records[-1]["validation"] > 1.1 * history.records[0]["validation"]  # not a tie


def test_weights_promoted_to_float64_predict_as_before(start, water):
    promoted = jax.tree.map(lambda w: np.float64(1) * w, start)
    assert flat(promoted).dtype == np.float64
    np.testing.assert_array_equal(pure(promoted, water), pure(start, water))


def test_a_network_of_other_sizes_is_saved_with_them(start, tiny, tmp_path):
    start.save(tmp_path / "net.h5")
    loaded = hamiltonian.load(tmp_path / "net.h5")
    assert loaded.model.sizes == tiny and loaded.model.weights["gate_in"].shape == (1, 32, 8)
    np.testing.assert_array_equal(flat(loaded.model), flat(start.model))
    with pytest.raises(MfjaxError, match="has the built-in backbone"):
        hamiltonian.load(tmp_path / "net.h5", backbone=Small())


def test_an_own_backbone_learns_in_its_params_alone(own, water):
    module, net, history = own
    assert history.records[-1]["label_error"] < history.records[0]["label_error"] / 4
    assert (
        hamiltonian.evaluate(net, water[20:], scf_frames=0)["metrics"]["hamiltonian"]
        < history.records[0]["label_error"] / 3
    )
    fresh, trained = Small(), net.model.backbone
    np.testing.assert_array_equal(*(flat(nnx.state(m, nnx.Param)) for m in (module, fresh)))
    for name in ("elements", "gain"):
        assert np.abs(trained.weights[name][...] - getattr(fresh, name)[...]).max() > 1e-3
    np.testing.assert_array_equal(trained.constants["waves"][...], fresh.waves[...])
    assert len(jax.tree.leaves(net)) == len(jax.tree.leaves(net.model.weights)) + 3


def test_an_own_backbone_follows_a_turn_and_a_mirror(own, water):
    turn = -Rotation.random(rng=0).as_matrix()
    moved = Dataset.from_frames(water.numbers[0], [water.positions[0] @ turn.T + 3])
    u = block_diag(np.eye(2), turn, np.eye(2))  # PySCF's p functions are x, y and z
    np.testing.assert_allclose(pure(own[1], moved), u @ pure(own[1], water) @ u.T, atol=1e-6)


def test_an_own_backbone_is_saved_as_the_refusal_says(own, water, tmp_path):
    net, path = own[1], tmp_path / "net.h5"
    with pytest.raises(MfjaxError, match=r"weights_only=True.*backbone=Small"):
        net.save(path)
    assert not list(tmp_path.iterdir())
    net.save(path, weights_only=True)
    loaded = hamiltonian.load(path, backbone=Small(seed=1))
    np.testing.assert_array_equal(pure(loaded, water), pure(net, water))
    tuned = hamiltonian.train(water[:4], start=loaded, steps=2)[0]
    assert not np.array_equal(flat(tuned.model.backbone.weights), flat(net.model.backbone.weights))
    with pytest.raises(MfjaxError, match="needs the code of its backbone"):
        hamiltonian.load(path)
    with pytest.raises(MfjaxError, match="saved with another backbone"):
        hamiltonian.load(path, backbone=Small(activation=jnp.sin))


def test_an_adapter_leaves_an_own_backbone_alone(own):
    model = own[1].model.with_adapter(seed=0)
    assert len(jax.tree.leaves(replace(model, frozen=True).trainable)) == len(jax.tree.leaves(model.adapter))


class Given(nnx.Module):
    def __init__(self, function):
        self.function = function

    def __call__(self, graph):
        return self.function(graph)


@pytest.mark.parametrize(
    "function",
    [lambda g: g.sum_edges(g.harmonics * g.envelope[:, None]), lambda g: g.sum_edges(g.lengths[:, None])],
    ids=["vectors as scalars", "no envelope"],
)
def test_a_backbone_that_breaks_a_symmetry_is_pointed_out(function, water, level):
    with pytest.warns(UserWarning, match="do not follow a molecule"):
        hamiltonian.Network.untrained(water, level, backbone=Given(function))


@pytest.mark.slow
def test_a_checkpoint_goes_on_with_the_same_pieces_and_refuses_others(water, tiny, tmp_path):
    def pieces(rate=1e-3, seed=0):
        return {
            "optimiser": optax.noisy_sgd(rate, key=0),  # its state holds a random key
            "loss": lambda h, system: jnp.vdot(h, system.overlap),
            "label_loss": lambda h, label, system: jnp.sum((h - label) ** 2),
            "backbone": Small(seed),
        }

    def run(**options):
        return hamiltonian.train(
            water[:8], water[8:10], steps=3, checkpoint=tmp_path, checkpoint_seconds=0, **options
        )[0]

    whole = run(**pieces())
    np.testing.assert_array_equal(flat(run(**pieces()).model), flat(whole.model))
    assert np.abs(flat(run(**pieces(rate=0.0))) - flat(whole)).max() > 0  # the last step is at the new rate
    for options, names in [
        (pieces() | {"optimiser": optax.adam(1e-3)}, "optimiser"),
        (pieces() | {"label_loss": hamiltonian.label_loss}, "label_loss"),
        (pieces(seed=1), "backbone"),
        (pieces() | {"backbone": None, "sizes": tiny}, ".*sizes and backbone"),
    ]:
        with pytest.raises(MfjaxError, match=rf"differs in its {names}\."):
            run(**options)


def test_pieces_that_cannot_serve_are_refused(start, water, tiny):
    for options, message in [
        ({"optimiser": optax.polyak_sgd(), "start": start}, "from a gradient alone"),
        ({"optimiser": optax.lookahead(SGD, 2, 0.5), "start": start}, "from a gradient alone"),
        ({"backbone": nnx.Linear(3, 3, rngs=nnx.Rngs(0))}, "must take a `hamiltonian.Graph`"),
        ({"label_loss": lambda h, label: h.sum(), "start": start}, r"label_loss\(h, label, system\)"),
        ({"label_loss": lambda h, *_: np.asarray(h).sum(), "start": start}, "with jax.numpy"),
        ({"label_loss": lambda h, *_: (h.sum(), {}), "start": start}, "one number for a frame"),
        ({"sizes": tiny, "start": start}, "has its sizes"),
        ({"backbone": Small(), "start": start}, "has its sizes and its backbone"),
        ({"backbone": Small(), "sizes": tiny}, "those of the built-in backbone"),
        ({"backbone": Given(lambda graph: graph.harmonics)}, r"gave \(15, 9\) for 5 atoms"),
        ({"loss": hamiltonian.self_consistency_loss}, "acts on unlabelled frames"),
        ({"loss": hamiltonian.self_consistency_loss, "method": "replay"}, "Leave out the method"),
        ({"method": hamiltonian.self_consistency_loss}, "as `loss`"),
        ({"label_loss": lambda h, label, system: h - label, "start": start}, "one number for a frame"),
    ]:
        with pytest.raises(MfjaxError, match=message):
            hamiltonian.train(water[:2], steps=0, **options)
    # Under pytest the annotations of `train` would refuse these first.
    with pytest.raises(MfjaxError, match="Give one of Optax's"):
        Pieces.checked(None, None, None, optax.adam, None, labelled=True, unlabelled=False)
    for options, message in [({"backbone": Small}, "instance"), ({"sizes": (1, 4, 8)}, "hamiltonian.Sizes")]:
        with pytest.raises(MfjaxError, match=message):
            Correction.untrained(start.model.layout, "sto-3g", **options)
    for sizes in ({"depth": 0}, {"channels": -1}, {"width": 7}):
        with pytest.raises(MfjaxError, match="Sizes has"):
            hamiltonian.Sizes(**sizes)
