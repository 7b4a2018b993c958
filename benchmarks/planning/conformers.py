"""The paper's cost curves on drug-like molecules, with the measured seconds of every job.

python -m benchmarks.planning.conformers

The report is written to cache/curves/conformers. Its figure conformers.png is the docs' real-costs.png.
"""

import jax
import numpy as np
import pandas as pd

import mfjax
from benchmarks.common.measure import CACHE, PUBLIC_DATA, print_table
from mfjax import Dataset, Labels
from mfjax import multifidelity as mf
from mfjax.multifidelity.studies.page import error_table

# Each level's key in the frames' file, and its column in the table of times.
LEVELS = {"pbe_svp": "pbe-svp", "b3lyp_svp": "b3lyp-svp", "mp2": "mp2", "dlpno_ccsdt": "dlpno"}
ELEMENTS, MOST_ATOMS, TESTS = (1, 6, 7, 8, 9, 16, 17), 44, 256
PREDICTIONS = 1000


def sets() -> tuple[Dataset, Dataset]:
    """Neutral closed shells with every label and time. Every fifth molecule is held out, whole."""
    data = mfjax.read(PUBLIC_DATA / "conformers/conformers.extxyz.gz", levels=list(LEVELS), unit="hartree")
    times = pd.read_csv(PUBLIC_DATA / "conformers/total-timing.csv")
    times = times.set_index(times["mol"] + "/" + times["geom"]).groupby(level=0).first()
    costs, energies = (
        times.reindex(data.ids)[list(LEVELS.values())].to_numpy(),
        data.labels["energy"].to("kcal/mol"),
    )
    data = data.with_labels(
        "energy", Labels.from_array(energies.values, list(LEVELS), unit="kcal/mol", costs=costs)
    )
    usable = (data.labels["energy"].costs > 0).all(axis=1) & np.isin(data.numbers, (0, *ELEMENTS)).all(axis=1)
    data = data[usable & (data.charges == 0) & (data.spins == 0) & (data.n_atoms <= MOST_ATOMS)]
    held = np.unique([name.partition("/")[0] for name in data.ids], return_inverse=True)[1] % 5 == 4
    return data[~held], data[held][:: -(-held.sum() // TESTS)]


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    pool, test = sets()
    print(
        f"{len(pool)} and {len(test)} frames; mean seconds", pool.labels["energy"].costs.mean(axis=0).round()
    )
    methods = ["krr", "delta", "mfml", "mf-delta", "cokriging"]
    study = mf.curves(pool, test, methods=methods, sizes=[16, 32, 64, 128], draws=3, descriptor="local")
    study.save(CACHE / "curves/conformers", PREDICTIONS)
    study.plot(PREDICTIONS).savefig(CACHE / "curves/conformers.png", dpi=130, metadata={"Software": None})
    table = error_table(study)
    print_table(table.header, table.rows)
    print(table.title, *study.recommendation(PREDICTIONS), study.break_even(), sep="\n")
