"""Exchange and correlation energies per volume, with libxc's constants.

`rho` is the total density, `sigma` is |∇ρ|² and `tau` is the kinetic energy density ½ Σ |∇ψ|². Exchange is
written for a closed shell, from which its value for two spins follows. Correlation also takes the `spins`,
which are None for a closed shell.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import factorial, log, pi, sqrt
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import erf
from jaxtyping import Array, Float

_SLATER = 0.75 * (3 / pi) ** (1 / 3)
_FERMI = (3 * pi**2) ** (1 / 3)
_GAMMA = (1 - log(2)) / pi**2
_BETA = 0.06672455060314922
_CURVATURE = 4 / (9 * (2 ** (1 / 3) - 1))  # f''(0), of the interpolation in ζ


class Spins(NamedTuple):
    """The densities of α and β, and the products αα, αβ and ββ of their gradients."""

    rho: Float[Array, "2 points"]
    sigma: Float[Array, "3 points"]

    @property
    def shares(self) -> Float[Array, "2 points"]:
        return self.rho / self.rho.sum(axis=0, keepdims=True)

    @property
    def zeta(self) -> Float[Array, " points"]:
        return self.shares[0] - self.shares[1]


def _cube_root(rho: Array) -> Array:
    return jnp.exp(jnp.log(rho) / 3)  # twice as fast as cbrt on a CPU


def _seitz_radius(rho: Array) -> Array:
    return (3 / (4 * pi)) ** (1 / 3) / _cube_root(rho)


def _reduced_gradient(rho: Array, sigma: Array) -> Array:
    """s² = (|∇ρ| / 2 k_F ρ)²."""
    inverse = 1 / (2 * _FERMI * rho * _cube_root(rho))  # a square below the line would underflow in float32
    return sigma * inverse * inverse


def slater(rho: Array) -> Array:
    return -_SLATER * rho * _cube_root(rho)


def _mean_power(spins: Spins | None, power: float) -> Array | float:
    """((1 + ζ)^power + (1 - ζ)^power) / 2 for the polarisation ζ."""
    return 1.0 if spins is None else ((2 * spins.shares) ** power).mean(axis=0)


def _polarised(unpolarised: Array, full: Array, stiffness: Array | None, spins: Spins) -> Array:
    """The uniform gas between no polarisation and full. `stiffness` is the curvature in ζ over f''(0)."""
    f = (_mean_power(spins, 4 / 3) - 1) / (2 ** (1 / 3) - 1)
    if stiffness is None:
        return unpolarised + f * (full - unpolarised)
    return unpolarised + f * (stiffness + spins.zeta**4 * (full - unpolarised - stiffness))


def _vwn(rho: Array, a: float, b: float, c: float, x0: float) -> Array:
    """Vosko, Wilk and Nusair, Can. J. Phys. 58, 1200, Eq. 4.4."""
    x, q = jnp.sqrt(_seitz_radius(rho)), sqrt(4 * c - b * b)
    quadratic, angle = x * x + b * x + c, jnp.arctan(q / (2 * x + b))
    pole = jnp.log((x - x0) ** 2 / quadratic) + 2 * (b + 2 * x0) / q * angle
    per_electron = jnp.log(x * x / quadratic) + 2 * b / q * angle - b * x0 / (x0 * x0 + b * x0 + c) * pole
    return a * rho * per_electron


def vwn5(rho: Array, spins: Spins | None) -> Array:
    energy = _vwn(rho, 0.0310907, 3.72744, 12.9352, -0.10498)
    if spins is None:
        return energy
    stiffness = _vwn(rho, -1 / (6 * pi**2), 1.13107, 13.0045, -0.0047584) / _CURVATURE
    return _polarised(energy, _vwn(rho, 0.01554535, 7.06042, 18.0578, -0.325), stiffness, spins)


def vwn_rpa(rho: Array, spins: Spins | None) -> Array:
    energy = _vwn(rho, 0.0310907, 13.0720, 42.7198, -0.409286)
    if spins is None:
        return energy
    return _polarised(energy, _vwn(rho, 0.01554535, 20.1231, 101.578, -0.743294), None, spins)


# Perdew and Wang, Phys. Rev. B 45, 13244: the fits without polarisation, with full, and of the stiffness.
_PW92 = (
    (0.21370, 7.5957, 3.5876, 1.6382, 0.49294),
    (0.20548, 14.1189, 6.1977, 3.3662, 0.62517),
    (0.11125, 10.357, 3.6231, 0.88026, 0.49671),
)
# Their three amplitudes and f''(0), as PBE has them and as first printed.
_MORE_DIGITS = 0.0310907, 0.01554535, 0.0168869, _CURVATURE
_PRINTED_DIGITS = 0.031091, 0.015545, 0.016887, 1.709921


def _perdew_wang(rs: Array, fit: int, digits: tuple[float, ...]) -> Array:
    a, (slope, *b), root = digits[fit], _PW92[fit], jnp.sqrt(rs)
    series = root * (b[0] + root * (b[1] + root * (b[2] + root * b[3])))
    return -2 * a * (1 + slope * rs) * jnp.log1p(1 / (2 * a * series))


def _uniform_gas(rs: Array, spins: Spins | None, digits: tuple[float, ...] = _MORE_DIGITS) -> Array:
    """The correlation energy per electron."""
    energy = _perdew_wang(rs, 0, digits)
    if spins is None:
        return energy
    return _polarised(energy, _perdew_wang(rs, 1, digits), -_perdew_wang(rs, 2, digits) / digits[3], spins)


def pbe_exchange(rho: Array, sigma: Array) -> Array:
    kappa, mu = 0.804, _BETA * pi**2 / 3
    return slater(rho) * (1 + kappa - kappa**2 / (kappa + mu * _reduced_gradient(rho, sigma)))


def _screened_gradient(rho: Array, sigma: Array) -> Array:
    """t² = (|∇ρ| / 2 k_s ρ)²."""
    return _reduced_gradient(rho, sigma) * (pi / 4 * _FERMI) * _cube_root(rho)


def pbe_correlation(rho: Array, sigma: Array, spins: Spins | None) -> Array:
    local, phi = _uniform_gas(_seitz_radius(rho), spins), _mean_power(spins, 2 / 3)
    w = jnp.expm1(-local / (_GAMMA * phi**3))
    y = _BETA / (_GAMMA * phi**2) * _screened_gradient(rho, sigma) / w
    return rho * (local + _GAMMA * phi**3 * jnp.log1p(w * (1 - 1 / (1 + y + y * y))))


def _spin_gradient(rho: Array, sigma: Array) -> Array:
    """Becke's x² = |∇ρ_α|² / ρ_α^(8/3) in a closed shell."""
    return (2 ** (4 / 3) * _FERMI) ** 2 * _reduced_gradient(rho, sigma)


