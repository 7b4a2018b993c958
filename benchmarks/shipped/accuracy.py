"""The errors of the shipped networks on molecules that they have not seen, and what fine-tuning them saves.

python -m benchmarks.shipped.accuracy [--rows errors settings fine-tuning] [--levels pbe/def2-svp ...]

Labels are kept under cache/. The row fine-tuning is timed: run nothing beside it.
"""

from itertools import product

import jax

from benchmarks.common import hamiltonian_data, organic_molecules
from benchmarks.common.hamiltonian_runs import COLUMNS, parser
from benchmarks.common.measure import print_table
from mfjax import Dataset, Level, hamiltonian
from mfjax.hamiltonian import Network

MOLECULES, SETTINGS_MOLECULES = 30, 4
JFIT, JKFIT = "def2-universal-jfit", "def2-universal-jkfit"
TRAINED_WITH = {"pbe/def2-svp": JFIT, "b3lyp/def2-svp": JKFIT}
METRICS = COLUMNS[:-1]
FINE_TUNING_MINUTES = {"nothing": (4, 8), "the shipped network": (0.8, 1.6)}


def labelled(name: str, data: Dataset, level: Level) -> Dataset:
    return hamiltonian_data.labelled(
        f"{name}-{level.method}-{level.grid_level}-{level.auxbasis}", data, level
    )


def test_sets(level: Level) -> dict[str, Dataset]:
    """The large molecules are left to PBE: their exchange integrals take minutes for each frame."""
    sets = {
        "QM9": labelled("held-out-qm9", organic_molecules.held_out("qm9", MOLECULES), level),
        "SPICE with S, P or Cl": labelled(
            "held-out-spice", organic_molecules.held_out("spice", MOLECULES, holding=(15, 16, 17)), level
        ),
    }
    if level == hamiltonian_data.LEVEL:
        sets["ethanol"] = hamiltonian_data.small_molecule("ethanol").test
        sets["Ac-Ala3-NHMe"], sets["DHA"] = map(hamiltonian_data.large_test, ("ala3", "dha"))
    return sets


def errors(net: Network, test: Dataset) -> list[float]:
    found = hamiltonian.evaluate(net, test, scf_frames=0)["metrics"]
    return [found[key] for key in METRICS]


def print_errors(name: str) -> None:
    net, sets = (
        hamiltonian.pretrained(name),
        test_sets(Level.parse(name, grid_level=1, auxbasis=TRAINED_WITH[name])),
    )
    rows = ([title, len(test), *errors(net, test)] for title, test in sets.items())
    print_table([name, "frames", *METRICS], rows)


def print_settings(name: str) -> None:
    frames = organic_molecules.held_out("qm9", MOLECULES)[:SETTINGS_MOLECULES]
    rows = (
        [grid, fitting, *errors(hamiltonian.pretrained(name), labelled("held-out-qm9", frames, level))]
        for grid, fitting in [(1, JFIT), (1, JKFIT), (3, JKFIT), (3, "cc-pvtz-jkfit")]
        if fitting != JFIT or TRAINED_WITH[name] == JFIT
        for level in [Level.parse(name, grid_level=grid, auxbasis=fitting)]
    )
    print_table([f"{name}: grid level", "auxiliary basis", *METRICS], rows)


def print_fine_tuning(_: str) -> None:
    task, level, rows = hamiltonian_data.small_molecule("ethanol"), hamiltonian_data.LEVEL, []
    for origin, limits in FINE_TUNING_MINUTES.items():
        for minutes in limits:
            jax.clear_caches()
            start = None if origin == "nothing" else hamiltonian.pretrained(level.name)
            net, history = hamiltonian.train(None, task.unlabelled, level=level, start=start, minutes=minutes)
            rows.append([origin, minutes, history.steps, errors(net, task.test)[0]])
            print(rows[-1], flush=True)
    print_table(["ethanol, from", "minutes", "steps", "H (µEh)"], rows)


def main() -> None:
    parts = {"errors": print_errors, "settings": print_settings, "fine-tuning": print_fine_tuning}
    arguments = parser(__doc__, list(parts))
    arguments.add_argument(
        "--levels", nargs="+", choices=hamiltonian.PRETRAINED, default=hamiltonian.PRETRAINED
    )
    options = arguments.parse_args()
    for part, name in product(options.rows, options.levels):
        if part != "fine-tuning" or name == hamiltonian_data.LEVEL.name:
            parts[part](name)


if __name__ == "__main__":
    main()
