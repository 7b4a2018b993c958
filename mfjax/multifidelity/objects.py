"""Kernels and descriptors as objects. Their float leaves are their parameters, and the rest is fixed."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np

from mfjax.errors import MfjaxError
from mfjax.names import choose
from mfjax.runtime.tracing import tracing

_Tree = TypeVar("_Tree")


def parameters_of(tree: object) -> dict[str, np.ndarray]:
    """The float leaves by name, such as `length_scale` or `first.widths`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {_name(path): np.asarray(leaf, float) for path, leaf in leaves if eqx.is_inexact_array_like(leaf)}


def with_parameters(tree: _Tree, values: Mapping[str, Any]) -> _Tree:
    """A copy with `values` for the leaves of those names. No constructor runs."""
    return jax.tree.map_with_path(lambda path, leaf: values.get(_name(path), leaf), tree)


def parameter_texts(tree: object, digits: int) -> list[str]:
    """Each parameter in words, such as "length scale 2.5"."""
    texts = []
    for name, value in parameters_of(tree).items():
        text = f"{value.min():.{digits}g}"
        if value.size > 1:
            text += f" to {value.max():.{digits}g} ({value.size} values)"
        texts.append(f"{name.replace('_', ' ')} {text}")
    return texts


def is_built_in(*objects: object) -> bool:
    """Whether none of them is of a user's own class."""
    return all(type(part).__module__.startswith("mfjax.") for part in objects if part is not None)


def name_in(registry: Mapping[str, type], part: object) -> str:
    """The name under which the object's class is registered, or else that of the class."""
    return next((name for name, kind in registry.items() if type(part) is kind), type(part).__name__)


def resolved(choice: object, base: type[_Tree], registry: Mapping[str, Callable[..., Any]]) -> _Tree:
    """The object of the class `base` that a user named or gave, with its parameters as host arrays."""
    what = base.__name__.lower()
    if isinstance(choice, str):
        kind: Any = registry[choose(what, choice, registry)]
        try:
            choice = kind(length_scale=1.0) if "length_scale" in kind.__dataclass_fields__ else kind()
        except TypeError as error:
            raise MfjaxError(
                f"The {what} {choice} needs starting values ({error}). Pass an object."
            ) from error
    if isinstance(choice, type) and issubclass(choice, base):
        raise MfjaxError(f"The {what} {choice.__name__} is a class. Pass an object: {choice.__name__}(...).")
    if not isinstance(choice, base):
        raise MfjaxError(
            f"The {what} is a {type(choice).__name__}. Give one of {', '.join(registry)}, "
            f"or an object of a subclass of mf.{base.__name__}."
        )
    _check_fields(choice, base)
    return with_parameters(choice, parameters_of(choice))


def traced(method: Callable[..., Any], part: object, inputs: str, *arrays: np.ndarray) -> Any:
    """The shape that a user's `method` gives for `arrays`, or a refusal that calls them `inputs`."""
    remedy = "Check its shapes, and write it with jax.numpy so that it works under jax.jit."
    with tracing(f"{type(part).__name__} fails on {inputs}", remedy):
        return jax.eval_shape(method, part, *arrays)


def _check_fields(part: Any, base: Any) -> None:
    kind = type(part).__name__
    for field in fields(part):
        if hasattr(base, field.name) and field is not base.__dataclass_fields__.get(field.name):
            raise MfjaxError(f"mf.{base.__name__} uses the name {field.name}. Rename that field of {kind}.")
    _refuse_static_arrays(part)
    for path, leaf in jax.tree.leaves_with_path(part):
        if not (eqx.is_array(leaf) or isinstance(leaf, float)):
            raise MfjaxError(
                f"The {_name(path)} of {kind} is {leaf!r}. Give a float or an array of floats to have it "
                "tuned, or declare the field with eqx.field(static=True) to hold it fixed."
            )
        if np.iscomplexobj(leaf) or not np.size(leaf) or not np.isfinite(leaf).all():
            raise MfjaxError(f"The {_name(path)} of {kind} is {leaf}. Start from finite real numbers.")


def _refuse_static_arrays(part: Any) -> None:
    """`jax.jit` compares static fields with ==, which fails for arrays, but only at the second fit."""
    for field in fields(part):
        for leaf in jax.tree.leaves(getattr(part, field.name), lambda node: isinstance(node, eqx.Module)):
            if isinstance(leaf, eqx.Module):
                _refuse_static_arrays(leaf)
            elif field.metadata.get("static") and isinstance(leaf, np.ndarray | jax.Array):
                raise MfjaxError(
                    f"The static field {field.name} of {type(part).__name__} holds an array. Use a tuple of "
                    "numbers, and call jnp.array on it in the class's methods."
                )


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
