"""The figures of a study, numbered as in Vinod and Zaspel's benchmark."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfjax.multifidelity.core.methods import METHODS
from mfjax.multifidelity.studies.findings import Findings
from mfjax.multifidelity.studies.points import STUDIED
from mfjax.report.axes import COLOURS, MARKERS, Sheet, logarithmic, plain
from mfjax.report.page import Picture

MANY_PREDICTIONS = 1_000_000
_MOST_BARS = 12
_TITLES = {
    "n_target": "Training labels at {target}",
    "n_labels": "Labels at {target}, with the validation set",
    "minutes": "Cost of the labels (CPU minutes)",
}

# Every figure that a study may have.
FIGURES = (
    "learning-curves",
    "gamma-curve",
    "figure-2-sets",
    "figure-3-delta",
    "figure-4-mfml",
    "figure-5-mf-delta",
    "figure-6-cost",
    "figure-7-cost-mfml",
    "figure-8-cost-delta",
    "figure-9-cost-million",
    "figure-s2-predicted-baseline",
    "figure-s2-cost",
    "figure-s3-validation",
    "figure-s4-training-time",
)


class Line(NamedTuple):
    label: str
    rows: Any
    style: dict[str, Any]


def learning_figures(study: Findings) -> Iterator[tuple[str, Picture]]:
    """Each figure that the study's models allow, with its file name."""
    summary = study.summary()
    band = "The band is one standard deviation over the draws."
    yield "figure-2-sets", Picture(_composition(study), "What the pool, validation and test sets hold.")
    everything = _by_method(summary, METHODS)
    for name, lines, x, caption in [
        ("learning-curves", everything, "n_target", f"Every method from its cheapest baseline. {band}"),
        ("figure-3-delta", _by_baseline(study, summary, "delta"), "n_target", "Δ-ML from each baseline."),
        (
            "figure-4-mfml",
            _by_baseline(study, summary, "mfml", "o-mfml"),
            "n_target",
            "MFML, and o-MFML dashed, from each cheapest level.",
        ),
        (
            "figure-5-mf-delta",
            _by_baseline(study, summary, "mf-delta", "o-mf-delta", reference="delta"),
            "n_target",
            f"MFΔML, and o-MFΔML dashed, from each cheapest learned level. Queries supply {study.levels[0]}.",
        ),
        (
            "figure-s2-predicted-baseline",
            _by_method(summary, ["delta", "mfml"], needs=["hml", "predicted-delta"]),
            "n_target",
            "Δ-ML whose baseline is predicted from the same frames (hml), or from a fixed larger set.",
        ),
        (
            "figure-s3-validation",
            _by_method(
                summary, ["mfml"], needs=["o-mfml"] if summary["n_validation"].to_numpy().any() else []
            ),
            "n_labels",
            "o-MFML with its validation set counted in its size.",
        ),
    ]:
        if lines:
            yield name, Picture(_panels(study, lines, x), caption)
    if "training_seconds" in summary:
        caption = "The wall time of each model's own fit, once compiled. Δ-ML's is that of KRR."
        yield "figure-s4-training-time", Picture(_times(study, summary), caption)


def cost_figures(study: Findings, predictions: float) -> Iterator[tuple[str, Picture]]:
    """The same for error against cost. A Δ method is charged a baseline job for every prediction."""
    few, many = study.summary(predictions), study.summary(MANY_PREDICTIONS)
    count = f"for {predictions:,.0f} predictions"
    deltas = ["delta", "mf-delta", "o-mf-delta"]
    for name, lines, caption in [
        ("figure-6-cost", _by_method(few, METHODS), f"Every method's cost, {count}."),
        ("figure-7-cost-mfml", _by_method(few, ["krr"], needs=["mfml", "o-mfml"]), "KRR, MFML and o-MFML."),
        ("figure-8-cost-delta", _by_method(few, [], needs=deltas), f"The Δ methods, {count}."),
        (
            "figure-9-cost-million",
            _by_method(many, ["krr", "mfml"], needs=["delta", "mf-delta"]),
            f"The cost for {MANY_PREDICTIONS:,} predictions.",
        ),
        (
            "figure-s2-cost",
            _by_method(few, ["delta", "mfml"], needs=["hml", "predicted-delta"]),
            f"Δ-ML with a predicted baseline, {count}.",
        ),
        (
            "gamma-curve",
            _by_size(study, few),
            "Γ-curves of MFML: a fixed count at the target, and a rising growth factor.",
        ),
    ]:
        if lines:
            yield name, Picture(_panels(study, lines, "minutes"), caption)


def method_figure(study: Findings, predictions: float | None) -> Figure:
    """Every method's error against its cost for so many predictions, or else against its target labels."""
    lines = _by_method(study.summary(predictions or 0), METHODS)
    return _panels(study, lines, "n_target" if predictions is None else "minutes")


