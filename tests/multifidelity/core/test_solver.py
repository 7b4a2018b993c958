from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from mfml_qc.mfml import ModelMFML
from sklearn.gaussian_process.kernels import Matern

from mfjax import MfjaxError
from mfjax import multifidelity as mf
from mfjax.multifidelity.core.submodels import solve_columns

SIZES, WIDTH, RIDGE = (90, 50, 31, 12), 4.0, 1e-8


def problem(n_rows, seed):
    x = np.random.default_rng(seed).normal(size=(n_rows, 5))
    waves = [np.sin(x.sum(axis=1) / 2) + 0.5**level * np.cos(x[:, level]) + level for level in range(4)]
    return x, np.stack(waves, axis=1)


(X, Y), VALIDATION, (QUERIES, ANSWERS) = problem(100, 0), problem(40, 1), problem(25, 2)


def reference(method, x, y, sizes, queries, baseline):
    """The paper's equations, with one dense solve for each sub-model."""
    kernel, delta, top = Matern(WIDTH, nu=1.5), "delta" in method, len(sizes) - 1
    levels = range(delta, top + 1) if "mf" in method else [top]
    terms = [(f, sizes[f], 1) for f in levels] + [(f, sizes[f + 1], -1) for f in levels[:-1]]

    def sub_models(points):
        columns = []
        for f, n, _ in terms:
            alpha = np.linalg.solve(kernel(x[:n]) + RIDGE * np.eye(n), y[:n, f] - delta * y[:n, 0])
            columns.append(kernel(points, x[:n]) @ alpha)
        return np.stack(columns, axis=1)

    coefficients = [sign for *_, sign in terms]
    if method.startswith("o-"):
        points, labels = VALIDATION
        coefficients = np.linalg.lstsq(sub_models(points), labels[:, -1] - delta * labels[:, 0], rcond=1e-9)[
            0
        ]
    return sub_models(queries) @ coefficients + delta * baseline


def predict(method, x=X, y=Y, sizes=SIZES, width=WIDTH, ridge=RIDGE, queries=QUERIES):
    f = mf.solve(mf.Matern(width), x, y, sizes=sizes, ridge=ridge, method=method, validation=VALIDATION)
    return f(queries, ANSWERS[:, 0]) if "delta" in method else f(queries)


@pytest.mark.parametrize("method", list(mf.METHODS)[:-1])
def test_equals_one_solve_per_sub_model_and_reads_no_other_entry(method):
    known = np.arange(len(X))[:, None] < [SIZES]
    ours = predict(method, np.where(known[:, :1], X, np.nan), np.where(known, Y, np.nan))
    expected = reference(method, X, Y, SIZES, QUERIES, ANSWERS[:, 0])
    np.testing.assert_allclose(ours, expected, atol=1e-8 * Y[:, -1].std(), rtol=0)


def test_levels_with_the_same_rows():
    sizes = (90, 40, 40, 12)
    expected = reference("o-mfml", X, Y, sizes, QUERIES, 0)
    np.testing.assert_allclose(predict("o-mfml", sizes=sizes), expected, atol=1e-7)


def test_several_tiles_of_rows_and_queries():
    (x, y), queries, sizes = problem(2100, 3), problem(1100, 4)[0], (2100, 1500, 768, 70)
    expected = reference("mfml", x, y, sizes, queries, 0)
    np.testing.assert_allclose(predict("mfml", x, y, sizes, queries=queries), expected, atol=1e-8, rtol=0)


@pytest.mark.parametrize(("method", "optimiser"), [("mfml", "default"), ("o-mfml", "OLS")])
def test_equals_mfml_4_qc(method, optimiser):
    values, indexes = np.empty(4, object), np.empty(4, object)
    for level, size in enumerate(SIZES):
        values[level], indexes[level] = Y[:size, level], np.column_stack([np.arange(size)] * 2)
    peer = ModelMFML(reg=RIDGE, kernel="matern", sigma=WIDTH)
    peer.train(X, y_trains=values, indexes=indexes)
    expected = peer.predict(QUERIES, X_val=VALIDATION[0], y_val=VALIDATION[1][:, -1], optimiser=optimiser)
    np.testing.assert_allclose(predict(method), expected, atol=1e-8 * Y[:, -1].std(), rtol=0)


def test_properties_share_one_fit():
    def both(labels):
        return np.stack([labels, labels**2], axis=-1)

    def fit(labels, held):
        return mf.solve(
            mf.Matern(WIDTH), X, labels, SIZES, RIDGE, method="o-mf-delta", validation=(VALIDATION[0], held)
        )

    together = fit(both(Y), both(VALIDATION[1]))(QUERIES, both(ANSWERS[:, 0]))
    np.testing.assert_allclose(together[:, 0], predict("o-mf-delta"), atol=1e-8)
    np.testing.assert_allclose(
        together[:, 1], fit(Y**2, VALIDATION[1] ** 2)(QUERIES, ANSWERS[:, 0] ** 2), atol=1e-8
    )


def test_jit_and_vmap_over_length_scales_and_sizes():
    widths, sizes = jnp.array([2.0, WIDTH]), jnp.array([(100, 20, 20, 3), SIZES])
    batched = jax.jit(jax.vmap(lambda width, size: predict("mfml", width=width, sizes=size)))(widths, sizes)
    np.testing.assert_allclose(batched[0], predict("mfml", width=2.0, sizes=(100, 20, 20, 3)), atol=1e-9)
    np.testing.assert_allclose(batched[1], predict("mfml"), atol=1e-9)


