"""A dataset in an HDF5 file. docs/files.md describes the layout."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from jaxtyping import Float, Int

from mfjax.data.dataset import Dataset
from mfjax.data.labels import Labels, Matrices
from mfjax.data.levels import Level
from mfjax.disk.files import create_file, open_file, sole_writer
from mfjax.disk.hdf5 import stop_if_failed

FORMAT_VERSION = 1
_FRAME_ARRAYS = ("numbers", "positions", "charges", "spins")
_MATRICES_PER_WRITE = 256


def write(data: Dataset, path: str | Path) -> None:
    """Store `data` at `path`. A file that is already there stays whole until the new one is complete."""
    with sole_writer(path), create_file(path, "dataset", FORMAT_VERSION) as file:
        write_dataset(file, data)


def journal_of(path: Path) -> Path:
    """Where labelling keeps the jobs that are not yet in the dataset at `path`."""
    return path.with_name(f"{path.name}.journal")


def write_streamed(
    frames: Dataset,
    level: Level,
    sizes: Int[np.ndarray, " frames"],
    triangles: Iterator[Float[np.ndarray, " _entries"]],
    path: str | Path,
    source: str,
) -> None:
    """Store bare frames with matrices that come one by one: a lower triangle for each size but zero."""
    with create_file(path, "dataset", FORMAT_VERSION) as file:
        file.attrs["source"] = source
        write_dataset(file, replace(frames, theory=(level,)))
        group = file.create_group("hamiltonians/0")
        _write_matrices(group, level.name, sizes, np.full(len(sizes), np.nan), triangles)


def stored_source(path: str | Path) -> str | None:
    """The `source` that `write_streamed` was given, if the file has not been written again since."""
    with open_file(path, "dataset", FORMAT_VERSION) as file:
        return file.attrs.get("source")


def read_store(path: str | Path) -> Dataset:
    """Open a stored dataset. Its Fock matrices stay on disk until they are used."""
    with open_file(path, "dataset", FORMAT_VERSION) as file:
        return read_dataset(file)


def write_dataset(root: h5py.Group, data: Dataset) -> None:
    """Put `data` into a group of any of mfjax's files."""
    root.attrs["theory"] = json.dumps([level.stored() for level in data.theory])
    root.create_dataset("ids", data=data.ids, dtype=h5py.string_dtype())
    for name in _FRAME_ARRAYS:
        root[name] = getattr(data, name)
    # Groups are numbered, because HDF5 would read the slash in a name as a path.
    properties, hamiltonians = root.create_group("labels"), root.create_group("hamiltonians")
    for index, (name, labels) in enumerate(data.labels.items()):
        group = properties.create_group(str(index))
        group.attrs.update(
            name=name, levels=json.dumps(labels.levels), unit=labels.unit or "", definition=labels.definition
        )
        group["values"], group["costs"] = labels.values, labels.costs
        if labels.forces is not None:
            group["forces"] = labels.forces
    for index, (name, matrices) in enumerate(data.hamiltonians.items()):
        triangles = map(matrices.triangle, np.flatnonzero(matrices.mask))
        _write_matrices(
            hamiltonians.create_group(str(index)), name, matrices.sizes, matrices.costs, triangles
        )


def read_dataset(root: Any) -> Dataset:
    """The dataset that `write_dataset` put into the group `root`."""
    labels = {
        group.attrs["name"]: Labels.from_array(
            group["values"][()],
            json.loads(group.attrs["levels"]),
            unit=group.attrs["unit"],
            costs=group["costs"][()],
            definition=group.attrs["definition"],
            forces=group["forces"][()] if "forces" in group else None,
        )
        for group in _in_order(root["labels"])
    }
    return Dataset(
        ids=tuple(root["ids"].asstr()[()]),
        **{name: root[name][()] for name in _FRAME_ARRAYS},
        labels=labels,
        hamiltonians={group.attrs["name"]: _map_matrices(group) for group in _in_order(root["hamiltonians"])},
        theory=tuple(Level(**fields) for fields in json.loads(root.attrs["theory"])),
    )


def _in_order(groups: Any) -> list[Any]:
    return [groups[str(index)] for index in range(len(groups))]


def _write_matrices(
    group: h5py.Group,
    name: str,
    sizes: Int[np.ndarray, " frames"],
    costs: Float[np.ndarray, " frames"],
    triangles: Iterator[Float[np.ndarray, " _entries"]],
) -> None:
    group.attrs["name"] = name
    group["sizes"], group["costs"] = sizes, costs
    values, start = group.create_dataset("values", (Matrices.packed_offsets(sizes)[-1],), "<f8"), 0
    while some := list(islice(triangles, _MATRICES_PER_WRITE)):
        entries = np.concatenate(some)
        values[start : start + len(entries)] = entries
        start += len(entries)
        stop_if_failed()


def _map_matrices(group: Any) -> Matrices:
    sizes, stored = group["sizes"][()], group["values"]
    # A mapping is a true NumPy array, holds no HDF5 lock, and outlives the file's replacement.
    # HDF5 gives no offset for an array that is empty, or that another tool has compressed.
    path, start = group.file.filename, stored.id.get_offset()
    values = stored[()] if start is None else np.memmap(path, stored.dtype, "r", start, stored.shape)
    return Matrices(values, Matrices.packed_offsets(sizes)[:-1], sizes, group["costs"][()])
