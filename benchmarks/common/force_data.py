"""The public sets with forces, in eV and Å, and sGDML as the peer on them."""

from functools import cache
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np

import mfjax
from benchmarks.common.measure import PUBLIC_DATA
from mfjax import Dataset, Labels

jax.config.update("jax_enable_x64", True)
HAS_SGDML = find_spec("sgdml") is not None
H2CO = {
    "B3LYP": "h2co_B3LYP_cc-pVDZ_4001.npz",
    "MP2": "h2co_mp2_avtz_4001.npz",
    "CCSD(T)": "h2co_ccsdt_avtz_4001.npz",
}


@cache
def rmd17(name: str, part: str) -> Dataset:
    return mfjax.read(PUBLIC_DATA / f"rmd17/{name}_{part}_01.xyz", levels="Energy", unit="eV", forces=True)


def labelled(
    numbers: np.ndarray, positions: np.ndarray, levels: dict[str, tuple[np.ndarray, np.ndarray]]
) -> Dataset:
    """Frames with each level's energies and forces."""
    energies, forces = (np.stack(parts, axis=1) for parts in zip(*levels.values(), strict=True))
    labels = Labels.from_array(energies, list(levels), unit="eV", forces=forces)
    return Dataset.from_frames(numbers, positions).with_labels("energy", labels)


def coupled_cluster_ethanol() -> Dataset:
    stored = np.load(PUBLIC_DATA / "ethanol_ccsdt/ethanol_ccsd_t-train.npz")
    labels = Labels.from_array(
        stored["E"].reshape(-1, 1), ["CCSD(T)"], unit="kcal/mol", forces=stored["F"][:, None]
    )
    return Dataset.from_frames(stored["z"], stored["R"]).with_labels("energy", labels.to("eV"))


def formaldehyde() -> Dataset:
    files = {level: np.load(PUBLIC_DATA / "h2co" / name) for level, name in H2CO.items()}
    levels = {level: (stored["E"].ravel(), stored["F"]) for level, stored in files.items()}
    return labelled(files["MP2"]["Z"], files["MP2"]["R"], levels)


def drawn(data: Dataset, count: int, seed: int) -> tuple[Dataset, Dataset]:
    """So many frames at random, and the others."""
    order = np.random.default_rng(seed).permutation(len(data))
    return data[order[:count]], data[order[count:]]


def errors(energies: np.ndarray, forces: np.ndarray, test: Dataset) -> list[float]:
    """The MAE of the energies in meV, and of the forces' components in meV/Å."""
    truth: Any = test.labels["energy"]
    return [
        1000 * float(np.abs(ours - theirs[:, -1]).mean())
        for ours, theirs in ((energies, truth.values), (forces, truth.forces))
    ]


def sgdml_task(train: Dataset, width: int) -> dict[str, Any]:
    """With the symmetries that sGDML finds, and its default ridge."""
    labels: Any = train.labels["energy"]
    arrays = {
        "z": train.numbers[0],
        "R": train.positions,
        "E": labels.values[:, -1],
        "F": labels.forces[:, -1],
    }
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    frames = arrays | {"name": np.array("frames"), "theory": np.array("any")}
    return sgdml_trainer().create_task(frames, len(train), frames, 0, sig=width)


@cache  # sGDML allows a process only one
def sgdml_trainer() -> Any:
    from sgdml.train import GDMLTrain

    return GDMLTrain()


def sgdml_errors(task: dict[str, Any], test: Dataset) -> list[float]:
    from sgdml.predict import GDMLPredict

    energies, forces = GDMLPredict(sgdml_trainer().train(task)).predict(test.positions.reshape(len(test), -1))
    return errors(energies, forces.reshape(test.positions.shape), test)
