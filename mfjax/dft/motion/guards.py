"""Refusing a derivative of which only a part would be computed."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import PyTree

from mfjax.dft.eigenproblem.derivatives import differentiable_if
from mfjax.errors import MfjaxError

Result = TypeVar("Result")
# From which of the named groups of arrays are being differentiated, the group whose gradient is to be NaN.
Judge = Callable[[set[str]], str | None]


def guarded(judge: Judge, result: Result, **groups: PyTree) -> Result:
    """`result`, unless `judge` raises while a derivative is traced. It costs nothing at run time."""
    return _guarded(judge, result, groups)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _guarded(judge: Judge, result: Any, groups: dict[str, PyTree]) -> Any:
    return result


@partial(_guarded.defjvp, symbolic_zeros=True)
def _guarded_jvp(judge: Judge, primals: tuple, tangents: tuple) -> tuple[Any, Any]:
    moving = {
        name: [dot for dot in jax.tree.leaves(group) if not isinstance(dot, SymbolicZero)]
        for name, group in tangents[1].items()
    }
    result, spoiled = _guarded(judge, *primals), judge({name for name, dots in moving.items() if dots})
    if spoiled is None:
        return result, tangents[0]

    def with_nan(value: Any, dot: Any) -> Any:
        motion = jnp.full(value.shape, sum(own.sum() for own in moving[spoiled]), value.dtype)
        nan = jax.jvp(partial(differentiable_if, jnp.array(False)), (jnp.zeros_like(value),), (motion,))[1]
        return nan if isinstance(dot, SymbolicZero) else dot + nan

    return result, jax.tree.map(with_nan, result, tangents[0])


def judge_system(moving: set[str]) -> str | None:
    """Positions move only by way of `at`, and what the integrals were made from never does.

    A gradient in a whole system is asked for the sake of its functional, so there the rest is NaN.
    """
    if {"constants", "seal"} <= moving:
        return "geometry"
    if "constants" in moving:
        raise MfjaxError(
            "A system's integrals have no derivative in its exponents, coefficients or nuclear charges. "
            "They have one in the positions, through `system.at(positions)`."
        )
    if "geometry" in moving and "seal" not in moving:
        raise MfjaxError(
            "The integrals do not follow a replaced `positions` or `centres`, so this derivative would be "
            "only a part of the true one. Move the atoms with `system.at(positions)`."
        )
    if "integrals" in moving and "seal" not in moving:
        raise MfjaxError(UNMOVABLE)
    return None


UNMOVABLE = (
    "`at` computes the integrals anew, and would lose what is special in this system: a field, a replaced "
    "array, or a PySCF object's own get_hcore, get_ovlp, energy_nuc or _eri. Call `at` on the plain system, "
    "and change the result."
)
