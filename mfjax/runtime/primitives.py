"""Derivative rules that survive a loop.

A reverse-mode pass over `lax.scan` or `lax.map` replaces each `jax.custom_jvp` in the loop by its body. A
second derivative then differentiates that body, which gives zero for one that works on constants.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import jax
from jax import lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from mfjax.errors import MfjaxError


def in_turns(primitive: Primitive, arrays: Sequence, axes: Sequence, **options: Any) -> Any:
    """`primitive` on a batch, one member at a time."""
    batched = {i: jax.numpy.moveaxis(arrays[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}
    return lax.map(
        lambda own: primitive.bind(*(own.get(*pair) for pair in enumerate(arrays)), **options), batched
    )


class LastingJvp:
    """As `jax.custom_jvp`, for a function of one static argument and of pytrees, but as a primitive."""

    def __init__(self, function: Callable) -> None:
        def call(*leaves: Any, static: Hashable, tree: Any) -> list:
            return jax.tree.leaves(function(static, *jax.tree.unflatten(tree, leaves)))

        def shapes(*leaves: Any, **options: Any) -> list[ShapedArray]:
            return [ShapedArray(x.shape, x.dtype) for x in jax.eval_shape(partial(call, **options), *leaves)]

        def batched(arrays: Sequence, axes: Sequence, **options: Any) -> tuple[list, list[int]]:
            results = in_turns(self._primitive, arrays, axes, **options)
            return results, [0] * len(results)

        self._function, self._primitive = function, Primitive(function.__name__)
        self._primitive.multiple_results = True
        self._primitive.def_impl(call)
        self._primitive.def_abstract_eval(shapes)
        mlir.register_lowering(self._primitive, mlir.lower_fun(call), cacheable=False)
        batching.primitive_batchers[self._primitive] = batched

    def __call__(self, static: Hashable, *arguments: Any) -> Any:
        leaves, tree = jax.tree.flatten(arguments)
        results = jax.tree.structure(jax.eval_shape(partial(self._function, static), *arguments))
        return jax.tree.unflatten(results, self._primitive.bind(*leaves, static=static, tree=tree))

    def defjvp(self, rule: Callable) -> None:
        def jvp(primals: Sequence, tangents: Sequence, *, static: Hashable, tree: Any) -> tuple[list, list]:
            dots = jax.tree.unflatten(tree, map(ad.instantiate_zeros, tangents))
            results, changes = rule(static, jax.tree.unflatten(tree, primals), dots)
            return jax.tree.leaves(results), jax.tree.leaves(changes)

        ad.primitive_jvps[self._primitive] = jvp


def by_rule_only(value: Array, *inputs: Any) -> Array:
    """`value`, within the body of a custom derivative: differentiating it in `inputs` is then refused."""
    return _by_rule_only.bind(value, *jax.tree.leaves(inputs))


def _refuse(*_: Any) -> Any:
    raise MfjaxError(
        "JAX has dropped a derivative rule, as it does when a gradient through lax.scan or lax.map is "
        "differentiated again. Take the gradient inside the loop, or use jax.vmap or a Python loop."
    )


_by_rule_only = Primitive("by_rule_only")
_by_rule_only.def_impl(lambda value, *_: value)
_by_rule_only.def_abstract_eval(lambda value, *_: value)
mlir.register_lowering(_by_rule_only, lambda _, value, *__: [value])
ad.primitive_jvps[_by_rule_only] = _refuse
batching.primitive_batchers[_by_rule_only] = lambda arrays, axes: (_by_rule_only.bind(*arrays), axes[0])
