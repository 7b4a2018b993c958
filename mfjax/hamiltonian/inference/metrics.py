"""The errors of a network on labelled frames, as the self-consistency paper defines them."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float
from pyscf import gto

from mfjax.data.readers.reading import Source, as_dataset
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.dft.eigenproblem.spectrum import Spectrum
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.inputs.labels import padded_label
from mfjax.hamiltonian.inputs.levels import labelled_level, matrices_at
from mfjax.hamiltonian.network import Network

METRICS = {
    "hamiltonian": ("H", "µEh"),
    "orbital_energies": ("occupied ε", "µEh"),
    "coefficients": ("C similarity", "%"),
    "homo": ("HOMO", "µEh"),
    "lumo": ("LUMO", "µEh"),
    "gap": ("gap", "µEh"),
    "scf_ratio": ("SCF ratio", "%"),
    "density": ("density", "1e-6"),
}
"""The title and unit of each metric of `evaluate`."""
Matrix = Float[np.ndarray, "orbitals orbitals"]


def evaluate(
    net: Network,
    data: Source,
    *,
    scf_frames: int | None = 10,
    progress: Callable[[float, str], None] | None = None,
) -> dict[str, Any]:
    """The `METRICS` of each frame that has a label at the network's level, averaged, with their units.

    They are those of the network's own output, with no refinement, on the labels' grid and auxiliary basis.
    The SCF ratio costs two PySCF runs a frame, so it is taken on the first `scf_frames` frames: all if that
    is None, and left out if it is 0.
    """
    if scf_frames is not None and scf_frames < 0:
        raise MfjaxError(f"scf_frames is {scf_frames}. Give 0 or more.")
    data = as_dataset(data)
    net = net.at_level(labelled_level(data, net.level))
    data, labels = matrices_at(data, net.level)
    frames, solved = net.frames(data), len(data.ids[:scf_frames])
    errors, runs = [], []
    for frame, system in frames.stream(range(len(data))):
        label = padded_label(frames, frame, labels, check=system if frame.row == 0 else None)
        real = np.s_[: frame.n_orbitals, : frame.n_orbitals]
        h, overlap = frames.predict(net.model, frame, system), np.asarray(system.overlap)
        if not np.isfinite(h).all():
            raise MfjaxError(
                f"The network's Coulomb loop has no solution for frame {data.ids[frame.row]}. "
                "Train it for longer, or on frames like that one, or leave the frame out."
            )
        errors.append(frame_errors(h[real], label[real], overlap[real], int(system.n_occupied)))
        if progress:
            progress(len(errors) / (len(data) + 20 * solved), f"frame {len(errors)} of {len(data)}")
    for row in range(solved):
        runs.append(_scf_runs(net, molecule(data, row, net.level.basis)))
        if progress:
            progress((len(data) + 20 * len(runs)) / (len(data) + 20 * solved), f"SCF {len(runs)} of {solved}")
    metrics = _means(errors)
    if runs:
        metrics["scf_ratio"] = 100 * float(np.mean([run["cycles"] / run["minao_cycles"] for run in runs]))
    names = [name for name in METRICS if name in metrics]
    return {
        "level": str(net.level),
        "frames": len(data),
        "scf_frames": solved,
        "metrics": {name: metrics[name] for name in names},
        "units": {name: METRICS[name][1] for name in names},
    } | ({"scf": _means(runs)} if runs else {})


def frame_errors(h: Matrix, label: Matrix, overlap: Matrix, n_occupied: int) -> dict[str, float]:
    """One frame's metrics but the SCF ratio. Without a virtual orbital there is no LUMO and no gap."""
    ours, true = (Spectrum.solve(matrix, overlap, n_occupied) for matrix in (h, label))
    shifts = ours.energies - true.energies
    lengths = np.linalg.norm(ours.occupied, axis=0) * np.linalg.norm(true.occupied, axis=0)
    errors = {
        "hamiltonian": h - label,
        "orbital_energies": shifts[:n_occupied],
        "homo": shifts[n_occupied - 1],
        "density": ours.density - true.density,
    }
    if len(shifts) > n_occupied:
        errors |= {"lumo": shifts[n_occupied], "gap": shifts[n_occupied] - shifts[n_occupied - 1]}
    cosines = np.abs((ours.occupied * true.occupied).sum(axis=0)) / lengths
    means = {name: 1e6 * float(np.abs(error).mean()) for name, error in errors.items()}
    return means | {"coefficients": 100 * float(cosines.mean())}


def _scf_runs(net: Network, mol: gto.Mole) -> dict[str, float]:
    """PySCF's cycles and wall time from each guess. The prediction is charged, but not its compilation."""
    net.initial_guess(mol)
    run = {}
    for prefix, guess in {"": net.initial_guess, "minao_": lambda _: None}.items():
        start, solver = time.perf_counter(), mean_field(mol, net.level)
        solver.kernel(dm0=guess(mol))
        run[f"{prefix}cycles"] = float(solver.cycles)
        run[f"{prefix}seconds"] = time.perf_counter() - start
        run[f"{prefix}converged"] = float(solver.converged)
    return run


def _means(rows: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
