"""QM7b's published learning curves and the supplement's Δ-ML finding, with SLATM. About three minutes."""

import numpy as np
import pandas as pd

from benchmarks.common import kernel_data
from benchmarks.common.measure import PUBLIC_DATA, print_table
from mfjax import multifidelity as mf

RECIPE = {"preset": "paper", "descriptor": "slatm", "kernel": "laplacian", "length_scale": 400.0, "draws": 5}


def learning_curves() -> None:
    published = pd.read_csv(PUBLIC_DATA / "qm7b/published_curves.csv")
    published.columns = ["method", "baseline", "n_target", "published"]
    study = mf.curves(*kernel_data.qm7b(), methods=["mfml", "o-mfml"], sizes=2 ** np.arange(1, 8), **RECIPE)
    both = study.summary().merge(published)
    both["ratio"] = both["mae"] / both["published"]
    largest = both[both["n_target"] == 128]
    columns = ["method", "baseline", "mae", "spread", "published"]
    print_table(
        ["Method", "Cheapest level", "MAE at 128", "Spread", "Published"],
        largest[columns].to_numpy().tolist(),
    )
    ratios = both.groupby("n_target")["ratio"].agg(["min", "median", "max"]).reset_index()
    print_table(["Target labels", "Ours over published: least", "median", "most"], ratios.to_numpy().tolist())


def baselines() -> None:
    """HF is known for the validation and test molecules only, so the 367 of the former are the pool."""
    rows = []
    for basis in range(3):
        sets = kernel_data.qm7b(slice(basis, None, 3))
        study = mf.curves(sets.validation, sets.test, methods=["delta", "krr"], sizes=[256], **RECIPE)
        rows.append([study.levels[-1], *study.summary()["mae"]])
    print_table(["Target, 256 labels", "Δ-ML from HF", "Δ-ML from MP2", "KRR"], rows)


if __name__ == "__main__":
    learning_curves()
    baselines()
