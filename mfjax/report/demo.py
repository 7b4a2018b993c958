"""The demo's tables, figures and page."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from mfjax.multifidelity import METHODS
from mfjax.report.metrics import metrics_table
from mfjax.report.page import Picture, write_page
from mfjax.report.table import Table, figures
from mfjax.workflows.demo import TARGET_SIZES, UNITS, Score, WaterRun

_TITLES = {
    "energy": "Energy",
    "excitation_1": "Excitation 1",
    "excitation_2": "Excitation 2",
    "electronic_dipole": "Electronic dipole",
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#000000", "#E69F00", "#0072B2", "#56B4E9", "#D55E00", "#009E73")


def kernel_table(scores: Sequence[Score]) -> Table:
    """Each method's errors at the largest training size."""
    largest = {(s.method, s.property): s for s in scores if s.target_size == TARGET_SIZES[-1]}
    return Table(
        f"Test MAE at CAM-B3LYP/def2-TZVP, from {TARGET_SIZES[-1]} training labels at that level",
        ["Method", *(f"{_TITLES[name]} ({unit})" for name, unit in UNITS.items())],
        [[method, *(figures(largest[method, name].error) for name in UNITS)] for method in METHODS],
    )


def cost_table(scores: Sequence[Score]) -> Table:
    """What the models of `kernel_table` cost in labels."""
    largest = {(s.method, s.property): s for s in scores if s.target_size == TARGET_SIZES[-1]}
    return Table(
        "CPU seconds of PySCF behind those models (+ behind each prediction)",
        ["Method", *(_TITLES[name] for name in UNITS)],
        [[method, *(_cost(largest[method, name]) for name in UNITS)] for method in METHODS],
    )


def write_demo_report(scores: Sequence[Score], water: WaterRun, path: str | Path) -> None:
    kernels = [
        "Formaldehyde, ammonia and water are labelled with CAM-B3LYP in five bases, from STO-3G to "
        "def2-TZVP, and each cheaper basis has twice the labels of the next. One model per property learns "
        "all three molecules at def2-TZVP. krr uses that level alone. The delta methods need an STO-3G job "
        "for every prediction. The o- methods weigh their sub-models on validation frames, whose labels are "
        "charged. For molecules this small the bases differ little in cost, so cheap labels do not always "
        "pay.",
        kernel_table(scores),
        cost_table(scores),
        Picture(
            _cost_curves(scores),
            f"Test error against the cost of the labels, at {', '.join(map(str, TARGET_SIZES))} def2-TZVP "
            "training labels. Each point is one draw, tuned on its own labels. Dashed: a baseline job per "
            "prediction comes on top.",
        ),
    ]
    network = [
        "An equivariant network learns water's Kohn-Sham Hamiltonian from geometries alone: it iterates its "
        "own predictions to self-consistency and replays the results. " + water.history.summary(),
        metrics_table(water.metrics),
        Picture(
            _training(water),
            "Left: the self-consistency residual on held-out frames. Right: the mean absolute error of each "
            "matrix entry on the test frames. Orbitals 0 to 13 are oxygen's.",
        ),
    ]
    write_page(
        path, "mfjax demo", {"Multifidelity kernels": kernels, "A Hamiltonian from no labels": network}
    )


def _cost(score: Score) -> str:
    return figures(score.cost) + (f" + {score.query_cost:.2f}" if score.query_cost else "")


def _cost_curves(scores: Sequence[Score]) -> Figure:
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    for axes, (name, unit) in zip(figure.subplots(2, 2).flat, UNITS.items(), strict=True):
        for method, colour, marker in zip(METHODS, _COLOURS, "osD^vP", strict=True):
            curve = [s for s in scores if (s.method, s.property) == (method, name)]
            style = marker + ("--" if curve[0].query_cost else "-")
            axes.loglog([s.cost for s in curve], [s.error for s in curve], style, color=colour, label=method)
        axes.set(title=_TITLES[name], xlabel="Cost of the labels (CPU s)", ylabel=f"MAE ({unit})")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    return figure


def _training(water: WaterRun) -> Figure:
    figure = Figure(figsize=(9, 3), layout="constrained")
    curve, *maps = figure.subplots(1, 3, width_ratios=(1.2, 1, 1))
    records = [record for record in water.history.records if "validation" in record]
    seconds, residuals = ([record[key] for record in records] for key in ("seconds", "validation"))
    curve.semilogy(seconds, residuals, "o-", color=_COLOURS[2])
    curve.set(xlabel="Wall time (s)", ylabel="Mean residual (µEh)")
    curve.grid(alpha=0.3)
    scale = LogNorm(1, 1e6 * max(error.max() for error in water.errors.values()), clip=True)
    for axes, (name, error) in zip(maps, water.errors.items(), strict=True):
        axes.imshow(1e6 * error, norm=scale)
        axes.set(title=name, xlabel="Orbital")
    figure.colorbar(maps[0].images[0], ax=maps, label="Error (µEh)", shrink=0.8)
    return figure
