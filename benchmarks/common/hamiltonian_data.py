"""The frames and labels of the Hamiltonian experiments. What has to be computed is kept under cache/."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mfjax
from benchmarks.common.measure import CACHE, PUBLIC_DATA
from benchmarks.common.tight_binding import cached, dynamics
from mfjax import Dataset, Level, Matrices, dft
from mfjax.data import qh9_split, read_qh9, read_schnorb, schnorb_split
from mfjax.dft.boundary.meanfield import molecule

LEVEL = Level.parse("pbe/def2-svp", grid_level=1, auxbasis="def2-universal-jfit")
LABELS = 100
LARGE_MOLECULES = {"ala3": "md22_Ac-Ala3-NHMe_5frames.xyz", "dha": "dha.xyz"}
_VALIDATION_LABELS = 20
_FLUORINE = 9


class Task(NamedTuple):
    """No frame is in two parts. `validation` gives labels for deciding how long to train on labels alone."""

    labelled: Dataset | None
    unlabelled: Dataset
    test: Dataset
    validation: Callable[[], Dataset] | None = None


def small_molecule(name: str) -> Task:
    """100 labels and 40 test frames of ethanol, malonaldehyde or uracil. The other frames have no label."""
    if name == "ethanol":
        stored, files = np.load(PUBLIC_DATA / "ethanol/pbe_def2svp.npz"), ["ethanol/ethanol_4500.xyz"]
    else:
        stored = np.load(PUBLIC_DATA / f"rmd17/{name}_pbe_def2svp.npz")
        files = [f"rmd17/{name}_{part}_01.xyz" for part in ("train", "test")]

    def unlabelled() -> Dataset:
        positions = np.concatenate([mfjax.read(PUBLIC_DATA / file).positions for file in files])
        return Dataset.from_frames(stored["Z"], np.delete(positions, stored["frame"], axis=0))

    frames = Dataset.from_frames(stored["Z"], stored["R"])
    known = frames.with_hamiltonians(LEVEL, Matrices.from_list(stored["H"]))
    pool = cached(f"{name}-frames", unlabelled)
    validation = partial(labelled, f"{name}-validation", pool[:_VALIDATION_LABELS])
    return Task(known[:LABELS], pool[_VALIDATION_LABELS:], known[LABELS:], validation)


def md17(path: Path) -> Task:
    """An MD17 Hamiltonian database in QHNet's split. Only 100 of its training labels are read."""
    split, data = schnorb_split(path), read_schnorb(path)
    train = data[split["train"]]
    return Task(train[:LABELS], train[LABELS:], data[split["test"]], lambda: data[split["validation"]])


def qh9(path: Path) -> Task:
    """QH9's split by size. Half of its test molecules are trained on, without their labels."""
    CACHE.mkdir(exist_ok=True)
    split = qh9_split(path, "ood")
    data = read_qh9(path, auxbasis="def2-universal-jkfit", store=CACHE / f"{path.stem}.h5")
    unlabelled, test = np.array_split(np.random.default_rng(0).permutation(split["test"]), 2)
    return Task(data[split["train"]], data[unlabelled], data[test])


def qm9(labels: int = 150, tests: int = 16) -> Task:
    """QH9's split by size: labels up to 20 atoms, and the other frames from 23 up. Fluorine is left out."""
    data = cached("qm9-frames", lambda: mfjax.read(PUBLIC_DATA / "qm9/qm9_6000.xyz"))
    data = data[np.random.default_rng(0).permutation(len(data))]
    data = data[~(data.numbers == _FLUORINE).any(axis=1)]
    small, large = data[data.n_atoms <= 20], data[data.n_atoms >= 23]
    return Task(labelled("qm9-small", small[:labels]), large[tests:], labelled("qm9-large", large[:tests]))


def large_molecule(name: str, level: Level = LEVEL, frames: int = 100) -> Task:
    """Frames 20 fs apart, and `large_test`."""
    start = PUBLIC_DATA / "md22" / LARGE_MOLECULES[name]
    pool = cached(f"{name}-{frames}-frames", lambda: dynamics(start, frames, apart=20, seed=0))
    return Task(None, pool, large_test(name, level))


def large_test(name: str, level: Level = LEVEL) -> Dataset:
    """Ten labelled frames, 100 fs apart, from a trajectory of their own."""
    start = PUBLIC_DATA / "md22" / LARGE_MOLECULES[name]
    test = cached(f"{name}-test-frames", lambda: dynamics(start, 10, apart=100, seed=1))
    return labelled(f"{name}-test" if level == LEVEL else f"{name}-{level.method}-test", test, level)


def labelled(name: str, data: Dataset, level: Level = LEVEL) -> Dataset:
    """`data` with Fock matrices from `dft.scf`, good to about 1 µEh. Each is kept as soon as it is done."""
    folder = CACHE / "labels" / name
    folder.mkdir(parents=True, exist_ok=True)
    mols = [molecule(data, row, level.basis) for row in range(len(data))]
    paths = [folder / f"{frame}.npy" for frame in data.ids]
    if not all(path.exists() for path in paths):
        shapes = dft.few_shapes([dft.Shape.of(mol, level) for mol in mols])
        for mol, shape, path in zip(mols, shapes, paths, strict=True):
            if not path.exists():
                system = dft.System.from_molecule(mol, level, shape=shape, mixed_precision=True)
                solution = dft.scf(system, energy_tolerance=np.inf, gradient_tolerance=1e-4)
                if not solution.converged:
                    raise SystemExit(f"The SCF of frame {path.stem} of {name} did not converge.")
                np.save(folder / "unfinished.npy", solution.fock[: mol.nao, : mol.nao])
                (folder / "unfinished.npy").replace(path)
    return data.with_hamiltonians(level, Matrices.from_list([np.load(path) for path in paths]))
