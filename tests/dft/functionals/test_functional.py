"""Functionals against libxc."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pyscf.dft import libxc

from mfjax import MfjaxError, dft
from mfjax.dft.functionals.functional import FAMILIES

NAMES = ["lda", "svwn", "pbe", "blyp", "pbe0", "b3lyp", "b3lyp5", "cam-b3lyp", "r2scan", "wb97x"]


def ingredients(rho, s, alpha):
    fermi = (3 * np.pi**2 * rho) ** (1 / 3)
    sigma = (2 * fermi * rho * s) ** 2
    return np.stack([rho, sigma, sigma / (8 * rho) + alpha * 0.3 * fermi**2 * rho])


def derivatives(functional, x):
    """Energy, gradient and Hessian at every column of `x`."""

    def at(point):
        return functional(*point[: FAMILIES[functional.family], None])[0]

    return jax.jit(jax.vmap(lambda p: (at(p), jax.grad(at)(p), jax.hessian(at)(p)), 1))(x)


@pytest.mark.parametrize("name", NAMES)
def test_energy_and_two_derivatives_equal_libxc_and_stay_finite(name):
    rng = np.random.default_rng(0)
    x = ingredients(10 ** rng.uniform(-7, 3, 400), 10 ** rng.uniform(-1.5, 1, 400), rng.uniform(0.01, 5, 400))
    densities = [-1e-3, 0, 1e-300, 1e-30, 1e-15, 1.1e-15, 1e-12, 1e-6, 1, 1e6]
    extreme = np.stack(np.meshgrid(densities, [0, 1e-40, 1e-20, 1], [0, 1e-20, 1])).reshape(3, -1)
    functional = dft.Functional.named(name)
    results = derivatives(functional, np.hstack([x, extreme]))
    for result in results:
        assert np.isfinite(result).all()
        assert not result[400:][extreme[0] <= 0].any()

    n, zero = FAMILIES[functional.family], np.zeros(400)
    rho = np.stack([x[0], np.sqrt(x[1]), zero, zero, zero, x[2]])[: {1: 1, 2: 4, 3: 6}[n]]
    per_electron, first, second = libxc.eval_xc(name, rho, deriv=2)[:3]
    # Where libxc lists the derivatives in (rho, sigma, tau).
    first_at, second_at = [0, 1, 3], [[0, 1, 6], [1, 2, 9], [6, 9, 4]]
    energy, gradient, hessian = (np.asarray(result[:400]) for result in results)
    np.testing.assert_allclose(energy, per_electron * x[0], rtol=1e-9)
    # In logarithmic derivatives relative to the energy, one tolerance suits ten decades of density.
    for i in range(n):
        scale = x[i] / energy
        np.testing.assert_allclose(gradient[:, i] * scale, first[first_at[i]] * scale, rtol=1e-8, atol=1e-9)
        for j in range(n):
            expected = second[second_at[i][j]] * scale * x[j]
            np.testing.assert_allclose(hessian[:, i, j] * scale * x[j], expected, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("name", [*NAMES[1:], "wb97", "hyb_gga_xc_wb97x_d3", "wb97x_v", "pw91", "tpss"])
def test_two_spins_equal_libxc_and_stay_finite_where_one_is_absent(name):
    rng, functional = np.random.default_rng(0), dft.Functional.named(name, nlc=False)
    rho = 10 ** rng.uniform(-5, 2, 200) * rng.uniform(0.02, 1, (2, 200))
    gradients = 3 * rho[:, None] ** (4 / 3) * rng.normal(size=(2, 3, 200))
    sigma = np.array([(gradients[a] * gradients[b]).sum(axis=0) for a, b in ((0, 0), (0, 1), (1, 1))])
    tau = sigma[::2] / (8 * rho) + 4.6 * rho ** (5 / 3) * rng.uniform(0.01, 4, (2, 200))
    n, tangents = FAMILIES[functional.family], [x * rng.normal(size=x.shape) for x in (rho, sigma, tau)]

    @jax.jit
    def two_derivatives(*x):
        return functional(*x), *jax.jvp(
            jax.grad(lambda x: functional(*x).sum()), (x,), (tuple(tangents[:n]),)
        )

    energy, slopes, curvatures = two_derivatives(*(rho, sigma, tau)[:n])
    stacked = np.concatenate([rho[:, None], gradients, tau[:, None]], axis=1)[:, : (1, 4, 5)[n - 1]]
    per_electron, first = libxc.eval_xc(name, tuple(stacked), spin=1)[:2]
    np.testing.assert_allclose(energy, per_electron * rho.sum(axis=0), rtol=1e-8)
    for x, slope, expected in zip(
        (rho, sigma, tau), slopes, [first[0], *first[1:2], *first[3:4]], strict=False
    ):
        np.testing.assert_allclose(
            x * slope / energy[None], x * expected.T / energy[None], rtol=1e-7, atol=1e-8
        )
    ahead, behind = (
        two_derivatives(*(x + t * dot for x, dot in zip((rho, sigma, tau)[:n], tangents, strict=False)))[1][0]
        for t in (1e-7, -1e-7)
    )
    np.testing.assert_allclose(
        curvatures[0] / slopes[0], (ahead - behind) / 2e-7 / slopes[0], atol=1e-4, rtol=1e-4
    )

    alone = [
        x * np.eye(len(x), 1) * np.geomspace(1e-30, 1, 200)[None] ** k
        for k, x in ((1, rho), (2, sigma), (1, tau))
    ]
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(two_derivatives(*alone[:n])))


def test_a_users_functional_says_whether_it_reads_both_spins():
    resolved = dft.Functional(lambda rho, sigma: rho[0] * rho[1] + sigma[1], spin_resolved=True)
    assert resolved(jnp.array([4.0]), jnp.array([8.0])) == 6
    with pytest.raises(MfjaxError, match="spin_resolved"):
        dft.Functional(jnp.square, "lda")(jnp.ones((2, 1)))


@pytest.mark.parametrize(
    ("name", "family", "exact"),
    [("hf", "hf", 1), ("pbe", "gga", None), (".3*HF + .7*B88, LYP", "gga", 0.3)],
)
def test_names_give_their_exact_exchange(name, family, exact):
    functional = dft.Functional.named(name)
    assert (functional.family, functional.exact_exchange) == (family, exact)
    assert functional.long_range_exchange is None


@pytest.mark.parametrize(
    "name", ["wb97m-v", "r2scan-3c", "scanl", "gga_x_lb", "b3lyp-d3", "mp2", "no such thing"]
)
def test_other_functionals_are_refused_by_name(name):
    with pytest.raises(MfjaxError, match=name):
        dft.Functional.named(name)


def test_inconsistent_definitions_are_refused():
    with pytest.raises(MfjaxError, match="family"):
        dft.Functional(jnp.square, "nonlocal")
    with pytest.raises(MfjaxError, match="omega"):
        dft.Functional(None, "hf", long_range_exchange=1.0)
    with pytest.raises(MfjaxError, match="omega"):
        dft.Functional.named("pbe", omega=0.3)


def test_functionals_that_differ_in_parameters_share_a_compilation():
    made = [dft.Functional(jax.tree_util.Partial(jnp.multiply, jnp.array(c)), "lda") for c in (0.6, 0.7)]
    assert jax.tree.structure(made[0]) == jax.tree.structure(made[1])
    assert made[1](jnp.ones(1)) == 0.7
