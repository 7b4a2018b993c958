"""Training runs and their scores, kept under cache/ so that an experiment goes on where it was stopped."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.common.measure import CACHE, kept, print_table
from mfjax import Dataset, dft, hamiltonian
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.hamiltonian import Network

COLUMNS = ("hamiltonian", "orbital_energies", "coefficients", "homo", "lumo", "gap", "scf_ratio")
Row = Sequence[object]


def parser(description: str | None, rows: Sequence[str]) -> argparse.ArgumentParser:
    """The options that the experiments share."""
    jax.config.update("jax_enable_x64", True)
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--rows", nargs="+", choices=rows, default=rows, help="make only these")
    options.add_argument("--minutes", type=float, help="for each run, in place of the documented limits")
    return options


class Experiment:
    """A folder of networks and scores. Remove it to start afresh, as after a change to the code."""

    def __init__(self, name: str, minutes: float | None = None) -> None:
        self.minutes = minutes
        self.folder = CACHE / "runs" / (name if minutes is None else f"{name}-{minutes:g}-minutes")
        self.folder.mkdir(parents=True, exist_ok=True)

    def kept(self, name: str, compute: Callable[[], Any]) -> Any:
        return kept(self.folder / f"{name}.json", compute)

    def train(self, name: str, *datasets: Dataset | None, **options: Any) -> Network:
        path, checkpoint = self.folder / f"{name}.h5", self.folder / name
        if self.minutes is not None and "minutes" in options:
            options["minutes"] = self.minutes

        def run() -> dict[str, Any]:
            if "minutes" in options:  # which include compilation
                jax.clear_caches()
            net, history = hamiltonian.train(*datasets, checkpoint=checkpoint, **options)
            net.save(path)
            print(f"{self.folder.name}, {name}: {history}", flush=True)
            return asdict(history)

        self.kept(f"{name}-history", run)
        hamiltonian.remove_checkpoint(checkpoint)
        return hamiltonian.load(path)

    def errors(self, name: str, net: Network, test: Dataset) -> dict[str, float]:
        return self.kept(f"{name}-errors", lambda: hamiltonian.evaluate(net, test, scf_frames=0)["metrics"])

    def row(self, name: str, net: Network, test: Dataset, scf_frames: int, *, pyscf: bool = True) -> Row:
        """The seven metrics, and what the last run and all runs spent. The SCFs from MINAO are made once."""
        errors, ratios = self.errors(name, net, test), []
        print(f"{self.folder.name}, {name}:", {key: round(x, 1) for key, x in errors.items()}, flush=True)
        for row in range(scf_frames):
            mol = molecule(test, row, net.level.basis)

            def cycles(guess: Callable[[Any], np.ndarray | None], mol: Any = mol) -> int:
                solver = mean_field(mol, net.level)
                if pyscf:
                    solution = solver.run(guess(mol))
                else:
                    limits = {"energy_tolerance": solver.conv_tol, "gradient_tolerance": solver.conv_tol**0.5}
                    system = dft.System.from_pyscf(solver)
                    solution = dft.scf(system, density=guess(mol), inner_loop=False, **limits)
                if not solution.converged:
                    raise SystemExit(f"An SCF for the row {name} did not converge, so it has no SCF ratio.")
                return int(solution.cycles)

            ours = self.kept(f"{name}-cycles-{row}", lambda: cycles(net.initial_guess))
            ratios.append(100 * ours / self.kept(f"minao-cycles-{row}", lambda: cycles(lambda _: None)))
        scores = errors | {"scf_ratio": float(np.mean(ratios))}
        if not (runs := net.provenance):
            return [name, *(scores[key] for key in COLUMNS)]
        last = runs[-1]
        totals = sum(run["steps"] for run in runs), sum(sum(run["fock_builds"].values()) for run in runs)
        spent = round(last["seconds"] / 60), last["steps"], last["unlabelled"], *totals
        return [name, *(scores[key] for key in COLUMNS), *spent]


def print_metrics(title: str, rows: Iterable[Row], published: dict[str, Row]) -> None:
    print(f"\n{title}\n")
    header = ["", *("{} ({})".format(*hamiltonian.METRICS[key]) for key in COLUMNS)]
    header += ["minutes", "steps", "unlabelled frames", "steps of all runs", "their Fock builds"]
    print_table(header, [*rows, *([f"published: {name}", *row] for name, row in published.items())])


def database(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text)
