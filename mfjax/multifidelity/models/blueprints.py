"""A user's kernels and descriptors as JSON and arrays. Only registered classes are rebuilt."""

from collections import ChainMap
from dataclasses import fields
from typing import Any

import equinox as eqx
import numpy as np

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import KERNELS, Kernel
from mfjax.multifidelity.descriptors import DESCRIPTORS, Descriptor
from mfjax.multifidelity.objects import name_in

# In a file, a built-in name means the built-in class, whatever a user has registered under it since.
_REGISTRIES: dict[str, ChainMap[str, Any]] = {
    "KERNELS": ChainMap(dict(KERNELS), KERNELS),
    "DESCRIPTORS": ChainMap(dict(DESCRIPTORS), DESCRIPTORS),
}
_SEQUENCES = {"tuple": tuple, "list": list}


def blueprint_of(value: Any, arrays: list[np.ndarray], place: str = "") -> Any:
    """What JSON can hold of `value`, the field at `place`. Its arrays are appended to `arrays`."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic):
        return blueprint_of(value.item(), arrays, place)
    if eqx.is_array(value) and value.dtype.kind in "biuf":
        arrays.append(np.asarray(value))
        return {"array": len(arrays) - 1}
    if type(value) in _SEQUENCES.values():
        return {type(value).__name__: [blueprint_of(item, arrays, place) for item in value]}
    if type(value) is dict:
        return {"dict": blueprint_of(list(value.items()), arrays, place)}
    if not isinstance(value, Kernel | Descriptor):
        raise MfjaxError(
            f"The model cannot be saved, since {place} holds a {type(value).__name__}. A file holds numbers, "
            "text, arrays, kernels and descriptors. Move the rest from the fields into the class's methods."
        )
    kind = type(value).__name__
    parts = {f.name: blueprint_of(getattr(value, f.name), arrays, f"{kind}.{f.name}") for f in fields(value)}
    return {"object": [*entry(value), parts]}


def entry(part: Kernel | Descriptor) -> tuple[str, str]:
    """The registry and the name by which a file knows the object's class."""
    registry, kind = "KERNELS" if isinstance(part, Kernel) else "DESCRIPTORS", type(part).__name__
    if type(part) not in _REGISTRIES[registry].values():
        raise MfjaxError(
            f"The model cannot be saved until its class {kind} has a name of its own. Put "
            f'mf.{registry}["my-{kind.lower()}"] = {kind} before saving, '
            "and in any program that loads the file."
        )
    return registry, name_in(_REGISTRIES[registry], part)


def built_from(blueprint: Any, file: Any) -> Any:
    """Undo `blueprint_of`, given the file. As for any pytree, no constructor runs."""
    if not isinstance(blueprint, dict):
        return blueprint
    ((tag, content),) = blueprint.items()
    if tag == "array":
        return np.asarray(file[f"parameters/{content}"])
    if tag == "dict":
        return dict(built_from(content, file))
    if tag != "object":
        return _SEQUENCES[tag](built_from(item, file) for item in content)
    registry, name, parts = content
    kind = registered(registry, name)
    if {field.name for field in fields(kind)} != set(parts):
        raise MfjaxError(
            f'The model was saved with the fields {", ".join(parts) or "none"}, and mf.{registry}["{name}"] '
            "has others. Register the class that it was fitted with."
        )
    part = object.__new__(kind)
    vars(part).update({field: built_from(item, file) for field, item in parts.items()})
    return part


def registered(registry: str, name: str) -> Any:
    """The class that a file names."""
    if name not in _REGISTRIES[registry]:
        raise MfjaxError(
            f"The model needs the class that was registered as {name!r} when it was saved. In Python, define "
            f'that class and put mf.{registry}["{name}"] = TheClass before mf.load.'
        )
    return _REGISTRIES[registry][name]
