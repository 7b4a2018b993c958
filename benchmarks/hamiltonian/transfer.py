"""The out-of-distribution experiment: labels for small molecules, then larger ones without labels.

python -m benchmarks.hamiltonian.transfer [--rows ...] [--minutes M]
python -m benchmarks.hamiltonian.transfer --qh9 QH9Stable.db --minutes 1440
"""

import argparse

import numpy as np

from benchmarks.common import hamiltonian_data
from benchmarks.common.hamiltonian_data import Task
from benchmarks.common.hamiltonian_runs import Experiment, database, parser, print_metrics
from benchmarks.hamiltonian import published
from mfjax import Dataset
from mfjax.hamiltonian import Network

ROWS = {"zero-shot": None, "replay": {}, "adapter": {"adapter": True}}
PRETRAINING_STEPS = 3000
MINUTES = {"replay": 5, "adapter": 5}
SCF_FRAMES = 2
SHAKING, SHAKEN_STEPS = 0.07, 3000  # Å, in each coordinate


def add_qh9_option(arguments: argparse.ArgumentParser) -> None:
    arguments.add_argument("--qh9", type=database, help="QH9Stable.db, in place of the QM9 sample")


def pretrained(options: argparse.Namespace) -> tuple[Task, Experiment, Network]:
    """The network that has seen only the labels of the small molecules, with its frames and its folder."""
    task = hamiltonian_data.qh9(options.qh9) if options.qh9 else hamiltonian_data.qm9()
    experiment = Experiment("qh9" if options.qh9 else "qm9", options.minutes)
    limit = {"minutes": options.minutes} if options.minutes else {"steps": PRETRAINING_STEPS}
    return task, experiment, experiment.train("zero-shot", task.labelled, **limit)


def shaken(task: Task, experiment: Experiment, start: Network) -> Network:
    """`start`, after replay on displaced copies of its small molecules. It reads no further label."""
    assert task.labelled is not None
    numbers, positions = (np.tile(a.T, 2).T for a in (task.labelled.numbers, task.labelled.positions))
    positions = (
        positions + np.random.default_rng(0).normal(0, SHAKING, positions.shape) * (numbers > 0)[..., None]
    )
    return experiment.train(
        "shaken", None, Dataset.from_frames(numbers, positions), start=start, steps=SHAKEN_STEPS
    )


def main() -> None:
    arguments = parser(__doc__, list(ROWS))
    add_qh9_option(arguments)
    options = arguments.parse_args()
    task, experiment, start = pretrained(options)
    rows = []
    for row in options.rows:
        net = start
        if (settings := ROWS[row]) is not None:
            net = experiment.train(row, None, task.unlabelled, start=start, minutes=MINUTES[row], **settings)
        rows.append(experiment.row(row, net, task.test, SCF_FRAMES))
    print_metrics("From at most 20 atoms to 23 and more", rows, published.OUT_OF_DISTRIBUTION)


if __name__ == "__main__":
    main()
