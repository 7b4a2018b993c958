"""Cells: a box around a molecule is fine, and a periodic structure is refused."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.geometry import cellpar_to_cell, complete_cell
from ase.neighborlist import neighbor_list
from jaxtyping import Float

from mfjax.data.dataset import Dataset
from mfjax.errors import MfjaxError

CELL_NAMES = ("lattice", "lattices", "latticevectors", "cell", "cells", "unitcell", "cellpar", "box", "boxes")
# A cell is a mere box when the molecule stays this many Å from its periodic images.
_VACUUM = 4.0
_REMEDY = 'mfjax is for molecules. If it is one, set its pbc to false, which in xyz is pbc="F F F".'


class Cell(NamedTuple):
    """Three vectors end to end, and which of them are periodic."""

    vectors: tuple[float, ...]
    periodic: tuple[bool, ...]

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        return np.reshape(self.vectors, (3, 3))

    def scaled(self, factor: float) -> "Cell":
        return self._replace(vectors=tuple(factor * length for length in self.vectors))


def cell_from(numbers: Sequence[float] | np.ndarray, pbc: Sequence[float] | np.ndarray | None) -> Cell | None:
    """From vectors, from lengths and any angles, or from no numbers. None if no axis is periodic."""
    flat = np.ravel(np.asarray(numbers, float))
    if flat.size not in (0, 3, 6, 9) or not np.isfinite(flat).all():
        raise ValueError("a cell needs 3, 6 or 9 numbers")
    if not flat.any():
        flat = np.zeros(9)
    try:
        matrix = flat.reshape(3, 3) if flat.size == 9 else cellpar_to_cell(flat)
    except AssertionError as error:
        raise ValueError("no cell has these angles") from error
    periodic = matrix.any(axis=1) if pbc is None else np.broadcast_to(np.asarray(pbc, bool), 3)
    return (
        Cell(tuple(matrix.ravel().tolist()), tuple(map(bool, np.ravel(periodic)))) if periodic.any() else None
    )


def check_isolated(data: Dataset, cells: Sequence[Cell | None]) -> None:
    """Refuse a frame that is near its periodic images. The cells are in Å."""
    heights: dict[Cell | None, float] = {None: np.inf}
    for cell in filter(None, dict.fromkeys(cells)):
        if not any(cell.vectors):
            raise MfjaxError(f"Frame {data.ids[cells.index(cell)]} is periodic, with no cell, and {_REMEDY}")
        across = 1 / np.linalg.norm(np.linalg.pinv(complete_cell(cell.matrix)), axis=0)
        heights[cell] = across[np.array(cell.periodic) & cell.matrix.any(axis=1)].min(initial=np.inf)
    if len(heights) == 1:
        return
    inside = np.where(data.numbers[:, :, None] > 0, data.positions, data.positions[:, :1])
    extents = np.linalg.norm(np.ptp(inside, axis=1), axis=1)
    for row in np.flatnonzero(extents + _VACUUM >= np.array([heights[cell] for cell in cells])).tolist():
        cell = cells[row]
        assert cell is not None
        atoms = Atoms(*data.frame(row), cell=cell.matrix, pbc=cell.periodic)
        if heights[cell] < _VACUUM or np.any(neighbor_list("S", atoms, _VACUUM)):
            raise MfjaxError(f"Frame {data.ids[row]} touches its periodic images, and {_REMEDY}")
