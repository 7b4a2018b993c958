"""A user's kernels and descriptors go through `fit`, `curves` and a file."""

import equinox as eqx
import h5py
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from mfjax import Dataset, MfjaxError
from mfjax import multifidelity as mf
from mfjax.multifidelity.descriptors import descriptor_for
from mfjax.multifidelity.estimator import MultifidelityRegressor
from mfjax.multifidelity.models.blueprints import entry
from mfjax.multifidelity.regression.family import Family
from mfjax.multifidelity.regression.tuning.choice import tune

X = np.random.default_rng(0).uniform(-2, 2, (100, 2))
Y = np.sin(2 * X[:, :1]) + np.sin(0.7 * X[:, 1:]) + np.random.default_rng(1).normal(0, 0.05, (100, 1))


def squares(x, y):
    return ((x[:, None] - y[None]) ** 2).sum(axis=2)


class Cauchy(mf.Kernel):
    length_scale: jax.Array

    def matrix(self, x, y):
        return 1 / (1 + ((x[:, None] - y[None]) ** 2).sum(axis=2) / self.length_scale**2)


class Widths(mf.Kernel):
    widths: jax.Array

    def matrix(self, x, y):
        return jnp.exp(-squares(x / self.widths[None], y / self.widths[None]) / 2)


class Logarithmic(mf.Kernel):
    """`Widths` in parameters of any sign."""

    first: float
    second: float

    def matrix(self, x, y):
        return Widths(jnp.exp(jnp.array([self.first, self.second]))).matrix(x, y)


class Formula(mf.Kernel):
    function: object = eqx.field(static=True)
    scale: float | None = None

    def matrix(self, x, y):
        return self.function(squares(x, y) * (1 if self.scale is None else self.scale))


class Decays(mf.Descriptor):
    """exp(-rate r) of every pair. The labels are nearly a quadratic in these at a rate of 2."""

    rate: float
    masked: bool = eqx.field(static=True)

    def __init__(self, rate, masked=True):
        self.rate, self.masked = rate, masked

    def __call__(self, numbers, positions):
        i, j = np.tril_indices(len(numbers), -1)
        real = (numbers[i] > 0) & (numbers[j] > 0) | (not self.masked)
        distances = jnp.sqrt(jnp.where(real, ((positions[i] - positions[j]) ** 2).sum(axis=1), 1))
        return real * jnp.exp(-self.rate * distances)


@pytest.fixture(scope="module")
def water(sample):
    return sample(["H2O"], (60, 30, 15))


@pytest.fixture(scope="module")
def unseen(sample):
    return sample(["H2O"], (12, 12, 12), seed=1, forces=(12, 12, 12))


@pytest.fixture(scope="module")
def own(water):
    return mf.fit(water, kernel=Cauchy(1.0), descriptor=Decays(0.5))


def tuned(kernel, length_scale=None):
    family = Family().given(kernel, length_scale, None)
    family.check(X)
    return tune(family, X, Y)


def test_several_parameters_of_any_sign_reach_the_likelihoods_maximum():
    found = GaussianProcessRegressor(ConstantKernel() * RBF([1, 1]) + WhiteKernel()).fit(X, Y).kernel_
    kernel, ridge, _ = tuned(Widths(jnp.ones(2)))
    np.testing.assert_allclose(kernel.widths, found.k1.k2.length_scale, rtol=0.05)
    assert ridge == pytest.approx(found.k2.noise_level / found.k1.k1.constant_value, rel=0.3)
    kernel = tuned(Logarithmic(0.0, -0.5)).kernel
    np.testing.assert_allclose(np.exp([kernel.first, kernel.second]), found.k1.k2.length_scale, rtol=0.05)


@pytest.mark.parametrize("start", [1e-4, 1e4])
def test_a_parameter_of_any_name_is_found_from_a_poor_start(start):
    expected, found = (tuned(Widths(np.full(2, width))).kernel.widths for width in (1.0, start))
    np.testing.assert_allclose(found, expected, rtol=0.05)


def test_few_rows_are_not_said_to_be_tuned(water):
    few = water[np.flatnonzero(water.labels["energy"].mask[:, -1])[:7]]
    model = mf.fit(few, "krr", kernel=Cauchy(1.0))
    assert model.length_scale == pytest.approx(1) and "tuned" not in repr(model)


