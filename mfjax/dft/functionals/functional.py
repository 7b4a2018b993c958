"""Density functionals: the named ones, and the wrapper for a user's own."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float
from pyscf.dft import libxc
from pyscf.scf.dispersion import parse_dft

from mfjax.dft.functionals.dispersion import correction_of, pyscf_spelling
from mfjax.dft.functionals.library import Libxc
from mfjax.dft.functionals.mixtures import TERMS, Mixture
from mfjax.errors import MfjaxError
from mfjax.runtime.pytrees import Function

# The number of ingredients, of (rho, sigma, tau), that each family reads.
FAMILIES = {"hf": 0, "lda": 1, "gga": 2, "mgga": 3}
# Points with less density than this add nothing, and a functional never sees them.
DENSITY_FLOOR = 1e-15
# In float32 the powers of less density, or of a smaller sigma or tau, would leave the range of numbers.
_FLOAT32_FLOORS = 1e-7, 1e-18
_POTENTIALS = {160, 182, 207, 208, 209, 211, 599}  # asked for their energy, libxc would end the process


class Functional(Function):
    """E_xc = ∫ energy_density + exact_exchange · E_x[1/r] + long_range_exchange · E_x[erf(ωr)/r].

    `energy_density` gives the energy per volume, point by point, from 1-d arrays: `(rho)` for the family
    "lda", `(rho, sigma)` for "gga" and `(rho, sigma, tau)` for "mgga". Make it an Equinox module or a
    `jax.tree_util.Partial` and its arrays receive gradients, as the two fractions do.

    An open shell needs one that is `spin_resolved`. Its `rho` and `tau` have two rows, α and β, and its
    `sigma` three: αα, αβ and ββ. A negative `omega` stands for erfc(|ω|r)/r, as in PySCF. `dispersion` adds
    a correction by its version and parameters, such as "d3bj:b3lyp".
    """

    arrays: Any
    skeleton: Any = eqx.field(static=True)
    family: str = eqx.field(static=True)
    exact_exchange: Float[Array, ""] | None
    long_range_exchange: Float[Array, ""] | None
    omega: float = eqx.field(static=True)
    spin_resolved: bool = eqx.field(static=True)
    dispersion: str | None = eqx.field(static=True)

    def __init__(
        self,
        energy_density: Callable | None,
        family: str = "gga",
        *,
        exact_exchange: ArrayLike | None = None,
        long_range_exchange: ArrayLike | None = None,
        omega: float = 0.0,
        spin_resolved: bool = False,
        dispersion: str | None = None,
    ) -> None:
        if family not in FAMILIES or (energy_density is None) != (family == "hf"):
            raise MfjaxError(
                f"There is no functional of the family {family!r} with this energy density. "
                "Give a callable with 'lda', 'gga' or 'mgga', or None with 'hf'."
            )
        if long_range_exchange is not None and not abs(omega) > 0:
            raise MfjaxError("Long-range exchange needs a range parameter. Give a positive omega.")
        # Functions inside a module, such as an activation, must stay out of the leaves for plain jax.jit.
        self.arrays, rest = eqx.partition(
            energy_density, lambda leaf: eqx.is_array(leaf) or isinstance(leaf, float)
        )
        # Flattened, because a Partial compares by identity and would be compiled anew each time.
        leaves, structure = jax.tree.flatten(rest)
        self.skeleton = structure, tuple(leaves)
        self.family, self.omega = family, omega
        self.spin_resolved = spin_resolved or family == "hf"
        self.dispersion = dispersion and correction_of("hf", dispersion)
        self.exact_exchange, self.long_range_exchange = (
            None if fraction is None else jnp.asarray(fraction, float)
            for fraction in (exact_exchange, long_range_exchange)
        )

    @classmethod
    def named(cls, name: str, *, omega: float | None = None, disp: Any = None, nlc: Any = "") -> "Functional":
        """The functional that PySCF means by `name`, sums such as `.2*HF + .8*B88, LYP` included.

        The other arguments are the settings of those names on a PySCF object: another range parameter,
        another dispersion correction or False for none, and False to leave out non-local correlation.
        """
        spelled, own_disp = pyscf_spelling(name)
        try:
            xc, own_nlc, _ = parse_dft(spelled)
            parts = libxc.parse_xc(xc)[1]
            own_omega, long_range, short_range = map(float, libxc.rsh_coeff(xc))
            fraction = long_range + short_range if own_omega else float(libxc.hybrid_coeff(xc))
            dispersion = None if disp == 0 else correction_of(spelled, disp or own_disp)
        except MfjaxError:
            raise
        except (KeyError, ValueError, NotImplementedError, IndexError) as error:
            raise MfjaxError(
                f"PySCF knows no functional {name!r}. Check its spelling, "
                "or write it in JAX and pass it as a dft.Functional."
            ) from error
        faults = {
            "has non-local correlation": bool(nlc) or (nlc != 0 and own_nlc != 0 and libxc.is_nlc(xc)),
            "is a composite method": spelled.endswith(("-3c", "_3c")),
            "reads the Laplacian of the density": libxc.needs_laplacian(xc),
            "is a potential with no energy": any(number in _POTENTIALS for number, _ in parts),
        }
        for fault, found in faults.items():
            if found:
                raise MfjaxError(f"{name!r} {fault}, which mfjax.dft does not support. Choose another.")
        omega = own_omega if omega is None else float(omega)
        if omega < 0 or bool(omega) != bool(own_omega):
            raise MfjaxError(f"{name!r} cannot have the range parameter {omega}. Leave omega unset.")
        semilocal = None
        if any(number not in TERMS for number, _ in parts):
            semilocal = Libxc(xc, None if omega == own_omega else omega)
        elif parts:
            weighted = [
                (term, float(w * share)) for number, w in parts for term, share in TERMS[number].items()
            ]
            semilocal = Mixture(
                tuple(term for term, _ in weighted), jnp.array([w for _, w in weighted]), omega
            )
        exact, ranged = fraction or None, -short_range if omega else None
        if omega and not long_range:  # PySCF fits purely short-range exchange in a metric of its own
            exact, ranged, omega = None, fraction, -omega
        return cls(
            semilocal,
            libxc.xc_type(xc).lower() if parts else "hf",
            exact_exchange=exact,
            long_range_exchange=ranged,
            omega=omega,
            spin_resolved=True,
            dispersion=dispersion,
        )

    @property
    def is_hybrid(self) -> bool:
        return self.exact_exchange is not None or self.long_range_exchange is not None

    @property
    def energy_density(self) -> Any:
        """The callable that was given, with its current arrays."""
        return eqx.combine(self.arrays, jax.tree.unflatten(*self.skeleton))

    def __call__(
        self, rho: Float[Array, "*spin points"], *others: Float[Array, "... points"]
    ) -> Float[Array, " points"]:
        """The energy per volume: zero, with zero derivatives, where the density vanishes or is negative."""
        energy_density = self.energy_density
        if rho.ndim == 1 and self.spin_resolved and not isinstance(energy_density, Mixture | Libxc):
            shares = (0.5, 0.5), (0.25, 0.25, 0.25), (0.5, 0.5)
            return self(
                *(jnp.stack([s * x for s in own]) for x, own in zip((rho, *others), shares, strict=False))
            )
        if rho.ndim == 2 and not self.spin_resolved:
            raise MfjaxError(
                "This functional reads the total density alone, and an open shell has two spins. "
                "Write it for both, and give spin_resolved=True."
            )
        least_rho, least = _FLOAT32_FLOORS if rho.dtype == jnp.float32 else (DENSITY_FLOOR, 1e-60)
        empty = rho <= least_rho
        if rho.ndim == 2:
            # One spin may be absent where the other is not.
            absent = jnp.stack([empty[0], empty.any(axis=0), empty[1]]), empty
            others = tuple(jnp.where(gone, 0, x) for x, gone in zip(others, absent, strict=False))
            rho, empty = jnp.where(empty, least_rho, rho), empty.all(axis=0)
        # Square roots of sigma have no derivative at zero, which symmetry does reach.
        safe = [
            jnp.where(jnp.broadcast_to(empty, x.shape), 1, x) for x in (rho, *(x + least for x in others))
        ]
        return jnp.where(empty, 0, energy_density(*safe))
