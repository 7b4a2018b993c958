"""The data-scarce experiment: 100 labels or none, with and without unlabelled frames.

python -m benchmarks.hamiltonian.scarce [ethanol malonaldehyde uracil] [--rows ...] [--minutes M]
python -m benchmarks.hamiltonian.scarce ethanol --md17 schnorb_hamiltonian_ethanol_dft.db --minutes 600
"""

from itertools import count

from benchmarks.common import hamiltonian_data
from benchmarks.common.hamiltonian_data import Task
from benchmarks.common.hamiltonian_runs import Experiment, database, parser, print_metrics
from benchmarks.hamiltonian import published
from mfjax.hamiltonian import Network

ROWS = ("untrained", "labels", "labels-and-paper", "paper", "short-replay", "replay")
MINUTES = {
    "ethanol": {"labels-and-paper": 6, "paper": 4, "short-replay": 2, "replay": 30},
    "malonaldehyde": {"labels-and-paper": 7, "replay": 30},
    "uracil": {"labels-and-paper": 22, "replay": 30},
}
SCF_FRAMES = {"ethanol": 10, "malonaldehyde": 3, "uracil": 3}
# With few frames their integrals stay in memory, and a step of the paper's loss takes half the time.
PAPERS_FRAMES = {"ethanol": 400, "malonaldehyde": 400, "uracil": 200}
PAPERS_WEIGHT = 30
LONG_RUN_BATCHES = 3
_ROUND = 2000  # steps
_LEAST_GAIN = 0.05


def labels_alone(experiment: Experiment, task: Task) -> Network:
    """Rounds of training, each from the last, until one hardly lowers the error on the validation labels."""
    assert task.validation is not None
    best, least = None, float("inf")
    for index in count(1):
        net = experiment.train(f"labels-{index}", task.labelled, start=best, steps=_ROUND, seed=index)
        error = experiment.errors(f"labels-{index}-validation", net, task.validation())["hamiltonian"]
        if best is not None and error > (1 - _LEAST_GAIN) * least:
            return net if error < least else best
        best, least = net, error
    raise AssertionError


def network(experiment: Experiment, task: Task, row: str, minutes: float | None) -> Network:
    level = task.test.theory[0]
    if row == "untrained":
        return Network.untrained(task.test, level)
    if row == "labels":
        return labels_alone(experiment, task)
    options = {"minutes": minutes, "level": level, "method": "paper" if "paper" in row else "replay"}
    if row == "replay":
        options["batches"] = LONG_RUN_BATCHES
    if row != "labels-and-paper":
        return experiment.train(row, None, task.unlabelled, **options)
    options |= {"start": labels_alone(experiment, task), "self_consistency_weight": PAPERS_WEIGHT}
    return experiment.train(row, task.labelled, task.unlabelled, **options)


def main() -> None:
    arguments = parser(__doc__, ROWS)
    arguments.add_argument("molecules", nargs="*", default=list(MINUTES), help=", ".join(MINUTES))
    arguments.add_argument("--md17", type=database, help="the one molecule's Hamiltonian database")
    options = arguments.parse_args()
    if not set(options.molecules) <= set(MINUTES) or (options.md17 and len(options.molecules) > 1):
        arguments.error(f"Choose from {', '.join(MINUTES)}; with --md17, only the molecule that it holds.")
    for name in options.molecules:
        task = hamiltonian_data.md17(options.md17) if options.md17 else hamiltonian_data.small_molecule(name)
        experiment = Experiment(options.md17.stem if options.md17 else name, options.minutes)
        few = task if options.minutes else task._replace(unlabelled=task.unlabelled[: PAPERS_FRAMES[name]])
        rows = []
        for row in options.rows:
            if row in ("untrained", "labels", *MINUTES[name]):
                net = network(experiment, few if "paper" in row else task, row, MINUTES[name].get(row))
                rows.append(experiment.row(row, net, task.test, SCF_FRAMES[name]))
        print_metrics(name, rows, published.SCARCE[name])


if __name__ == "__main__":
    main()