@pytest.mark.filterwarnings("ignore:A JAX array is being set as static")
def test_a_static_array_is_refused_at_once_and_a_tuple_works():
    class Fixed(mf.Kernel):
        widths: object = eqx.field(static=True)

        def matrix(self, x, y):
            return Widths(jnp.array(self.widths)).matrix(x, y)

    class Outer(mf.Kernel):
        inner: mf.Kernel

        def matrix(self, x, y):
            return self.inner.matrix(x, y)

    for kernel in (Fixed(np.ones(2)), Outer(Fixed([np.ones(2)]))):
        with pytest.raises(MfjaxError, match=r"widths of Fixed holds an array\. Use a tuple"):
            tuned(kernel)
    assert tuned(Fixed((1.0, 2.0))).ridge == tuned(Fixed((1.0, 2.0))).ridge


def test_built_in_names_in_a_file_mean_the_built_in_classes(water, unseen, tmp_path, monkeypatch):
    model = mf.fit(water, kernel="matern", ridge=1e-6)
    monkeypatch.setitem(mf.KERNELS, "matern", Cauchy)
    monkeypatch.setitem(mf.DESCRIPTORS, "inverse-distances", Decays)
    model.save(tmp_path / "model.h5")
    np.testing.assert_array_equal(mf.load(tmp_path / "model.h5").predict(unseen), model.predict(unseen))
    with pytest.raises(MfjaxError, match="a name of its own"):
        entry(Cauchy(1.0))


def test_a_kernel_without_parameters_gets_a_ridge():
    found = GaussianProcessRegressor(ConstantKernel() * RBF(1, "fixed") + WhiteKernel()).fit(X, Y).kernel_
    setting = tuned(Formula(lambda s: jnp.exp(-s / 2)))
    assert setting.ridge == pytest.approx(found.k2.noise_level / found.k1.k1.constant_value, rel=0.1)
    assert np.isnan(setting.length_scale)


def test_a_built_in_object_is_tuned_and_saved_as_its_name_is(water, tmp_path):
    named, given = (mf.fit(water, kernel=kernel, ridge=1e-6) for kernel in ("matern", mf.Matern(5.0)))
    assert given.length_scale == pytest.approx(named.length_scale, rel=0.1)
    assert mf.fit(water, kernel=mf.Matern(5.0), length_scale=2.0).length_scale == 2
    given.save(tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5") as file:
        assert "objects" not in file.attrs
    assert mf.load(tmp_path / "model.h5").tuned_kernel.length_scale == given.length_scale


@pytest.mark.parametrize("name", mf.DESCRIPTORS)
def test_a_built_in_descriptor_is_an_object_without_arguments(name, water):
    assert eqx.tree_equal(descriptor_for(mf.DESCRIPTORS[name](), water), descriptor_for(name, water))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Cauchy, "is a class"),
        (squares, "subclass of mf.Kernel"),
        (Cauchy(1), "Give a float"),
        (Cauchy(np.nan), "finite real"),
        (mf.Matern(-1.0), "one positive number"),
        (Widths(np.ones(3)), "fails on vectors of 2 features"),
        (Formula(jnp.sum), r"Return the shape \(3, 2\)"),
        (Formula(lambda s: 1 - s), "not symmetric and positive definite"),
        (Formula(lambda s: jnp.exp(-jnp.sqrt(s)), 1.0), "no finite derivative in kernel.scale"),
    ],
)
def test_what_is_no_kernel_is_refused(kernel, message):
    with pytest.raises(MfjaxError, match=message):
        tuned(kernel)


def test_what_is_no_descriptor_is_refused(water):
    class Square(mf.Descriptor):
        def __call__(self, numbers, positions):
            return positions @ positions.T

    class Ordered(Decays):
        order: int = eqx.field(static=True, default=2)

    for descriptor, message in [(Square, "a class"), (Square(), "flat array"), (Ordered(1.0), "Rename")]:
        with pytest.raises(MfjaxError, match=message):
            descriptor_for(descriptor, water)
    with pytest.raises(MfjaxError, match="no parameter length_scale"):
        tuned(Widths(np.ones(2)), length_scale=1.0)


def test_unequal_widths_keep_the_symmetry_of_inverse_distances(water):
    descriptor = descriptor_for("inverse-distances", water)
    x, widths = descriptor.describe(water[:5]), np.array([0.1, 0.2, 0.4])
    sides = x, x[:, [1, 0, 2]]
    expected = np.mean([RBF(widths)(a, b) for a in sides for b in sides], axis=0)
    np.testing.assert_allclose(descriptor.kernel(Widths(widths)).matrix(x, x), expected, rtol=1e-12)
    assert not descriptor.kernel(Widths(np.ones(3))).invariant and descriptor.kernel(Cauchy(1.0)).invariant


