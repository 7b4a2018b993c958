"""A network's file."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jaxtyping import PyTree

from mfjax.data import Level
from mfjax.disk.files import create_file, open_file
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.equivariant.layers import Sizes
from mfjax.hamiltonian.equivariant.layout import Layout

FORMAT_VERSION = 2  # a direct network with the built-in backbone is written as format 1


class Stored(NamedTuple):
    model: Correction
    level: Level
    charges: tuple[int, ...]
    provenance: str


def write_network(path: str | Path, stored: Stored, weights_only: bool) -> None:
    model, backbone = stored.model, stored.model.backbone
    if backbone and not weights_only:
        raise MfjaxError(
            f"A file cannot hold the code of your backbone {backbone.name}. Save its arrays with "
            f"`net.save(path, weights_only=True)`, and read them with {_loading(backbone.name)}."
        )
    with create_file(path, "network", FORMAT_VERSION if backbone or model.loop else 1) as file:
        file.attrs.update(
            level=json.dumps(stored.level.stored()),
            layout=json.dumps(asdict(model.layout)),
            sizes=json.dumps(asdict(model.sizes)),
            charges=json.dumps(stored.charges),
        )
        file["provenance"] = stored.provenance
        if model.loop:
            file.attrs["loop"] = True
        if backbone:
            file.attrs["backbone"], file["probe"] = backbone.name, backbone.probe(model.layout)
        for name, values in named_arrays(model).items():
            file.create_dataset(name, data=np.asarray(values), fletcher32=np.ndim(values) > 0)


def read_network(path: str | Path, backbone: nnx.Module | None) -> Stored:
    with open_file(path, "network", FORMAT_VERSION) as opened:
        file: Any = opened
        level, layout, sizes, charges = (
            json.loads(file.attrs[name]) for name in ("level", "layout", "sizes", "charges")
        )
        exponents = tuple(tuple(map(tuple, atom)) for atom in layout["exponents"])
        layout = Layout(tuple(layout["elements"]), exponents, layout["cutoff"])
        own = file.attrs.get("backbone")
        if own and backbone is None:
            raise MfjaxError(
                f"{path} needs the code of its backbone. Read it in Python with {_loading(own)}."
            )
        if backbone is not None and not own:
            raise MfjaxError(f"{path} has the built-in backbone. Leave out `backbone`.")
        sizes, loop = None if own else Sizes(**sizes), bool(file.attrs.get("loop"))
        blank = Correction.untrained(layout, level["basis"], sizes, 0, backbone, loop)
        blank = blank.with_adapter(seed=0) if "adapter" in file else blank
        shapes = {name: values.shape for name, values in named_arrays(blank).items()}
        other = MfjaxError(f"{path} was saved with another backbone. Build the {own} exactly as it was then.")
        if own and any(name not in file or file[name].shape != shape for name, shape in shapes.items()):
            raise other
        stored = {name: file[name][()] for name in shapes}
        provenance, probe = file["provenance"].asstr()[()], file["probe"][()] if own else 0
    for name, values in stored.items():
        if values.shape != shapes[name] or not (np.isfinite(values).all() or "/constants/" in name):
            raise MfjaxError(f"{path} is damaged in {name}. Restore it from a copy, or train it again.")
    model = jax.tree.unflatten(jax.tree.structure(blank), jax.device_put(list(stored.values())))
    if own and np.abs(model.backbone.probe(layout) - probe).max() > 1e-4 * np.abs(probe).max():
        raise other
    return Stored(model, Level(**level), tuple(charges), provenance)


def digest(tree: Any) -> str:
    """A fingerprint of the arrays of a pytree. That of a network's `model` is stored in users' files."""
    state = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        state.update(np.ascontiguousarray(leaf).data)
    return state.hexdigest()


def _loading(backbone: str) -> str:
    return f"`hamiltonian.load(path, backbone={backbone}(...))`"


def named_arrays(tree: PyTree) -> dict[str, Any]:
    """The leaves of a tree, in order, by the names that a model's have in a file."""
    nodes = jax.tree.leaves_with_path(tree, is_leaf=lambda node: isinstance(node, nnx.Variable))
    return {
        jax.tree_util.keystr((*path, *within[1:]), simple=True, separator="/"): leaf
        for path, node in nodes
        for within, leaf in jax.tree.leaves_with_path(node)
    }