def _becke_enhancement(rho: Array, sigma: Array) -> Array:
    beta, x = 0.0042, jnp.sqrt(_spin_gradient(rho, sigma))
    return 1 + beta / (2 ** (1 / 3) * _SLATER) * x * x / (1 + 6 * beta * x * jnp.arcsinh(x))


def becke88(rho: Array, sigma: Array) -> Array:
    return slater(rho) * _becke_enhancement(rho, sigma)


def _short_range_share(rho: Array, omega: Array) -> Array:
    """How much of the uniform gas's exchange is left by the interaction erfc(ωr)/r."""
    a = omega / (2 * _FERMI * _cube_root(rho))
    # The closed form cancels to nothing at large a, where its series in 1/4a² takes over.
    small, inverse = jnp.where(a < 1, a, 1), 0.25 / jnp.where(a < 1, 1, a) ** 2
    b = jnp.expm1(-0.25 / small**2)
    closed = 1 - 8 / 3 * small * (sqrt(pi) * erf(0.5 / small) + 2 * small * (b - 2 * small**2 * b - 0.5))
    series = sum(-2 * (-inverse) ** k / float(factorial(k + 2) * (2 * k + 1)) for k in range(1, 12))
    return jnp.where(a < 1, closed, series)


def becke88_short_range(rho: Array, sigma: Array, omega: Array) -> Array:
    """Becke's exchange for the interaction erfc(ωr)/r: Iikura et al., J. Chem. Phys. 115, 3540."""
    enhancement = _becke_enhancement(rho, sigma)
    return slater(rho) * enhancement * _short_range_share(rho, omega * jnp.sqrt(enhancement))


