"""The default beside every single descriptor, on each public set that has labels.

python -m benchmarks.kernels.descriptors [SET ...] [FILE:KEY ...]

Each cell is the mean test MAE over 3 draws. A descriptor that cannot describe a set has none. To be kept
small, a draw has a few hundred values, or the energies and forces of 25 frames.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mfjax
from benchmarks.common import force_data, kernel_data
from benchmarks.common.measure import CACHE, PUBLIC_DATA, kept, print_table
from mfjax import Dataset, MfjaxError
from mfjax import multifidelity as mf


class Case(NamedTuple):
    pool: Dataset
    test: Dataset
    sizes: tuple[int, ...]


def split(data: Dataset, *sizes: int, tested: np.ndarray | None = None) -> Case:
    """By default every fourth frame is tested."""
    tested = np.arange(len(data)) % 4 == 3 if tested is None else tested
    return Case(data[~tested], data[tested], sizes)


def values_alone(data: Dataset) -> Dataset:
    return data.with_labels("energy", replace(data.labels["energy"], forces=None))


def conformers() -> Case:
    """Neutral molecules of up to 32 atoms, of which every fourth is tested."""
    data = mfjax.read(
        PUBLIC_DATA / "conformers/conformers.extxyz.gz", levels="pbe_svp,dlpno_ccsdt", unit="hartree"
    )
    common = np.isin(data.numbers, [0, 1, 6, 7, 8]).all(axis=1) & data.labels["energy"].mask.all(axis=1)
    data = data[common & (data.charges == 0) & (data.spins == 0) & (data.n_atoms <= 32)]
    molecules = np.unique([name.partition("/")[0] for name in data.ids], return_inverse=True)[1]
    return split(
        data.with_labels("energy", data.labels["energy"].to("kcal/mol")), 192, 96, tested=molecules % 4 == 3
    )


def pyrazine() -> Case:
    data = mfjax.read(
        PUBLIC_DATA / "pyrazine/pyrazine_tdb3lyp.extxyz",
        levels="exc1_ev",
        property="excitation_1",
        unit="meV",
    )
    return split(data, 256, tested=np.arange(len(data)) >= 804)


def rmd17(name: str) -> Case:
    return Case(*(values_alone(force_data.rmd17(name, part)) for part in ("train", "test")), (256,))


SETS: dict[str, Callable[[], Case]] = {
    "QM7b (kcal/mol)": lambda: Case(*kernel_data.qm7b(slice(5, None, 3))[:2], (256, 64)),
    "QM7 (kcal/mol)": lambda: Case(*kernel_data.qm7()[:2], (256, 64)),
    "QM9 dipole (D)": lambda: split(
        mfjax.read(PUBLIC_DATA / "qm9/qm9_6000.xyz", levels="mu", property="dipole"), 256
    ),
    "conformers (kcal/mol)": conformers,
    "benzene (meV)": lambda: Case(*kernel_data.benzene()[:2], (256, 128, 64)),
    "pyrazine (meV)": pyrazine,
    **{f"{name} (eV)": partial(rmd17, name) for name in ("ethanol", "malonaldehyde", "uracil")},
    "CCSD(T) ethanol, with forces (eV)": lambda: split(force_data.coupled_cluster_ethanol(), 25),
    "formaldehyde (eV)": lambda: split(values_alone(force_data.formaldehyde()), 256, 64, 16),
}


def error(case: Case, descriptor: str, seed: int) -> float | None:
    test = case.test[:: -(-len(case.test) // 256)]
    try:
        model = mf.fit(case.pool, descriptor=descriptor, sizes=case.sizes, seed=seed)
        return float(kernel_data.errors(model.predict(test, extrapolate=True), test).mean())
    except MfjaxError:
        if descriptor == "combined":
            raise
        return None


def compare(name: str, case: Case) -> list[Any]:
    def mean(descriptor: str) -> float | None:
        found = [error(case, descriptor, seed) for seed in range(3)]
        return None if None in found else float(np.mean(np.array(found)))

    key = "".join(filter(str.isalnum, name))
    means = [kept(CACHE / f"kernels/descriptors-{key}-{d}.json", partial(mean, d)) for d in mf.DESCRIPTORS]
    return [name, *(x or "" for x in means), means[0] / min(filter(None, means[1:]))]


def main() -> None:
    rows = []
    for wanted in sys.argv[1:] or SETS:
        if named := [name for name in SETS if name.startswith(wanted)]:
            rows.append(compare(named[0], SETS[named[0]]()))
        else:  # a file of your own, as PATH:KEY
            path, key = wanted.rsplit(":", 1)
            data = mfjax.read(path, levels=key)
            rows.append(compare(Path(path).stem, split(data, len(data) * 3 // 5)))
    print_table(["", *mf.DESCRIPTORS, "Default over the best"], rows)


if __name__ == "__main__":
    main()
