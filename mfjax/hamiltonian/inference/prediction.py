"""Fock matrices and their properties for all the frames of a dataset, kept apart from its labels."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from mfjax.data import Dataset, Labels, Level, Matrices
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.data.store import read_store
from mfjax.data.units import unit_factor
from mfjax.dft.boundary.meanfield import molecule
from mfjax.disk.overwriting import kind_of
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.inference.observables import observed
from mfjax.hamiltonian.inputs.refinement import Refined, check_refine, no_solution, refined
from mfjax.hamiltonian.network import Network
from mfjax.runtime.devices import gather, share
from mfjax.runtime.precision import working_precision

_PREFIX = "predicted:"
# name: (unit, definition), in the order in which `predict` finds them
_PROPERTIES = {
    "predicted:homo": ("hartree", "highest occupied eigenvalue of the predicted Fock matrix"),
    "predicted:lumo": ("hartree", "lowest empty eigenvalue of the predicted Fock matrix"),
    "predicted:gap": ("hartree", "LUMO less HOMO of the predicted Fock matrix"),
    "predicted:dipole": ("debye", "length of the predicted density's total dipole about the centre of mass"),
    "predicted:energy": (
        "hartree",
        "total energy of the predicted density, estimated from the last Fock build",
    ),
    "predicted:residual": ("hartree", "mean of |H - F(D(H))| over the entries of the network's own output"),
}
_SCREENED = {
    "energy": "hartree",
    "homo": "eV",
    "lumo": "eV",
    "gap": "eV",
    "dipole": "debye",
    "residual": "hartree",
}
COLUMNS = ("id", *(f"{name}_{unit.lower()}" for name, unit in _SCREENED.items()))


def predicted_name(level: Level) -> str:
    """The name under which predictions of `level` are stored. No computed label has such a name."""
    return _PREFIX + level.name


def predict(
    net: Network,
    data: Source,
    *,
    refine: int | None = None,
    residuals: bool = False,
    progress: Callable[[float, str], None] | None = None,
) -> Dataset:
    """`data` with the network's Fock matrices added under `predicted_name(net.level)`.

    They are checked and refined as by `Network.predict`. A frame with no solution is a gap, and is named in a
    warning. At that level `data` also gains the properties "predicted:homo", "predicted:lumo" and
    "predicted:gap" in hartree, and "predicted:dipole" in debye. `residuals` adds "predicted:energy" and
    "predicted:residual": the mean of |H - F(D(H))| for the network's own output, in hartree. With `refine=0`
    that costs one more Fock build a frame. Earlier predictions at this level go, and all else is kept.
    """
    data, name = as_dataset(data), predicted_name(net.level)
    with working_precision():
        matrices, found = _predicted(net, data, refine, residuals, progress, keep_matrices=True)
    labels = dict(data.labels)
    for key, (unit, definition) in _PROPERTIES.items():
        old = labels.get(key)
        columns = {} if old is None else dict(zip(old.levels, old.to(unit).values.T, strict=True))
        columns.pop(name, None)
        labels.pop(key, None)
        if key in found:
            columns[name] = found[key]
        if columns:
            values = np.column_stack(list(columns.values()))
            labels[key] = Labels.from_array(values, list(columns), unit=unit, definition=definition)
    return replace(
        data, labels=labels, hamiltonians={**data.hamiltonians, name: Matrices.from_list(matrices)}
    )


def screen(
    net: Network,
    data: Source,
    *,
    refine: int | None = None,
    progress: Callable[[float, str], None] | None = None,
) -> pd.DataFrame:
    """A row for each frame: its id, total energy, HOMO, LUMO, gap, dipole and residual, with their units.

    The values are those of `predict` with `residuals`, but no Fock matrix is kept, so any number of frames
    fits in memory. A frame with no solution has NaN, and is named in a warning.
    """
    data = as_dataset(data)
    with working_precision():
        found = _predicted(net, data, refine, True, progress, keep_matrices=False)[1]
    values = (
        found[_PREFIX + name] * unit_factor(_PROPERTIES[_PREFIX + name][0], unit)
        for name, unit in _SCREENED.items()
    )
    return pd.DataFrame(dict(zip(COLUMNS, (data.ids, *values), strict=True)))


def _predicted(
    net: Network,
    data: Dataset,
    refine: int | None,
    residuals: bool,
    progress: Callable[[float, str], None] | None,
    *,
    keep_matrices: bool,
) -> tuple[list[np.ndarray | None], dict[str, np.ndarray]]:
    """Each frame's Fock matrix, or None, and the columns of `_PROPERTIES`."""
    check_refine(refine)
    frames, done, nothing = net.frames(data), count(1), np.zeros((0, 0))

    def on_device(place: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for frame, system in frames.stream(share(range(len(data)), place)):
            h = frames.predict(net.model, frame, system)
            needs_build = refine != 0 or residuals
            final = refined(system, h, frame.baseline, refine) if needs_build else Refined.unchecked(h)
            if found := observed(molecule(data, frame.row, net.level.basis), final):
                dipole = np.linalg.norm(found.dipole)
                yield (
                    found.fock if keep_matrices else nothing,
                    np.array([found.homo, found.lumo, found.gap, dipole, found.energy, found.residual]),
                )
            else:
                yield nothing, np.full(len(_PROPERTIES), np.nan)
            if progress:
                number = min(next(done) * jax.process_count(), len(data))
                progress(number / len(data), f"frame {number} of {len(data)}")

    solutions, rows = zip(*gather(on_device), strict=True)
    if failed := [frame for frame, row in zip(data.ids, rows, strict=True) if np.isnan(row).all()]:
        others = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
        message = no_solution(f"frame {failed[0]}{others}", refine)
        if len(failed) == len(data):
            raise MfjaxError(message)
        warnings.warn(f"{message} Such frames are left as gaps.", stacklevel=3)
    keys = list(_PROPERTIES)[: None if residuals else -2]
    return [h if h.size else None for h in solutions], dict(zip(keys, np.transpose(rows), strict=False))


def check_only_predictions(path: str | Path) -> None:
    """Refuse to replace a file with predictions, unless predictions are all that it holds."""
    if (kind := kind_of(Path(path))) is None:
        return
    if kind == "dataset":
        data = read_store(path)
        levels = (*data.hamiltonians, *(level for labels in data.labels.values() for level in labels.levels))
        if levels and _is_predicted(levels):
            return
    raise MfjaxError(
        f"{path} holds more than predictions, such as labels. Remove it, or choose another output."
    )


def _is_predicted(levels: tuple[str, ...]) -> bool:
    return all(level.startswith(_PREFIX) for level in levels)
