"""Ethanol in def2-TZVP, whose carbon and oxygen have f shells, with no label.

python -m benchmarks.hamiltonian.f_shells [--minutes M]
"""

from dataclasses import replace

from benchmarks.common import hamiltonian_data
from benchmarks.common.hamiltonian_runs import Experiment, parser, print_metrics
from mfjax import Dataset
from mfjax.hamiltonian import Network

LEVEL = replace(hamiltonian_data.LEVEL, basis="def2-tzvp")
MINUTES, TEST_FRAMES, SCF_FRAMES = 20, 20, 2


def main() -> None:
    options = parser(__doc__, ("replay", "untrained")).parse_args()
    task, experiment = hamiltonian_data.small_molecule("ethanol"), Experiment("ethanol-tzvp", options.minutes)
    frames = Dataset.from_frames(task.test.numbers, task.test.positions)[:TEST_FRAMES]

    def row(name: str) -> list:
        if name == "untrained":
            net = Network.untrained(frames, LEVEL)
        else:
            net = experiment.train(name, None, task.unlabelled, level=LEVEL, minutes=MINUTES)
        return [
            *experiment.row(name, net, hamiltonian_data.labelled("ethanol-tzvp", frames, LEVEL), SCF_FRAMES)
        ]

    print_metrics("ethanol, def2-TZVP", [row(name) for name in options.rows], {})


if __name__ == "__main__":
    main()