def lyp(rho: Array, sigma: Array, spins: Spins | None) -> Array:
    """Lee, Yang and Parr's correlation without the Laplacian: Miehlich et al., Chem. Phys. Lett. 157, 200."""
    a, b, c, d = 0.04918, 0.132, 0.2533, 0.349
    length = 1 / _cube_root(rho)
    damping = 1 / (1 + d * length)
    delta, whole = length * (c + d * damping), _reduced_gradient(rho, sigma)
    pairs, gradients = 1.0, -whole * (3 + 7 * delta) / 18
    if spins is not None:
        (up, down), (first, second) = spins.shares, (_reduced_gradient(rho, s) for s in spins.sigma[::2])
        pairs, sum_of_own = 4 * up * down, first + second
        mixed = (
            whole * (47 - 7 * delta)
            - sum_of_own * (45 - delta)
            - (up * first + down * second) * (2 * delta - 22)
        )
        gradients = pairs * mixed / 18 + 4 * (2 / 3 * (sum_of_own - whole) - up**2 * second - down**2 * first)
    correction = _FERMI**2 * (0.3 * pairs * _mean_power(spins, 8 / 3) + gradients)
    return -a * rho * damping * (pairs + b * jnp.exp(-c * length) * correction)


def _b97_series(coefficients: tuple[float, ...], gamma: float, x_squared: Array) -> Array:
    u = 1 - 1 / (1 + gamma * x_squared)
    return sum((c * u**power for power, c in enumerate(coefficients[1:], 1)), coefficients[0] + 0 * u)


@dataclass(frozen=True)
class B97Exchange:
    """The short-range exchange of the ωB97 family: Chai and Head-Gordon, J. Chem. Phys. 128, 084106."""

    coefficients: tuple[float, ...]

    def __call__(self, rho: Array, sigma: Array, omega: Array) -> Array:
        series = _b97_series(self.coefficients, 0.004, _spin_gradient(rho, sigma))
        return slater(rho) * _short_range_share(rho, omega) * series


@dataclass(frozen=True)
class B97Correlation:
    """That family's correlation between electrons of the same spin, and of opposite spins."""

    same: tuple[float, ...]
    opposite: tuple[float, ...]

    def __call__(self, rho: Array, sigma: Array, spins: Spins | None) -> Array:
        whole = rho * _uniform_gas(_seitz_radius(rho), spins, _PRINTED_DIGITS)
        # Each spin as a closed shell of twice its density.
        doubled, slopes = (rho[None], sigma[None]) if spins is None else (2 * spins.rho, 4 * spins.sigma[::2])
        own = doubled * _perdew_wang(_seitz_radius(doubled / 2), 1, _PRINTED_DIGITS)
        x_squared = _spin_gradient(doubled, slopes)
        same = (own * _b97_series(self.same, 0.2, x_squared)).mean(axis=0)
        return same + (whole - own.mean(axis=0)) * _b97_series(self.opposite, 0.006, x_squared.mean(axis=0))


# r²SCAN: Furness et al., J. Phys. Chem. Lett. 11, 8208.
_ETA, _DAMPING = 1e-3, 0.361**4
# fmt: off
_SWITCH_X = (1, -0.667, -0.4445555, -0.663086601049, 1.451297044490, -0.887998041597, 0.234528941479,
             -0.023185843322)
