"""Closed-shell exchange and correlation energies per volume, with libxc's constants.

`rho` is the total density, `sigma` is |∇ρ|² and `tau` is the kinetic energy density ½ Σ |∇ψ|².
"""

from collections.abc import Callable
from math import factorial, log, pi, sqrt

import jax
import jax.numpy as jnp
from jax.scipy.special import erf
from jaxtyping import Array

_SLATER = 0.75 * (3 / pi) ** (1 / 3)
_FERMI = (3 * pi**2) ** (1 / 3)
_GAMMA = (1 - log(2)) / pi**2
_BETA = 0.06672455060314922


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


def _vwn(rho: Array, b: float, c: float, x0: float) -> Array:
    """Vosko, Wilk and Nusair, Can. J. Phys. 58, 1200, Eq. 4.4."""
    x, q = jnp.sqrt(_seitz_radius(rho)), sqrt(4 * c - b * b)
    quadratic, angle = x * x + b * x + c, jnp.arctan(q / (2 * x + b))
    pole = jnp.log((x - x0) ** 2 / quadratic) + 2 * (b + 2 * x0) / q * angle
    per_electron = jnp.log(x * x / quadratic) + 2 * b / q * angle - b * x0 / (x0 * x0 + b * x0 + c) * pole
    return 0.0310907 * rho * per_electron


def vwn5(rho: Array) -> Array:
    return _vwn(rho, 3.72744, 12.9352, -0.10498)


def vwn_rpa(rho: Array) -> Array:
    return _vwn(rho, 13.0720, 42.7198, -0.409286)


def _uniform_gas(rs: Array) -> Array:
    """Perdew and Wang's correlation energy per electron, with the digits that PBE uses."""
    a, root = 0.0310907, jnp.sqrt(rs)
    series = root * (7.5957 + root * (3.5876 + root * (1.6382 + root * 0.49294)))
    return -2 * a * (1 + 0.21370 * rs) * jnp.log1p(1 / (2 * a * series))


def pbe_exchange(rho: Array, sigma: Array) -> Array:
    kappa, mu = 0.804, _BETA * pi**2 / 3
    return slater(rho) * (1 + kappa - kappa**2 / (kappa + mu * _reduced_gradient(rho, sigma)))


def _screened_gradient(rho: Array, sigma: Array) -> Array:
    """t² = (|∇ρ| / 2 k_s ρ)²."""
    return _reduced_gradient(rho, sigma) * (pi / 4 * _FERMI) * _cube_root(rho)


def pbe_correlation(rho: Array, sigma: Array) -> Array:
    local = _uniform_gas(_seitz_radius(rho))
    w = jnp.expm1(-local / _GAMMA)
    y = _BETA / _GAMMA * _screened_gradient(rho, sigma) / w
    return rho * (local + _GAMMA * jnp.log1p(w * (1 - 1 / (1 + y + y * y))))


def _becke_enhancement(rho: Array, sigma: Array) -> Array:
    beta, spin = 0.0042, 2 ** (1 / 3)
    x = 2 * spin * _FERMI * jnp.sqrt(_reduced_gradient(rho, sigma))
    return 1 + beta / (spin * _SLATER) * x * x / (1 + 6 * beta * x * jnp.arcsinh(x))


def becke88(rho: Array, sigma: Array) -> Array:
    return slater(rho) * _becke_enhancement(rho, sigma)


def becke88_short_range(rho: Array, sigma: Array, omega: Array) -> Array:
    """Becke's exchange for the interaction erfc(ωr)/r: Iikura et al., J. Chem. Phys. 115, 3540."""
    enhancement = _becke_enhancement(rho, sigma)
    a = omega * jnp.sqrt(enhancement) / (2 * _FERMI * _cube_root(rho))
    # The closed form cancels to nothing at large a, where its series in 1/4a² takes over.
    small, inverse = jnp.where(a < 1, a, 1), 0.25 / jnp.where(a < 1, 1, a) ** 2
    b = jnp.expm1(-0.25 / small**2)
    closed = 1 - 8 / 3 * small * (sqrt(pi) * erf(0.5 / small) + 2 * small * (b - 2 * small**2 * b - 0.5))
    series = sum(-2 * (-inverse) ** k / float(factorial(k + 2) * (2 * k + 1)) for k in range(1, 12))
    return slater(rho) * enhancement * jnp.where(a < 1, closed, series)


