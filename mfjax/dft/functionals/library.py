"""Any other semilocal functional, from PySCF's libxc through a host callback, with libxc's derivatives."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, product

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pyscf.dft import libxc

from mfjax.errors import MfjaxError
from mfjax.runtime.callbacks import on_host
from mfjax.runtime.primitives import LastingJvp


@dataclass(frozen=True)
class Libxc:
    """The energy per volume of the functional `name`, for a closed shell or for two spins."""

    name: str
    omega: float | None

    def __call__(self, *ingredients: Array) -> Array:
        return _series((self, ingredients[0].ndim - 1, 0), jnp.vstack(ingredients))[0]


@LastingJvp
def _series(wanted: tuple[Libxc, int, int], x: Float[Array, "variables points"]) -> list[Array]:
    """The energy and its derivatives up to an order, each with that many axes of variables."""
    functional, spin, order = wanted
    if order > (most := libxc.max_deriv_order(functional.name)):
        raise MfjaxError(
            f"libxc has {most} derivatives of {functional.name}, and {order} are needed. A Fock matrix takes "
            "one. Choose a functional that is written in JAX."
        )
    shapes = [jax.ShapeDtypeStruct((*[len(x)] * k, x.shape[1]), x.dtype) for k in range(order + 1)]
    return on_host(partial(_evaluate, functional, spin, order), shapes, x)


@_series.defjvp
def _series_jvp(wanted: tuple[Libxc, int, int], primals: tuple, tangents: tuple) -> tuple:
    longer = _series((*wanted[:2], wanted[2] + 1), *primals)
    return longer[:-1], [jnp.einsum("...vp,vp->...p", higher, *tangents) for higher in longer[1:]]


def _evaluate(functional: Libxc, spin: int, order: int, x: np.ndarray) -> list[np.ndarray]:
    x, variables = x.astype(float), range(len(x))
    packed = libxc.eval_xc1(functional.name, _as_pyscf_takes(x, spin), spin, order, functional.omega)
    packed[0] *= x[: spin + 1].sum(axis=0)
    listed = (which for k in range(order + 1) for which in combinations_with_replacement(variables, k))
    row = {which: place for place, which in enumerate(listed)}
    return [
        packed[[row[tuple(sorted(which))] for which in product(variables, repeat=k)]].reshape(
            *[len(x)] * k, -1
        )
        for k in range(order + 1)
    ]


def _as_pyscf_takes(x: np.ndarray, spin: int) -> np.ndarray:
    """For each spin its density, a gradient with the given products, and tau, as far as `x` has them."""
    rho, sigma, tau = np.split(x, [spin + 1, 3 * spin + 2])
    gradients = np.zeros((spin + 1, 3 if len(sigma) else 0, x.shape[1]))
    if len(sigma):
        gradients[0, 0] = np.sqrt(sigma[0])
    if len(sigma) > 1:
        gradients[1, 0] = sigma[1] / gradients[0, 0]
        gradients[1, 1] = np.sqrt((sigma[2] - gradients[1, 0] ** 2).clip(0))
    return np.concatenate([rho[:, None], gradients, tau.reshape(spin + 1, -1, x.shape[1])], axis=1)
