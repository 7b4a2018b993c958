"""The derivatives of integrals as a JAX primitive, which is linear in one operand and can be transposed.

For integrals T, it maps a tensor V of k motions to ∂ᵏT · V, and its transpose maps weights W to ∂ᵏ⟨W, T⟩.
Its own derivative in the positions is the same primitive one order higher, so every mode composes.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Int

from mfjax.dft.motion.contraction import Family, contract
from mfjax.errors import MfjaxError
from mfjax.runtime.callbacks import on_host
from mfjax.runtime.primitives import in_turns

_derivative = Primitive("integral_derivative")


def slope(
    family: Family,
    atoms: Int[Array, " atoms_and_charge"],
    positions: Float[Array, "atoms 3"],
    motion: Float[Array, "atoms 3"],
) -> Float[Array, "rows columns"]:
    """How fast the integrals of `family` change along `motion`."""
    return _derivative.bind(atoms, positions, motion.ravel(), family=family, order=1, transposed=False)


def _result(
    _: Any, positions: Any, operand: Any, *, family: Family, order: int, transposed: bool
) -> ShapedArray:
    if transposed:
        return ShapedArray((*operand.shape[:-2], *[positions.size] * order), operand.dtype)
    return ShapedArray((*operand.shape[:-order], *family.shape), operand.dtype)


def _call(*arrays: Array, **options: Any) -> Array:
    result = _result(*arrays, **options)
    host = partial(contract, options["family"], options["order"], options["transposed"])
    return on_host(
        lambda *given: [host(*given)], [jax.ShapeDtypeStruct(result.shape, result.dtype)], *arrays
    )[0]


def _jvp(primals: Sequence, tangents: Sequence, *, order: int, **options: Any) -> tuple[Array, Array]:
    (atoms, positions, operand), (_, motion, change) = primals, tangents
    bound = partial(_derivative.bind, atoms, positions, **options)
    terms = [] if isinstance(change, ad.Zero) else [bound(change, order=order)]
    if not isinstance(motion, ad.Zero):
        if order == 2:
            raise MfjaxError(
                "`system.at` has two derivatives in the positions, and a third is needed. "
                "Take finite differences of the second."
            )
        if options["transposed"]:
            terms.append(bound(operand, order=2) @ motion.ravel())
        else:
            terms.append(bound(jnp.tensordot(operand, motion.ravel(), 0), order=2))
    return bound(operand, order=order), sum(terms[1:], terms[0])


def _transpose(
    cotangent: Any, atoms: Array, positions: Array, _: Any, *, transposed: bool, **options: Any
) -> list:
    if isinstance(cotangent, ad.Zero):
        return [None, None, None]
    return [None, None, _derivative.bind(atoms, positions, cotangent, transposed=not transposed, **options)]


def _batched(arrays: Sequence, axes: Sequence, **options: Any) -> tuple[Array, int]:
    """A batch of operands shares one pass over the integrals. A batch of geometries takes turns."""
    if tuple(axes[:2]) == (None, None):
        return _derivative.bind(*arrays[:2], jnp.moveaxis(arrays[2], axes[2], 0), **options), 0
    return in_turns(_derivative, arrays, axes, **options), 0


_derivative.def_impl(_call)
_derivative.def_abstract_eval(_result)
mlir.register_lowering(_derivative, mlir.lower_fun(_call, multiple_results=False), cacheable=False)
ad.primitive_jvps[_derivative] = _jvp
ad.primitive_transposes[_derivative] = _transpose
batching.primitive_batchers[_derivative] = _batched