def leading_curve(summary: Any, method: str) -> Any:
    """A method's rows at the first growth factor, from its cheapest baseline."""
    rows = summary[summary["method"] == method]
    for column in ("growth", "baseline"):
        rows = rows[rows[column].isin(rows[column].iloc[:1])]
    return rows


def _by_method(summary: Any, methods: Any, needs: Any = None) -> list[Line]:
    """A line for each of `methods` and `needs`, or none at all if the study has none of `needs`."""
    if needs is not None and not summary["method"].isin(needs).any():
        return []
    lines = []
    for index, method in enumerate(STUDIED):
        if method in [*methods, *(needs or [])] and len(rows := leading_curve(summary, method)):
            dashes = "--" if method.startswith("o-") else "-"
            lines.append(
                Line(method, rows, {"color": COLOURS[index], "marker": MARKERS[index], "ls": dashes})
            )
    return lines


def _by_baseline(study: Findings, summary: Any, *methods: str, reference: str = "krr") -> list[Line]:
    lines = []
    for method, dashes in zip(methods, ("-", "--"), strict=False):
        own = summary[summary["method"] == method]
        own = own[own["growth"].isin(own["growth"].iloc[:1])]
        for baseline, rows in own.groupby("baseline", sort=False):
            index = 1 + study.levels.index(baseline) % (len(COLOURS) - 1)
            style = {"color": COLOURS[index], "marker": MARKERS[index], "ls": dashes}
            lines.append(Line(f"{method} from {plain(baseline)}", rows, style))
    if lines and len(rows := leading_curve(summary, reference)):
        lines.append(Line(reference, rows, {"color": COLOURS[0], "marker": MARKERS[0]}))
    return lines


def _by_size(study: Findings, summary: Any) -> list[Line]:
    own = summary[(summary["method"] == "mfml") & (summary["baseline"] == study.levels[0])]
    curves = [(size, rows) for size, rows in own.groupby("n_target") if rows["growth"].nunique() > 1]
    return [
        Line(f"{size} at {plain(study.levels[-1])}", rows, {"color": colour, "marker": marker})
        for (size, rows), colour, marker in zip(curves[::-1], COLOURS, MARKERS, strict=False)
    ]


def _panels(study: Findings, lines: list[Line], x: str) -> Figure:
    def draw(axes: Axes, name: str) -> None:
        for label, rows, style in lines:
            own = rows[rows["property"] == name]
            own = own.assign(n_labels=own["n_target"] + own["n_validation"], minutes=own["total_cost"] / 60)
            own = own.sort_values(x)
            axes.plot(own[x], own["mae"], label=label, markersize=4, linewidth=1.2, **style)
            low = np.maximum(own["mae"] - own["spread"], own["mae"] / 2)
            axes.fill_between(own[x], low, own["mae"] + own["spread"], color=style["color"], alpha=0.1, lw=0)
            axes.set_ylabel(plain(f"MAE ({own['unit'].iloc[0]})".removesuffix(" ()")))
        axes.set(title=plain(name), xlabel=_TITLES[x].format(target=plain(study.levels[-1])))

    return _grid(list(study.settings), draw)


def _times(study: Findings, summary: Any) -> Figure:
    def draw(axes: Axes, name: str) -> None:
        for label, rows, style in _by_method(
            summary[summary["property"] == name], ["krr", "mfml", "mf-delta"]
        ):
            axes.plot(rows["n_target"], rows["training_seconds"], label=label, markersize=4, **style)
        axes.set(xlabel=_TITLES["n_target"].format(target=plain(study.levels[-1])), ylabel="Seconds")

    return _grid(list(study.settings)[:1], draw)


def _grid(names: list[str], draw: Callable[[Axes, str], None]) -> Figure:
    columns = min(len(names), 2)
    rows = -(-len(names) // columns)
    figure = Sheet(6.5 + 2.5 * (columns - 1), 3.1 * rows + 1.1)
    for index, name in enumerate(names, start=1):
        draw(axes := figure.add_subplot(rows, columns, index), name)
        logarithmic(axes)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if handles:
        across = max((50 + 35 * columns) // (max(map(len, labels)) + 10), 1)
        figure.legend(handles, labels, loc="outside lower center", ncols=across, frameon=False, fontsize=9)
    return figure


def _composition(study: Findings) -> Figure:
    counts: Any = study.composition
    shares = 100 * counts.div(counts.sum()).sort_values("pool", ascending=False, kind="stable")[:_MOST_BARS]
    figure = Sheet(9, 3.2)
    axes, width = figure.subplots(), 0.8 / len(shares.columns)
    for index, name in enumerate(shares.columns):
        places = np.arange(len(shares)) + (index + 0.5) * width - 0.4
        axes.bar(
            places, shares[name], width, color=COLOURS[1 + index], label=f"{name} ({counts[name].sum():,.0f})"
        )
    axes.set_xticks(range(len(shares)), shares.index, fontsize=8)
    axes.set(
        ylabel="Share of the set (%)",
        xlabel=f"The commonest of {len(counts)} formulas" if len(counts) > _MOST_BARS else "",
    )
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
