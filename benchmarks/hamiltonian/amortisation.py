"""What an error in ethanol's Hamiltonian costs, in seconds and in Fock builds, starting with no label.

python -m benchmarks.hamiltonian.amortisation [--figure docs/amortisation.png] [--md17 ETHANOL.db --scale 100]

This one is timed, compilation included: run nothing beside it. Labelling does not depend on the network, so
each set of labels is trained on once. Its cost, timed on a sample, is added in front for extended-label and
at each frame's first draw for extended-label-online. It ends with the time to solve all the frames.
"""

import argparse
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.common import hamiltonian_data
from benchmarks.common.hamiltonian_runs import Experiment, database
from benchmarks.common.measure import print_table
from benchmarks.hamiltonian.solvers import SOLVERS, compare, label_cost
from mfjax import Dataset, hamiltonian

TARGET = 30.0  # µEh
MINUTES = {"replay": (2, 2.5), "paper": (2,)}
PAPERS_FRAMES = 80  # many passes over a few frames suit that loss best
LABELS_AND_STEPS = ((250, 3000),)
_POINTS = 25
_COLOURS = {"replay": "#000000", "paper": "#009E73", "PySCF": "#D55E00", "dft.scf": "#0072B2"}
Curve = dict[str, Any]


def curve(path: Path, test: Dataset, *datasets: Dataset | None, **options: Any) -> Curve:
    """One run from cold, saved at `path`. The networks on its way are scored after the clock has stopped."""
    jax.clear_caches()
    seen, start = [], time.perf_counter()
    net, history = hamiltonian.train(*datasets, on_record=lambda *pair: seen.append(pair), **options)
    seen.append((net, history.records[-1] | {"seconds": time.perf_counter() - start}))
    test = test[:40]
    batch, baseline = test.batch(slice(None)), net.baseline(test)
    points = [
        record
        | {"error": 1e6 * float(np.abs(net(batch, baseline) - batch.hamiltonians[net.level.name]).mean())}
        for net, record in seen[:: -max(len(seen) // _POINTS, 1)][::-1]
    ]
    print(history, f"H = {points[-1]['error']:.1f} µEh", flush=True)
    net.save(path)
    residuals = [record["validation"] for record in history.records if "validation" in record]
    keys = ("seconds", "fock_builds", "frames", "error")
    return {key: [point[key] for point in points] for key in keys} | {"residual": residuals[-1:]}


def charged(run: Curve, cost: dict[str, float], *, online: bool) -> Curve:
    labels = np.array(run["frames"]) if online else run["frames"][-1]
    return run | {key: np.array(run[key]) + labels * cost[key] for key in ("seconds", "fock_builds")}


def draw(curves: Sequence[tuple[str, str, str, Curve]]) -> Figure:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = {
        "seconds": "Wall time (s)",
        "fock_builds": "Effective SCF iterations (all Fock builds and responses)",
    }
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        for name, colour, style, run in curves:
            axes.loglog(run[key], run["error"], style, color=_COLOURS[colour], label=name, linewidth=1.2)
            axes.plot(run[key][-1], run["error"][-1], "o", color=_COLOURS[colour], markersize=5)
        axes.axhline(TARGET, color="grey", linewidth=0.7)
        axes.set(xlabel=title, ylim=(0.6 * TARGET, 50 * TARGET))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
            axis.set_minor_formatter(NullFormatter())
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panels[0].set(ylabel="Test MAE of H (µEh)", yticks=[TARGET, 100, 300, 1000])
    handles = dict(zip(*panels[0].get_legend_handles_labels()[::-1], strict=True))
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--figure", type=Path, default=Path("amortisation.png"))
    arguments.add_argument("--md17", type=database, help="an MD17 Hamiltonian database")
    arguments.add_argument(
        "--scale", type=int, default=1, help="multiplies every run's minutes, labels and steps"
    )
    options = arguments.parse_args()
    jax.config.update("jax_enable_x64", True)
    task = hamiltonian_data.md17(options.md17) if options.md17 else hamiltonian_data.small_molecule("ethanol")
    name = options.md17.stem if options.md17 else "ethanol"
    experiment, level = Experiment(f"amortisation-{name}-{options.scale}"), task.test.theory[0]
    pool = task.unlabelled[np.random.default_rng(0).permutation(len(task.unlabelled))]

    curves = []
    for method, limits in MINUTES.items():
        for minutes in limits:
            settings = {"level": level, "method": method, "minutes": minutes * options.scale}
            frames = pool[: PAPERS_FRAMES * options.scale] if method == "paper" else pool
            path = experiment.folder / f"{method}-{minutes}.h5"
            run = experiment.kept(path.stem, partial(curve, path, task.test, None, frames, **settings))
            if method == "replay":
                solver = hamiltonian.load(path), run["seconds"][-1], run["residual"][0]
            curves.append((f"self-consistency, {method}", method, "-", run))
    costs = {s: experiment.kept(f"cost-{s}", lambda s=s: label_cost(s, pool, level)) for s in SOLVERS}
    for count, steps in np.multiply(LABELS_AND_STEPS, options.scale).tolist():
        labels = pool[:count] if options.md17 else hamiltonian_data.labelled("ethanol-extended", pool[:count])
        path = experiment.folder / f"labels-{count}.h5"
        run = experiment.kept(path.stem, partial(curve, path, task.test, labels, steps=steps))
        for by, cost in costs.items():
            curves.append((f"extended-label, {by}", by, "-", charged(run, cost, online=False)))
            curves.append((f"extended-label-online, {by}", by, ":", charged(run, cost, online=True)))

    draw(curves).savefig(options.figure, dpi=130, metadata={"Software": None})
    keys = ("frames", "seconds", "fock_builds", "error")
    ends = [[name, *(float(run[key][-1]) for key in keys)] for name, _, style, run in curves if style == "-"]
    print_table(["", "frames", "seconds", "Fock builds", "H (µEh)"], ends)
    print("Cost of a label:", costs)
    reached = {
        name: seconds for name, _, seconds, _, error in sorted(ends, key=lambda e: -e[2]) if error <= TARGET
    }
    print(f"Seconds of the quickest run that ends at {TARGET:g} µEh or less:", reached)
    compare(experiment, pool, *solver)


if __name__ == "__main__":
    main()
