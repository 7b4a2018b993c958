"""Density functionals: the named ones, and the wrapper for a user's own."""

import inspect
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float
from pyscf.dft import libxc
from pyscf.scf.dispersion import parse_dft

from mfjax.dft.functionals import formulas
from mfjax.errors import MfjaxError
from mfjax.runtime.pytrees import Function

# The number of ingredients, of (rho, sigma, tau), that each family reads.
FAMILIES = {"hf": 0, "lda": 1, "gga": 2, "mgga": 3}
# Points with less density than this add nothing, and a functional never sees them.
DENSITY_FLOOR = 1e-15
# In float32 the powers of less density, or of a smaller sigma or tau, would leave the range of numbers.
_FLOAT32_FLOORS = 1e-7, 1e-18
SUPPORTED = "hf, lda, svwn, pbe, blyp, pbe0, b3lyp, b3lyp5, cam-b3lyp and r2scan"

_B3 = {formulas.slater: 0.08, formulas.becke88: 0.72, formulas.lyp: 0.81}
# The semilocal terms of each libxc functional, by its number there.
_TERMS: dict[int, dict[Callable, float]] = {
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
}


def _reads(term: Callable) -> list[str]:
    return list(inspect.signature(term).parameters)


class Mixture(eqx.Module):
    """A weighted sum of built-in terms."""

    terms: tuple[Callable, ...] = eqx.field(static=True)
    weights: Float[Array, " terms"]
    omega: float = eqx.field(static=True)

    def __call__(self, rho: Array, sigma: Array | None = None, tau: Array | None = None) -> Array:
        known = {"rho": rho, "sigma": sigma, "tau": tau, "omega": jnp.asarray(self.omega)}
        values = (term(*(known[name] for name in _reads(term))) for term in self.terms)
        return sum((w * value for w, value in zip(self.weights, values, strict=True)), jnp.zeros_like(rho))


class Functional(Function):
    """E_xc = ∫ energy_density + exact_exchange · E_x[1/r] + long_range_exchange · E_x[erf(ωr)/r].

    `energy_density` gives the energy per volume, point by point, from 1-d arrays: `(rho)` for the family
    "lda", `(rho, sigma)` for "gga" and `(rho, sigma, tau)` for "mgga". Make it an Equinox module or a
    `jax.tree_util.Partial` and its arrays receive gradients, as the two fractions do.
    """

    arrays: Any
    skeleton: Any = eqx.field(static=True)
    family: str = eqx.field(static=True)
    exact_exchange: Float[Array, ""] | None
    long_range_exchange: Float[Array, ""] | None
    omega: float = eqx.field(static=True)

    def __init__(
        self,
        energy_density: Callable | None,
        family: str = "gga",
        *,
        exact_exchange: ArrayLike | None = None,
        long_range_exchange: ArrayLike | None = None,
        omega: float = 0.0,
    ) -> None:
        if family not in FAMILIES or (energy_density is None) != (family == "hf"):
            raise MfjaxError(
                f"There is no functional of the family {family!r} with this energy density. "
                "Give a callable with 'lda', 'gga' or 'mgga', or None with 'hf'."
            )
        if long_range_exchange is not None and not omega > 0:
            raise MfjaxError("Long-range exchange needs a range parameter. Give a positive omega.")
        # Functions inside a module, such as an activation, must stay out of the leaves for plain jax.jit.
        self.arrays, rest = eqx.partition(
            energy_density, lambda leaf: eqx.is_array(leaf) or isinstance(leaf, float)
        )
        # Flattened, because a Partial compares by identity and would be compiled anew each time.
        leaves, structure = jax.tree.flatten(rest)
        self.skeleton = structure, tuple(leaves)
        self.family, self.omega = family, omega
        self.exact_exchange, self.long_range_exchange = (
            None if fraction is None else jnp.asarray(fraction, float)
            for fraction in (exact_exchange, long_range_exchange)
        )

    @classmethod
    def named(cls, name: str, *, omega: float | None = None) -> "Functional":
        """The functional that PySCF means by `name`, sums such as `.2*HF + .8*B88, LYP` included.

        `omega` replaces the range parameter of a range-separated functional.
        """
        refusal = MfjaxError(
            f"The functional {name!r} is not supported. Use one of {SUPPORTED}, "
            "or write it in JAX and pass it as a dft.Functional."
        )
        try:
            parts = libxc.parse_xc(name)[1]
            own_omega, long_range, short_range = map(float, libxc.rsh_coeff(name))
            fraction = long_range + short_range if own_omega else float(libxc.hybrid_coeff(name))
            corrected = parse_dft(name)[1:]
        except (KeyError, ValueError, NotImplementedError, IndexError) as error:
            raise refusal from error
        # PySCF fits purely short-range exchange in a metric of its own.
        if (
            any(corrected)
            or (own_omega and not long_range)
            or any(number not in _TERMS for number, _ in parts)
        ):
            raise refusal
        omega = own_omega if omega is None else float(omega)
        if omega < 0 or bool(omega) != bool(own_omega):
            raise MfjaxError(f"{name!r} cannot have the range parameter {omega}. Leave omega unset.")
        weighted = [(term, float(w * share)) for number, w in parts for term, share in _TERMS[number].items()]
        terms = tuple(term for term, _ in weighted)
        read = {ingredient for term in terms for ingredient in _reads(term)} - {"omega"}
        return cls(
            Mixture(terms, jnp.array([w for _, w in weighted]), omega) if terms else None,
            list(FAMILIES)[len(read)],
            exact_exchange=fraction or None,
            long_range_exchange=-short_range if omega else None,
            omega=omega,
        )

    @property
    def energy_density(self) -> Any:
        """The callable that was given, with its current arrays."""
        return eqx.combine(self.arrays, jax.tree.unflatten(*self.skeleton))

    def __call__(
        self, rho: Float[Array, " points"], *others: Float[Array, " points"]
    ) -> Float[Array, " points"]:
        """The energy per volume: zero, with zero derivatives, where the density vanishes or is negative."""
        least_rho, least = _FLOAT32_FLOORS if rho.dtype == jnp.float32 else (DENSITY_FLOOR, 1e-60)
        empty = rho <= least_rho
        # Square roots of sigma have no derivative at zero, which symmetry does reach.
        safe = [jnp.where(empty, 1, x) for x in (rho, *(x + least for x in others))]
        return jnp.where(empty, 0, self.energy_density(*safe))