def test_a_broadcast_kernel_has_the_gradient_of_its_formula():
    f = mf.solve(Cauchy(1.0), X, Y, (100,), 1e-2)
    apart = X[:32, None] - X[None]
    expected = np.einsum("mnd,mn,n->md", -2 * apart, (1 + (apart**2).sum(axis=2)) ** -2, f.weights)
    np.testing.assert_allclose(jax.jit(jax.grad(lambda x: f(x).sum()))(X[:32]), expected, atol=1e-10)


@pytest.mark.slow
def test_a_descriptor_is_tuned_with_the_kernel(own, unseen, mae):
    assert own.tuned_descriptor.rate == pytest.approx(2, rel=0.2) and mae(own, unseen) < 1e-6
    assert "Cauchy on Decays (rate" in repr(own) and "tuned: length scale, descriptor.rate, ridge" in repr(
        own
    )
    np.testing.assert_allclose(own.forces(unseen), unseen.labels["energy"].forces[:, -1], atol=1e-3)


@pytest.mark.slow
def test_a_descriptors_parameter_is_found_from_a_poor_start(water):
    model = mf.fit(water, kernel=Cauchy(1.0), descriptor=Decays(500.0))
    assert model.tuned_descriptor.rate == pytest.approx(2, rel=0.2)


@pytest.mark.slow
def test_atoms_that_an_own_descriptor_would_misread_are_refused(own, water):
    numbers, positions = water.frame(0)
    with pytest.raises(MfjaxError, match="Reorder them"):
        own.predict(Dataset.from_frames([numbers[::-1]], [positions[::-1]]))
    larger = Dataset.from_frames([[*numbers, 1]], [[*positions, [0, 0, 3]]])
    assert np.isfinite(own.predict(larger, extrapolate=True)).all()
    with pytest.raises(MfjaxError, match="padding atoms"):
        mf.fit(water, descriptor=Decays(2.0, masked=False)).predict(larger, extrapolate=True)


@pytest.mark.slow
def test_the_remedies_of_saving_and_loading_work(own, unseen, tmp_path, monkeypatch):
    path = tmp_path / "model.h5"
    path.write_text("kept")
    with pytest.raises(MfjaxError, match=r"mf.DESCRIPTORS\[.my-decays.\] = Decays"):
        own.save(path)
    assert path.read_text() == "kept"
    path.unlink()
    monkeypatch.setitem(mf.DESCRIPTORS, "my-decays", Decays)
    monkeypatch.setitem(mf.KERNELS, "my-cauchy", Cauchy)
    own.save(path)
    np.testing.assert_array_equal(*(m.predict(unseen, return_std=True) for m in (mf.load(path), own)))
    for other, message in [(mf.Gaussian, "other values"), (Widths, "fields length_scale")]:
        monkeypatch.setitem(mf.KERNELS, "my-cauchy", other)
        with pytest.raises(MfjaxError, match=message):
            mf.load(path)
    monkeypatch.delitem(mf.KERNELS, "my-cauchy")
    with pytest.raises(MfjaxError, match=r"mf.KERNELS\[.my-cauchy.\] = TheClass"):
        mf.load(path)


@pytest.mark.slow
def test_a_study_and_the_estimator_tune_objects_too(water, unseen):
    study = mf.curves(water, unseen, kernel=Cauchy(1.0), descriptor=Decays(0.5), methods="mfml", draws=1)
    assert study.tuned_descriptors["energy"].rate == pytest.approx(2, rel=0.2)
    assert isinstance(study.tuned_kernels["energy"], Cauchy) and study.table["mae"].min() < 1e-5
    widths = clone(MultifidelityRegressor(kernel=Widths(jnp.ones(2)))).fit(X, Y).kernel_.widths
    assert widths[1] > 2 * widths[0]


@pytest.mark.slow
def test_a_descriptor_is_tuned_on_forces_and_inducing_points(sample, unseen, mae):
    data = sample(["H2O"], (30, 12, 6), forces=(30, 12, 6))
    model = mf.fit(data, kernel=Cauchy(1.0), descriptor=Decays(0.5), inducing=60)
    assert model.tuned_descriptor.rate == pytest.approx(2, rel=0.2) and mae(model, unseen) < 1e-5