def lyp(rho: Array, sigma: Array) -> Array:
    """Lee, Yang and Parr's correlation without the Laplacian: Miehlich et al., Chem. Phys. Lett. 157, 200."""
    a, b, c, d = 0.04918, 0.132, 0.2533, 0.349
    length = 1 / _cube_root(rho)
    damping = 1 / (1 + d * length)
    delta = length * (c + d * damping)
    gradient = _FERMI**2 * (0.3 - _reduced_gradient(rho, sigma) * (3 + 7 * delta) / 18)
    return -a * rho * damping * (1 + b * jnp.exp(-c * length) * gradient)


# r²SCAN: Furness et al., J. Phys. Chem. Lett. 11, 8208.
_ETA, _DAMPING = 1e-3, 0.361**4
# fmt: off
_SWITCH_X = (1, -0.667, -0.4445555, -0.663086601049, 1.451297044490, -0.887998041597, 0.234528941479,
             -0.023185843322)
_SWITCH_C = (1, -0.64, -0.4352, -1.535685604549, 3.061560252175, -1.915710236206, 0.516884468372,
             -0.051848879792)
# fmt: on


def _switch(
    rho: Array, sigma: Array, tau: Array, polynomial: tuple[float, ...], c2: float, d: float
) -> tuple[Array, float]:
    """The interpolation between one orbital (α = 0) and the uniform gas (α = 1), and its slope there."""
    weizsaecker = sigma / (8 * rho)
    alpha = (tau - weizsaecker) / (0.3 * (_FERMI * _cube_root(rho)) ** 2 * rho + _ETA * weizsaecker)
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
    switch, slope = _switch(rho, sigma, tau, _SWITCH_X, 0.8, 1.24)
    x = ((20 / 27 + 5 / 3 * _ETA) * slope * (h0 - 1) * jnp.exp(-p * p / _DAMPING) + 10 / 81) * p
    h1 = 1 + k1 - k1**2 / (k1 + x)
    return slater(rho) * (h1 + switch * (h0 - h1)) * -jnp.expm1(-4.9479 / jnp.sqrt(jnp.sqrt(p)))


def r2scan_correlation(rho: Array, sigma: Array, tau: Array) -> Array:
    b1, rs, p = 0.0285764, _seitz_radius(rho), _reduced_gradient(rho, sigma)
    switch, slope = _switch(rho, sigma, tau, _SWITCH_C, 1.5, 0.7)

    def with_slope(energy: Callable[[Array], Array]) -> tuple[Array, Array]:
        return jax.jvp(energy, (rs,), (jnp.ones_like(rs),))

    def corrected(local: Array, scale: float, y: Array) -> Array:
        return local + scale * jnp.log1p(jnp.expm1(-local / scale) * (1 - 1 / jnp.sqrt(jnp.sqrt(1 + 4 * y))))

    single, single_slope = with_slope(lambda r: -b1 / (1 + 0.0889 * jnp.sqrt(r) + 0.125541 * r))
    uniform, uniform_slope = with_slope(_uniform_gas)
    restored = 20 * rs * (single_slope - uniform_slope) - 45 * _ETA * (single - uniform)
    y = _BETA * (1 + 0.1 * rs) / (1 + 0.1778 * rs) * _screened_gradient(rho, sigma)
    y -= slope / 27 * restored * p * jnp.exp(-p * p / _DAMPING)
    slow = corrected(uniform, _GAMMA, y / (_GAMMA * jnp.expm1(-uniform / _GAMMA)))
    return rho * (slow + switch * (corrected(single, b1, 0.12802585262625815 * p) - slow))
