import jax
import numpy as np
import pytest

from mfjax.hamiltonian.training.optimiser import initial_state, update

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