_SWITCH_C = (1, -0.64, -0.4352, -1.535685604549, 3.061560252175, -1.915710236206, 0.516884468372,
             -0.051848879792)
# fmt: on


def _switch(
    rho: Array,
    sigma: Array,
    tau: Array,
    spins: Spins | None,
    polynomial: tuple[float, ...],
    c2: float,
    d: float,
) -> tuple[Array, float]:
    """The interpolation between one orbital (α = 0) and the uniform gas (α = 1), and its slope there."""
    weizsaecker = sigma / (8 * rho)
    uniform = 0.3 * _mean_power(spins, 5 / 3) * (_FERMI * _cube_root(rho)) ** 2 * rho
    alpha = (tau - weizsaecker) / (uniform + _ETA * weizsaecker)
    below, above = alpha < 0, alpha > 2.5
    low, middle, high = (
        jnp.where(below, alpha, 0),
        jnp.where(below | above, 1, alpha),
        jnp.where(above, alpha, 3),
    )
    outer = jnp.where(below, jnp.exp(polynomial[1] * low / (1 - low)), -d * jnp.exp(c2 / (1 - high)))
    value = jnp.where(below | above, outer, sum(c * middle**i for i, c in enumerate(polynomial)))
    return value, sum(i * c for i, c in enumerate(polynomial))


def r2scan_exchange(rho: Array, sigma: Array, tau: Array) -> Array:
    k1, h0, p = 0.065, 1.174, _reduced_gradient(rho, sigma)
    switch, slope = _switch(rho, sigma, tau, None, _SWITCH_X, 0.8, 1.24)
    x = ((20 / 27 + 5 / 3 * _ETA) * slope * (h0 - 1) * jnp.exp(-p * p / _DAMPING) + 10 / 81) * p
    h1 = 1 + k1 - k1**2 / (k1 + x)
    return slater(rho) * (h1 + switch * (h0 - h1)) * -jnp.expm1(-4.9479 / jnp.sqrt(jnp.sqrt(p)))


def r2scan_correlation(rho: Array, sigma: Array, tau: Array, spins: Spins | None) -> Array:
    b1, rs, p = 0.0285764, _seitz_radius(rho), _reduced_gradient(rho, sigma)
    switch, slope = _switch(rho, sigma, tau, spins, _SWITCH_C, 1.5, 0.7)

    def with_slope(energy: Callable[[Array], Array]) -> tuple[Array, Array]:
        return jax.jvp(energy, (rs,), (jnp.ones_like(rs),))

    def corrected(local: Array, scale: Array | float, y: Array) -> Array:
        return local + scale * jnp.log1p(jnp.expm1(-local / scale) * (1 - 1 / jnp.sqrt(jnp.sqrt(1 + 4 * y))))

    single, single_slope = with_slope(lambda r: -b1 / (1 + 0.0889 * jnp.sqrt(r) + 0.125541 * r))
    uniform, uniform_slope = with_slope(lambda r: _uniform_gas(r, spins))
    phi = _mean_power(spins, 2 / 3)
    unpaired = 1.0 if spins is None else (1 - 2.363 * (_mean_power(spins, 4 / 3) - 1)) * (1 - spins.zeta**12)
    restored = 20 * rs * (unpaired * single_slope - uniform_slope) - 45 * _ETA * (unpaired * single - uniform)
    y = _BETA / phi**2 * (1 + 0.1 * rs) / (1 + 0.1778 * rs) * _screened_gradient(rho, sigma)
    y -= slope / (27 * _mean_power(spins, 5 / 3) * phi**3) * restored * p * jnp.exp(-p * p / _DAMPING)
    slow = corrected(uniform, _GAMMA * phi**3, y / (_GAMMA * jnp.expm1(-uniform / (_GAMMA * phi**3))))
    return rho * (slow + switch * (unpaired * corrected(single, b1, 0.12802585262625815 * p) - slow))
