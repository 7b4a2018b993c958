"""The public multifidelity sets, each as a pool, a validation set and a test set."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

import mfjax
from benchmarks.common import force_data
from benchmarks.common.measure import CACHE, PUBLIC_DATA, kept
from mfjax import Dataset, Labels

jax.config.update("jax_enable_x64", True)
H2CO_STAND_INS = ["b3lyp/cc-pvdz", "mp2/aug-cc-pvtz", "ccsd(t)/aug-cc-pvtz"]


class Sets(NamedTuple):
    pool: Dataset
    test: Dataset
    validation: Dataset


def qm7b(levels: slice = slice(3, None), *, costs: bool = False) -> Sets:
    """The split of the o-MFML paper. The first three levels, HF, are known outside the pool only."""
    stored = np.load(PUBLIC_DATA / "qm7b/qm7b_multifidelity.npz")
    frames, names = Dataset.from_frames(stored["Z"], stored["R"]), stored["levels"][levels].tolist()
    # Three molecules of five heavy atoms are timed. Most of QM7b has seven.
    small = np.random.default_rng(0).permutation(np.flatnonzero((frames.numbers > 1).sum(axis=1) == 5))[:3]
    seconds = (
        kept(CACHE / "kernels/qm7b-costs.json", lambda: _time_jobs(frames[small], names)) if costs else np.nan
    )
    data = frames.with_labels(
        "energy", Labels.from_array(stored["E"][:, levels], names, unit="kcal/mol", costs=seconds)
    )
    return Sets(*(data[stored[f"{part}_idx"]] for part in ("train", "test", "val")))


def _time_jobs(frames: Dataset, levels: list[str]) -> list[float]:
    """PySCF's mean CPU seconds by level."""
    return mfjax.label(frames, levels, workers=1).labels["energy"].costs.mean(axis=0).tolist()


def qm7() -> Sets:
    """DFTB3 and PBE0 atomisation energies, split at random."""
    folder = PUBLIC_DATA / "qm7"
    data = mfjax.read(
        folder / "qm7_xyz.tar.gz", labels=folder / "hof_qm7.txt", levels="column3,column2", unit="kcal/mol"
    )
    data = data.with_labels("energy", replace(data.labels["energy"], levels=("DFTB3", "PBE0")))
    return Sets(
        *(data[rows] for rows in np.split(np.random.default_rng(0).permutation(len(data)), [5800, 6800]))
    )


def benzene() -> Sets:
    """The first excitation energy: 2,000 fs to train on, 64 later frames to validate, and the last 512."""
    stored = np.load(PUBLIC_DATA / "benzene/benzene_multifidelity.npz")
    labels = Labels.from_array(
        stored["E"][:, :3], stored["levels"][:3].tolist(), unit="eV", costs=stored["cost"][:, :3]
    )
    data = Dataset.from_frames(stored["Z"], stored["R"]).with_labels("excitation_1", labels.to("meV"))
    return Sets(data[:2000], data[-512:], data[2036:2164:2])


def h2co(*, costs: bool = False) -> Sets:
    """Formaldehyde's energies without their forces. A cost is one job's by PySCF, in the nearest basis."""
    data = force_data.formaldehyde()
    labels = replace(data.labels["energy"].to("hartree"), forces=None)
    if costs:
        seconds = kept(CACHE / "kernels/h2co-costs.json", lambda: _time_jobs(data[:1].bare(), H2CO_STAND_INS))
        labels = replace(labels, costs=np.tile(seconds, (len(data), 1)))
    data = data.with_labels("energy", labels)
    return Sets(
        *(data[rows] for rows in np.split(np.random.default_rng(0).permutation(len(data)), [3001, 3701]))
    )


def bundled() -> Sets:
    return Sets(*(mfjax.example(f"multifidelity_{part}") for part in ("train", "test", "validation")))


def errors(predictions: np.ndarray, test: Dataset, name: str | None = None) -> np.ndarray:
    return np.abs(predictions - test.labels[test.property_name(name)].values[:, -1])
