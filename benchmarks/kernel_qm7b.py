"""Test MAE on QM7b through `mfjax fit` and `mfjax predict`, each in a new process.

Name some methods to run only those. All six, with both recipes, take about four minutes.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import PUBLIC_DATA, print_table

import mfjax
from mfjax.multifidelity import METHODS

TRAIN, TEST = (PUBLIC_DATA / "qm7b" / name for name in ("train.extxyz", "test.extxyz"))
LEVELS = ["mp2_sto3g", "mp2_631g", "mp2_ccpvdz", "ccsdt_sto3g", "ccsdt_631g", "ccsdt_ccpvdz"]
RECIPES = {"defaults": [], "Coulomb matrix, Matérn": ["--descriptor", "coulomb", "--kernel", "matern"]}


def run(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "mfjax", *map(str, arguments)], check=True, stdout=subprocess.PIPE)


def predictions(method: str, options: list[str]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        model, table = Path(folder) / "m.h5", Path(folder) / "out.csv"
        labels = ["--levels", ",".join(LEVELS), "--unit", "kcal/mol"]
        run("fit", TRAIN, *labels, "--method", method, *options, "-o", model)
        run("predict", model, TEST, "-o", table)
        return pd.read_csv(table)["prediction"].to_numpy()


def main() -> None:
    truth = mfjax.read(TEST, levels=LEVELS[-1:]).labels["energy"].values[:, 0]
    print_table(
        ["Method", *(f"MAE, {name} (kcal/mol)" for name in RECIPES)],
        (
            [method, *(np.abs(predictions(method, options) - truth).mean() for options in RECIPES.values())]
            for method in sys.argv[1:] or METHODS
        ),
    )


if __name__ == "__main__":
    main()
