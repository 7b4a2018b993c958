"""What an error in the Hamiltonian costs, starting with no label: self-consistency against labelling first.

python -m benchmarks.hamiltonian.amortisation [ethanol uracil] [--figure FILE.png]
python -m benchmarks.hamiltonian.amortisation ethanol --md17 schnorb_hamiltonian_ethanol_dft.db --scale 100

This one is timed, compilation included: run nothing beside it. The labels are computed by `dft.scf`, and
trained on once. PySCF's cost for them is timed on a sample. That is added in front for extended-label,
and at each frame's first draw for its online form. Replay then gets the least time that `SHARES` allows, and
if its error is the larger, a new run gets the most.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import joblib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

import mfjax
from benchmarks.common import hamiltonian_data
from benchmarks.common.hamiltonian_runs import Experiment, database
from benchmarks.common.measure import print_table
from benchmarks.hamiltonian.solvers import by_jax, by_pyscf, compare, on_all_cores
from mfjax import Dataset, Level, Matrices, hamiltonian


class Case(NamedTuple):
    level: str
    labels: int
    steps: int


CASES = {"ethanol": Case("pbe/def2-svp", 250, 3000), "uracil": Case("b3lyp/def2-svp", 80, 1500)}
SHARES = {"PySCF": 0.25, "dft.scf": 0.95}  # of the time of labelling and training, that replay may take
TEST_FRAMES = 12
_POINTS = 8
_COLOURS = {"replay": "#000000", "longer replay": "#777777", "PySCF": "#D55E00", "dft.scf": "#0072B2"}
Curve = dict[str, Any]


def curve(path: Path, test: Dataset, *datasets: Dataset | None, **options: Any) -> Curve:
    """One run from cold, saved at `path`. The networks on its way are scored after the clock has stopped."""
    jax.clear_caches()
    seen, start = [], time.perf_counter()
    net, history = hamiltonian.train(*datasets, on_record=lambda *pair: seen.append(pair), **options)
    seen.append((net, history.records[-1] | {"seconds": time.perf_counter() - start}))
    batch, baseline = test.batch(slice(None)), net.baseline(test)
    predict = jax.jit(hamiltonian.Network.__call__)
    points = [
        record
        | {
            "error": 1e6
            * float(np.abs(predict(net, batch, baseline) - batch.hamiltonians[net.level.name]).mean())
        }
        for net, record in seen[: 0 : -max(len(seen) // _POINTS, 1)][::-1]
    ]
    print(history, f"H = {points[-1]['error']:.1f} µEh", flush=True)
    net.save(path)
    residuals = [record["validation"] for record in history.records if "validation" in record]
    keys = ("seconds", "fock_builds", "frames", "error")
    return {key: [point[key] for point in points] for key in keys} | {"residual": residuals[-1:]}


def charged(run: Curve, cost: dict[str, float], *, online: bool) -> Curve:
    labels = np.array(run["frames"]) if online else run["frames"][-1]
    return run | {key: np.array(run[key]) + labels * cost[key] for key in ("seconds", "fock_builds")}


def routes(experiment: Experiment, case: Case, pool: Dataset, test: Dataset) -> dict[tuple[str, bool], Curve]:
    """By who solves the frames, and whether online."""
    level, folder = test.theory[0], experiment.folder

    def label() -> dict[str, float]:
        frames = pool[: case.labels].bare()
        matrices, cost = on_all_cores(partial(by_jax, level=level), frames)
        mfjax.write(frames.with_hamiltonians(level, Matrices.from_list(matrices)), folder / "labels.h5")
        return cost

    sample = partial(on_all_cores, partial(by_pyscf, level=level), pool[: 2 * joblib.cpu_count()])
    costs = {
        "PySCF": experiment.kept("PySCF", lambda: sample()[1]),
        "dft.scf": experiment.kept("dft.scf", label),
    }
    print("Cost of a label:", costs, flush=True)
    labels = mfjax.read(folder / "labels.h5")
    run = experiment.kept("labelled", partial(curve, folder / "labelled.h5", test, labels, steps=case.steps))
    found = {
        (by, online): charged(run, cost, online=online)
        for by, cost in costs.items()
        for online in (False, True)
    }
    limits = sorted(share * found[by, False]["seconds"][-1] / 60 for by, share in SHARES.items())
    for name, minutes in zip(("replay", "longer replay"), limits, strict=True):
        replay = partial(curve, folder / f"{name}.h5", test, None, pool, level=level, minutes=minutes)
        found[name, False] = experiment.kept(name, replay)
        if found[name, False]["error"][-1] <= run["error"][-1]:
            break
    return found


def name_of(by: str, online: bool) -> str:
    return (
        f"self-consistency, by {by}"
        if by not in SHARES
        else f"extended-label{'-online' if online else ''}, by {by}"
    )


def draw(results: dict[str, dict[tuple[str, bool], Curve]]) -> Figure:
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for axes, (title, curves) in zip(panels, results.items(), strict=True):
        for (by, online), run in curves.items():
            style = {"color": _COLOURS[by], "linestyle": ":" if online else "-", "linewidth": 1.2}
            axes.loglog(run["seconds"], run["error"], label=name_of(by, online), **style)
            axes.plot(run["seconds"][-1], run["error"][-1], "o", color=_COLOURS[by], markersize=5)
        axes.set(title=title, xlabel="Wall time (s)", ylabel="Test MAE of H (µEh)")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
            axis.set_minor_formatter(NullFormatter())
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("molecules", nargs="*", default=list(CASES), help=", ".join(CASES))
    arguments.add_argument("--figure", type=Path, default=Path("amortisation.png"))
    arguments.add_argument("--md17", type=database, help="the one molecule's Hamiltonian database")
    arguments.add_argument("--scale", type=int, default=1, help="multiplies the labels and the steps")
    options = arguments.parse_args()
    if not set(options.molecules) <= set(CASES) or (options.md17 and len(options.molecules) > 1):
        arguments.error(f"Choose from {', '.join(CASES)}; with --md17, only the molecule that it holds.")
    jax.config.update("jax_enable_x64", True)
    results = {}
    for name in options.molecules:
        case = Case(CASES[name].level, *(options.scale * count for count in CASES[name][1:]))
        task = hamiltonian_data.md17(options.md17) if options.md17 else hamiltonian_data.small_molecule(name)
        test = task.test[:TEST_FRAMES]
        if not options.md17:
            test = Dataset.from_frames(test.numbers, test.positions)
            test = hamiltonian_data.labelled(f"{name}-amortisation", test, Level.parse(case.level))
        experiment = Experiment(f"amortisation-{options.md17.stem if options.md17 else name}-{options.scale}")
        pool = task.unlabelled[np.random.default_rng(0).permutation(len(task.unlabelled))]
        results[f"{name}, {test.theory[0].name}"] = curves = routes(experiment, case, pool, test)
        keys, replay = ("frames", "seconds", "fock_builds", "error"), curves["replay", False]
        rows = [
            [
                name_of(*route),
                *(float(run[key][-1]) for key in keys),
            ]
            for route, run in curves.items()
            if not route[1]
        ]
        print_table([name, "frames", "seconds", "Fock builds", "H (µEh)"], rows)
        if name == "ethanol":
            net = hamiltonian.load(experiment.folder / "replay.h5")
            compare(experiment, pool, net, replay["seconds"][-1], replay["residual"][0])
    draw(results).savefig(options.figure, dpi=130, metadata={"Software": None})


if __name__ == "__main__":
    main()
