"""How well a frame's residual, which needs no label, tracks its true error.

python -m benchmarks.hamiltonian.residuals

It uses the networks of scarce.py and transfer.py, and trains any that are missing.
"""

import argparse

import numpy as np
from scipy.stats import spearmanr

from benchmarks.common import hamiltonian_data
from benchmarks.common.hamiltonian_runs import Experiment, parser
from benchmarks.common.measure import print_table
from benchmarks.hamiltonian import scarce, transfer
from mfjax import Dataset, hamiltonian


def residuals_and_errors(net: hamiltonian.Network, test: Dataset) -> list[list[float]]:
    predicted = hamiltonian.predict(net, test, refine=0, residuals=True)
    ours, true = (
        predicted.hamiltonians[name] for name in (hamiltonian.predicted_name(net.level), net.level.name)
    )
    errors = [float(np.abs(ours[row] - true[row]).mean()) for row in range(len(test))]
    return [predicted.labels["predicted:residual"].values[:, 0].tolist(), errors]


def main() -> None:
    options = parser(__doc__, [*scarce.MINUTES, "qm9"]).parse_args()
    pairs = {}
    for name in options.rows:
        if name == "qm9":
            task, experiment, net = transfer.pretrained(argparse.Namespace(qh9=None, minutes=options.minutes))
        else:
            task, experiment = hamiltonian_data.small_molecule(name), Experiment(name, options.minutes)
            net = scarce.network(experiment, task, "replay", scarce.MINUTES[name]["replay"])
        pairs[name] = experiment.kept(
            "residuals", lambda net=net, task=task: residuals_and_errors(net, task.test)
        )
    print_table(
        ["", "frames", "rank correlation", "residual / error: least", "median", "most"],
        [
            [
                name,
                len(errors),
                spearmanr(residuals, errors)[0],
                *np.quantile(np.divide(residuals, errors), [0, 0.5, 1]),
            ]
            for name, (residuals, errors) in pairs.items()
        ],
    )


if __name__ == "__main__":
    main()