def check_slopes(loss, arguments, rtol):
    """Reverse mode against a central difference along one direction for each argument."""
    value_and_grad, random = jax.jit(jax.value_and_grad(loss)), np.random.default_rng(0)
    gradients = value_and_grad(arguments)[1]
    for name, value in arguments.items():
        step = (1e-5 if np.ndim(value) else 1e-4) * np.abs(value).mean() * random.normal(size=np.shape(value))
        ahead, behind = (value_and_grad(arguments | {name: value + sign * step})[0] for sign in (1, -1))
        assert abs(ahead - behind) > 1e-11, name
        np.testing.assert_allclose(
            2 * jnp.vdot(gradients[name], step), ahead - behind, rtol=rtol, err_msg=name
        )


def test_gradient_through_fitted_coefficients():
    arguments = {"width": np.float64(WIDTH), "ridge": np.float64(1e-2), "x": X, "y": Y, "queries": QUERIES}
    check_slopes(lambda given: (predict("o-mf-delta", **given) ** 2).sum(), arguments, rtol=1e-5)


def test_gradient_across_tiles():
    x, y = problem(1100, 3)
    arguments = {"width": np.float64(WIDTH), "ridge": np.float64(1e-2), "x": x, "y": y}
    check_slopes(
        lambda given: (predict("mfml", sizes=(1100, 700, 90, 9), **given) ** 2).sum(), arguments, 1e-5
    )


@pytest.mark.parametrize("kernel", ["matern", "laplacian"])
def test_gradient_in_coordinates_when_a_query_is_a_training_frame(kernel):
    def loss(given):
        x = jax.vmap(lambda r: mf.coulomb_matrix(jnp.array([8, 1, 1, 0]), r))(given["positions"])
        return (mf.solve(mf.KERNELS[kernel](10.0), x, Y[:12, :2], (12, 5), 1e-2)(x[:7]) ** 2).sum()

    check_slopes(loss, {"positions": np.random.default_rng(0).normal(size=(12, 4, 3))}, rtol=1e-5)


def test_forward_mode_and_second_order():
    def slope(width):
        return jax.grad(lambda w: predict("mfml", width=w).sum())(width)

    curve = jax.jit(lambda width: jax.jvp(slope, (width,), (1.0,)))
    difference = (curve(WIDTH + 1e-3)[0] - curve(WIDTH - 1e-3)[0]) / 2e-3
    assert abs(difference) > 1e-3
    np.testing.assert_allclose(curve(WIDTH)[1], difference, rtol=1e-5)


def test_left_out_errors_equal_refits():
    sizes, kernel = np.array([60, 20]), Matern(WIDTH, nu=1.5)
    arrays = jax.device_put((X, Y[:, :2], sizes))
    errors = solve_columns(mf.Matern(WIDTH), *arrays, 1e-3, 30).left_out_errors
    for row, column in [(0, 0), (29, 0), (19, 1)]:
        rest = np.delete(np.arange(sizes[column]), row)
        alpha = np.linalg.solve(kernel(X[rest]) + 1e-3 * np.eye(len(rest)), Y[rest, column])
        assert errors[row, column] == pytest.approx(kernel(X[[row]], X[rest])[0] @ alpha - Y[row, column])
    assert not errors[20:, 1].any()


def test_a_failed_fit_raises_or_under_jit_clears_its_flag():
    twins = np.concatenate([X[:50], X[:50]])
    with pytest.raises(MfjaxError, match="Raise the ridge"):
        predict("mfml", twins, ridge=0.0)
    with pytest.raises(MfjaxError, match="finite"):
        predict("mfml", y=np.where(Y[0, 0] == Y, np.nan, Y))
    fit = jax.jit(lambda ridge, sizes: mf.solve(mf.Matern(WIDTH), twins, Y, sizes, ridge))
    assert fit(1e-6, SIZES).ok
    for failed in fit(0.0, SIZES), fit(1e-6, SIZES[::-1]):
        assert not failed.ok
        assert np.isnan(failed.weights).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": SIZES[::-1]}, "cheapest first"),
        ({"sizes": (101, 50, 31, 12)}, "between 100 and 1"),
        ({"sizes": SIZES[:3]}, "one size per level"),
        ({"method": "gpr"}, "Choose from krr"),
        ({"method": "o-mfml"}, "validation="),
        ({"method": "o-mfml", "validation": (X[:7], Y[:7])}, "at least 14"),
        ({"method": "o-mf-delta", "validation": (X, Y[:, -1])}, "must have the columns"),
        ({"method": "delta", "labels": Y[:, :1], "sizes": (9,)}, "a baseline level"),
    ],
)
def test_refused_arguments(options, message):
    with pytest.raises(MfjaxError, match=message):
        mf.solve(mf.Matern(WIDTH), **{"features": X, "labels": Y, "sizes": SIZES} | options)


def test_a_baseline_is_passed_exactly_when_needed():
    with pytest.raises(MfjaxError, match="baseline values"):
        mf.solve(mf.Matern(WIDTH), X, Y, SIZES, RIDGE, method="delta")(QUERIES)
    with pytest.raises(MfjaxError, match="Pass no baseline"):
        mf.solve(mf.Matern(WIDTH), X, Y, SIZES, RIDGE)(QUERIES, ANSWERS[:, 0])


def test_float32_input_is_promoted_and_float32_mode_refused():
    np.testing.assert_allclose(predict("mfml", X.astype("f4"), Y.astype("f4")), predict("mfml"), atol=1e-4)
    with jax.enable_x64(False), pytest.raises(MfjaxError, match="jax_enable_x64"):
        predict("mfml")


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator reports its own memory")
def test_a_factor_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**33))
    for count, message in [(50_000, "GiB are free"), (131_073, "up to 131,072 points")]:
        with pytest.raises(MfjaxError, match=message):
            mf.solve(mf.Matern(WIDTH), np.zeros((count, 1)), np.zeros((count, 1)), (count,))
