"""The scale experiment: the network of transfer.py on Ac-Ala3-NHMe and DHA, without labels.

python -m benchmarks.hamiltonian.scale [ala3 dha] [--rows ...] [--minutes M]
python -m benchmarks.hamiltonian.scale --qh9 QH9Stable.db --frames 5000 --minutes 1440

The frames need tblite: pip install ".[benchmarks]".
"""

from functools import cache

from benchmarks.common import hamiltonian_data
from benchmarks.common.hamiltonian_runs import Experiment, parser, print_metrics
from benchmarks.hamiltonian import end_to_end, published
from benchmarks.hamiltonian.transfer import add_qh9_option, pretrained, shaken

ROWS = ("zero-shot", "shaken", "replay", "end-to-end")
MINUTES = {"ala3": 4, "dha": 4}


def main() -> None:
    arguments = parser(__doc__, ROWS)
    arguments.add_argument("molecules", nargs="*", default=list(MINUTES), help=", ".join(MINUTES))
    arguments.add_argument("--frames", type=int, default=100, help="how many unlabelled frames to make")
    add_qh9_option(arguments)
    options = arguments.parse_args()
    if not set(options.molecules) <= set(MINUTES):
        arguments.error(f"Choose from {', '.join(MINUTES)}.")
    small, pretraining, start = pretrained(options)
    level, steps = start.level, start.provenance[0]["steps"]
    direct = cache(lambda: end_to_end.fit(small.labelled, level, start.model.layout, steps))
    for name in options.molecules:
        task = hamiltonian_data.large_molecule(name, level, options.frames)
        experiment, rows = (
            Experiment(f"{pretraining.folder.name}-{name}-{options.frames}", options.minutes),
            [],
        )
        for row in options.rows:
            if row == "end-to-end":
                errors = experiment.kept(
                    row,
                    lambda test=task.test: end_to_end.errors(
                        direct()(test), end_to_end.frontier(test, level)
                    ),
                )
                rows.append([row, "", "", "", *errors])
                continue
            net = shaken(small, pretraining, start) if row == "shaken" else start
            if row == "replay":
                net = experiment.train(row, None, task.unlabelled, start=start, minutes=MINUTES[name])
            rows.append(experiment.row(row, net, task.test, scf_frames=1, pyscf=False))
        print_metrics(name, rows, published.SCALE[name])


if __name__ == "__main__":
    main()
