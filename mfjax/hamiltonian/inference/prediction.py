"""Fock matrices and their properties for all the frames of a dataset, kept apart from its labels."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

import jax
import numpy as np

from mfjax.data import Dataset, Labels, Level, Matrices
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.data.store import read_store
from mfjax.dft.boundary.meanfield import dipoles, molecule
from mfjax.disk.overwriting import kind_of
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.inference.observables import spectrum_of
from mfjax.hamiltonian.inputs.builds import host_residual, jax_build
from mfjax.hamiltonian.network import Network
from mfjax.runtime.devices import gather, share

_PREFIX = "predicted:"
# name: (unit, definition), in the order in which `predict` finds them
_PROPERTIES = {
    "predicted:homo": ("hartree", "highest occupied eigenvalue of the predicted Fock matrix"),
    "predicted:lumo": ("hartree", "lowest empty eigenvalue of the predicted Fock matrix"),
    "predicted:gap": ("hartree", "LUMO less HOMO of the predicted Fock matrix"),
    "predicted:dipole": ("debye", "length of the predicted density's total dipole about the centre of mass"),
    "predicted:energy": ("hartree", "total energy of the predicted density"),
    "predicted:residual": ("hartree", "mean of |H - F(D(H))| over the entries of the predicted Fock matrix"),
}


def predicted_name(level: Level) -> str:
    """The name under which predictions of `level` are stored. No computed label has such a name."""
    return _PREFIX + level.name


def predict(
    net: Network,
    data: Source,
    *,
    residuals: bool = False,
    progress: Callable[[float, str], None] | None = None,
) -> Dataset:
    """`data` with the network's Fock matrices added under `predicted_name(net.level)`.

    At that level it also gains the properties "predicted:homo", "predicted:lumo" and "predicted:gap" in
    hartree, and "predicted:dipole" in debye. `residuals` spends one more Fock build a frame, for
    "predicted:energy" and "predicted:residual": the mean of |H - F(D(H))| in hartree, which needs no label
    and rises and falls with the true error. Earlier predictions at this level go, and all else is kept.
    """
    data = as_dataset(data)
    frames, name = net.frames(data), predicted_name(net.level)
    done = count(1)

    def on_device(place: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for frame, system in frames.stream_systems(share(range(len(data)), place)):
            h = frames.predict(net.model, frame)[: frame.n_orbitals, : frame.n_orbitals]
            if not np.isfinite(h).all():
                raise MfjaxError(
                    f"The prediction for frame {data.ids[frame.row]} is not finite. Check its geometry."
                )
            mol = molecule(data, frame.row, net.level.basis)
            spectrum = spectrum_of(mol, h)
            values = [
                spectrum.homo,
                spectrum.lumo,
                spectrum.gap,
                np.linalg.norm(dipoles(mol, spectrum.density).sum(axis=0)),
            ]
            if residuals:
                residual, energy = host_residual(h, spectrum, jax_build(system))
                values += [energy, np.abs(residual).mean()]
            yield h, np.array(values)
            if progress:
                number = min(next(done) * jax.process_count(), len(data))
                progress(number / len(data), f"frame {number} of {len(data)}")

    matrices, rows = zip(*gather(on_device), strict=True)
    found = dict(zip(_PROPERTIES, np.transpose(rows), strict=False))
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
