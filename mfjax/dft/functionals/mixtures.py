"""The functionals that are written in JAX, as weighted sums of terms."""

import inspect
from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from mfjax.dft.functionals import formulas
from mfjax.dft.functionals.formulas import B97Correlation, B97Exchange, Spins

_B3 = {formulas.slater: 0.08, formulas.becke88: 0.72, formulas.lyp: 0.81}
# The series for exchange, and for correlation of the same and of opposite spins.
_WB97 = {
    399: (  # ωB97X-D3
        (0.804272, 0.6989, 0.50894, -3.744903, 10.06079),
        (1.0, -4.868902, 21.295726, -36.020866, 19.177018),
        (1.0, 2.433266, -15.446008, 17.64439, -8.879494),
    ),
    463: (  # ωB97
        (1.0, 1.13116, -2.74915, 12.09, -5.71642),
        (1.0, -2.55352, 11.8926, -26.9452, 17.0927),
        (1.0, 3.99051, -17.0066, 1.07292, 8.88211),
    ),
    464: (  # ωB97X
        (0.842294, 0.726479, 1.0476, -5.70635, 13.2794),
        (1.0, -4.33879, 18.2308, -31.743, 17.2901),
        (1.0, 2.37031, -11.3995, 6.58405, -3.78132),
    ),
    466: ((0.833, 0.603, 1.194), (0.556, -0.257), (1.219, -1.85)),  # ωB97X-V, within ωB97X-D3(BJ)
}
# The semilocal terms of each libxc functional, by its number there.
TERMS: dict[int, dict[Callable, float]] = {
    1: {formulas.slater: 1.0},
    7: {formulas.vwn5: 1.0},
    8: {formulas.vwn_rpa: 1.0},
    101: {formulas.pbe_exchange: 1.0},
    106: {formulas.becke88: 1.0},
    130: {formulas.pbe_correlation: 1.0},
    131: {formulas.lyp: 1.0},
    402: {**_B3, formulas.vwn_rpa: 0.19},
    406: {formulas.pbe_exchange: 0.75, formulas.pbe_correlation: 1.0},
    433: {
        formulas.becke88: 0.35,
        formulas.becke88_short_range: 0.46,
        formulas.vwn5: 0.19,
        formulas.lyp: 0.81,
    },
    475: {**_B3, formulas.vwn5: 0.19},
    497: {formulas.r2scan_exchange: 1.0},
    498: {formulas.r2scan_correlation: 1.0},
    **{number: {B97Exchange(x): 1.0, B97Correlation(*c): 1.0} for number, (x, *c) in _WB97.items()},
}


class Mixture(eqx.Module):
    """A weighted sum of built-in terms, for a closed shell or for two spins."""

    terms: tuple[Callable, ...] = eqx.field(static=True)
    weights: Float[Array, " terms"]
    omega: float = eqx.field(static=True)

    def __call__(self, rho: Array, sigma: Array | None = None, tau: Array | None = None) -> Array:
        whole = {"rho": rho, "sigma": sigma, "tau": tau, "spins": None}
        doubled = whole
        if rho.ndim == 2:
            sigma = jnp.zeros((3, rho.shape[1]), rho.dtype) if sigma is None else sigma
            tau = jnp.zeros_like(rho) if tau is None else tau
            # The spins' gradients can cancel, and rounding can then leave a negative square.
            square = jnp.maximum(sigma[0] + 2 * sigma[1] + sigma[2], 1e-30 * (sigma[0] + sigma[2]))
            whole = {"rho": rho.sum(0), "sigma": square, "tau": tau.sum(0), "spins": Spins(rho, sigma)}
            # The exchange of each spin is half that of a closed shell with twice its density.
            doubled = {"rho": 2 * rho, "sigma": 4 * sigma[::2], "tau": 2 * tau}

        def value(term: Callable) -> Array:
            reads = inspect.signature(term).parameters
            known = (whole if "spins" in reads else doubled) | {"omega": jnp.asarray(self.omega)}
            energy = term(*(known[name] for name in reads))
            return energy.mean(axis=0) if energy.ndim == 2 else energy

        values = (w * value(term) for w, term in zip(self.weights, self.terms, strict=True))
        return sum(values, jnp.zeros(rho.shape[-1], rho.dtype))
