"""`net.baseline(data)[rows]` brings the integrals that the pure call needs."""

import jax
import numpy as np
import pytest

from mfjax import MfjaxError, dft, hamiltonian


@pytest.fixture
def net(supervised):
    return supervised[0]


def test_only_the_selected_frames_integrals_are_computed(net, water, monkeypatch):
    baseline, made, make = net.baseline(water), [], dft.System.from_molecule
    monkeypatch.setattr(dft.System, "from_molecule", lambda *a, **k: made.append(1) or make(*a, **k))
    assert (len(baseline), baseline[3].shape, baseline[2:9][[0, 5]].shape) == (24, (7, 7), (2, 7, 7))
    np.testing.assert_array_equal(baseline[2:9][[0, 5]], np.asarray(baseline)[[2, 7]])
    assert not made
    assert len(jax.tree.leaves(baseline[2:9][[0, 5]])) > 2 == len(made)


def test_rows_are_checked_before_and_after_the_integrals_are_read(net, water):
    baseline = net.baseline(water[:2])
    for _ in range(2):
        with pytest.raises(IndexError):
            baseline[2]
        assert len(list(baseline)) == 2 and baseline.systems.overlap.shape == (2, 7, 7)


@pytest.mark.slow
def test_mixed_frames_predict_alike_under_jit_and_vmap_and_with_traced_rows(shaken, level, tiny):
    data = shaken(["H2O", "H2"], 4, seed=0)
    net = hamiltonian.train(unlabelled=data, level=level, sizes=tiny, steps=4)[0]
    rows, closed_over = np.array([3, 0]), net.baseline(data)
    batch = data.batch(rows)
    results = [
        net(batch, net.baseline(data)[rows]),
        jax.jit(jax.vmap(net))(batch, net.baseline(data)[rows]),
        jax.jit(lambda rows: net(batch, closed_over[rows]))(rows),
    ]
    for place, row in enumerate(rows.tolist()):
        alone = net.predict(dft.molecule(data, row, level.basis), refine=0)
        for result in results:
            np.testing.assert_allclose(result[place], np.pad(alone, (0, 7 - len(alone))), atol=1e-6)


def test_a_plain_array_is_refused_since_it_would_lose_the_coulomb_part(net, water):
    batch, matrices = water.batch([0]), np.asarray(net.baseline(water[:1]))
    for call in (net, jax.jit(net)):
        with pytest.raises(MfjaxError, match="needs integrals"):
            call(batch, matrices)
