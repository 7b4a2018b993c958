"""Calling NumPy code from a traced function."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array


def on_host(function: Callable, results: Sequence[Any], *arguments: Array) -> list[Array]:
    """`function` of NumPy arrays, which gives a list of arrays shaped like `results`. It must not call JAX.

    Arrays travel as 32-bit words. A callback may run on another thread, outside the caller's
    `jax.enable_x64` block, where JAX would round them.
    """
    dtypes = [argument.dtype for argument in arguments]

    def words(array: Array) -> Array:
        return lax.bitcast_convert_type(array, jnp.uint32).reshape(*array.shape, -1)

    shapes = [jax.eval_shape(words, result) for result in results]

    def call(*given: Any) -> list[np.ndarray]:
        found = function(*(np.asarray(x).view(dtype)[..., 0] for x, dtype in zip(given, dtypes, strict=True)))
        return [
            np.ascontiguousarray(array, like.dtype).view(np.uint32).reshape(shape.shape)
            for array, like, shape in zip(found, results, shapes, strict=True)
        ]

    found = jax.pure_callback(call, shapes, *map(words, arguments), vmap_method="sequential")
    return [
        lax.bitcast_convert_type(x, like.dtype).reshape(like.shape)
        for x, like in zip(found, results, strict=True)
    ]
