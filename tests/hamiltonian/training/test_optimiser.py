import jax
import numpy as np
import pytest

from mfjax.hamiltonian.training.optimiser import PLAIN, WHITENED, initial_state, update

WEIGHTS = {"hidden": np.ones((3, 4), np.float32), "head": np.ones(4, np.float32)}


def step(state, size):
    gradient = jax.tree.map(lambda weights: np.full_like(weights, size), WEIGHTS)
    return update(state, [gradient], np.float32(0.01))


def same(a, b):
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, (a.weights, a.moments), (b.weights, b.moments))))


@pytest.mark.parametrize("size", [np.nan, np.inf, 1e30, 100.0])
def test_a_bad_gradient_is_counted_and_changes_nothing(size):
    before = step(step(initial_state(WEIGHTS), 1.0), 1.0)
    after = step(before, size)
    assert same(before, after)
    assert after.skipped == 1
    later = step(after, 1.0)
    assert later.skipped == 1
    assert all((later.weights[name] < before.weights[name]).all() for name in WEIGHTS)


@pytest.mark.parametrize("first", [np.nan, 0.0])
def test_a_useless_first_gradient_does_not_set_the_scale(first):
    state = step(step(initial_state(WEIGHTS), first), 1.0)
    assert all((state.weights[name] < 1).all() for name in WEIGHTS)


def test_a_lasting_change_of_scale_does_not_stop_the_training():
    state = initial_state(WEIGHTS)
    for size in [1.0] * 60 + [100.0] * 120:
        state = step(state, size)
    assert 0 < state.skipped < 120
    assert not same(state, step(state, 100.0))


def test_whitening_solves_a_fit_with_correlated_features_that_muon_alone_does_not():
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(16, 16)))[0] * np.logspace(0, -2, 16)[:, None]
    true, samples = rng.normal(size=(16, 8)), rng.normal(size=(600, 4, 16)) @ mixing
    errors = []
    for optimiser in (WHITENED, PLAIN):
        state = initial_state({"w": np.zeros((16, 8), np.float32)}, optimiser)
        for step, x in enumerate(samples):
            gradient = x.T @ np.sign(x @ (np.asarray(state.weights["w"]) - true))
            state = update(state, [{"w": gradient}], np.float32(0.06 * (1 - step / 600)), optimiser)
        errors.append(np.abs(mixing @ (np.asarray(state.weights["w"]) - true)).mean())
    assert errors[0] < errors[1] / 1.3
