"""A study's tables, page and folder."""

from pathlib import Path
from typing import Any

from mfjax.data.tables.writing import write_table
from mfjax.disk.overwriting import check_output
from mfjax.multifidelity.models.presets import PAPER
from mfjax.multifidelity.objects import parameter_texts
from mfjax.multifidelity.studies.figures import FIGURES, cost_figures, leading_curve, learning_figures
from mfjax.multifidelity.studies.findings import Findings, duration
from mfjax.report.axes import save_figure
from mfjax.report.page import Picture, write_page
from mfjax.report.table import Table, figures

REPORT, TABLE = "report.html", "curves.csv"
# Table 1 of Vinod and Zaspel: KRR, MFML, Δ-ML and MFΔML on QeMFi, with 2,048 labels at def2-TZVP.
_PUBLISHED = Table(
    "Published for QeMFi, with 2,048 target labels",
    [
        "Method",
        "energy (kcal/mol)",
        "excitation_1 (kcal/mol)",
        "excitation_2 (kcal/mol)",
        "electronic_dipole",
    ],
    [
        ["krr", "11.41", "2.54", "2.69", "0.16"],
        ["delta", "2.54", "1.72", "2.6", "0.06"],
        ["mfml", "2.93", "1.42", "1.92", "0.07"],
        ["mf-delta", "1.3", "1.18", "1.93", "0.04"],
    ],
)


def error_table(study: Findings) -> Table:
    """The paper's Table 1: each method from its cheapest baseline, at the largest size that all reach."""
    summary: Any = study.summary()
    scored = (
        list(summary["property"][summary["force_mae"].notna()].unique()) if "force_mae" in summary else []
    )
    curves = {method: leading_curve(summary, method) for method in summary["method"].unique()}
    size = min(int(rows["n_target"].max()) for rows in curves.values())
    rows = []
    for method, curve in curves.items():
        own = curve[curve["n_target"] == size].drop_duplicates("property", keep="last")
        if len(own):
            cells = (_with_spread(mae, spread) for mae, spread in own[["mae", "spread"]].to_numpy())
            of_forces = own.set_index("property").reindex(scored).get("force_mae", ())
            rows.append([method, *cells, *(figures(mae) if mae == mae else "" for mae in of_forces)])
    units = dict(zip(summary["property"], summary["unit"], strict=True))
    spread = ", ± their standard deviation" if any("±" in cell for row in rows for cell in row) else ""
    return Table(
        f"Test MAE with {size:,} training labels at {study.levels[-1]} "
        f"(mean of {study.table['draw'].nunique()} draws{spread})",
        [
            "Method",
            *(f"{name} ({unit})".removesuffix(" ()") for name, unit in units.items()),
            *(f"forces of {name} ({units[name] or 'its unit'} per Å)" for name in scored),
        ],
        rows,
    )


def _with_spread(mean: float, spread: float) -> str:
    """Draws that all take the whole pool have no spread to show."""
    text = figures(mean)
    digits = len(text.partition(".")[2])
    return f"{text} ± {spread:,.{digits}f}" if round(spread, digits) else text


def check_study_folder(folder: Path, *inputs: Path | None) -> None:
    """Refuse a folder in which a study would replace or remove anything but an earlier study's files."""
    for name in (REPORT, TABLE):
        check_output(folder / name, "report", *inputs)
    for name in FIGURES:
        check_output(folder / f"{name}.pdf", "figure", *inputs)


def write_study(study: Findings, folder: Path, predictions: float, error: float | None) -> None:
    check_study_folder(folder)
    write_table(folder / TABLE, study.table)
    learning = dict(learning_figures(study))
    costs = dict(cost_figures(study, predictions)) if study.has_costs else {}
    for name in FIGURES:
        if picture := (learning | costs).get(name):
            save_figure(picture.figure, folder / f"{name}.pdf")
        else:  # an earlier study's would pass for this one's
            (folder / f"{name}.pdf").unlink(missing_ok=True)
    sections: dict[str, list[str | Table | Picture]] = {
        "Errors": [describe(study), error_table(study)],
        "Learning curves": list(learning.values()),
    }
    if study.preset == PAPER.name:
        sections["Errors"].append(_PUBLISHED)
    if study.has_costs:
        sections["Cost"] = [*costs.values(), *_cost_tables(study, predictions, error)]
    sections["Recommendation"] = list(study.recommendation(predictions, error=error))
    write_page(folder / REPORT, f"Multifidelity methods for {study.levels[-1]}", sections)


def describe(study: Findings) -> str:
    """How the models were made, and which labels the curves are not charged for."""
    settings = "; ".join(
        f"{name}: "
        + ", ".join([*parameter_texts(study.tuned_descriptors[name], 3), setting.name, setting.text(3)])
        for name, setting in study.settings.items()
    )
    text = (
        f"The levels are {', '.join(study.levels)}. Within a draw, all models share one nested order of the "
        f"pool. The descriptor is {study.descriptor} ({settings})."
    )
    if "validation" not in study.composition:
        text += " The o- methods fit their coefficients by leave-one-out, with no validation set."
    return " ".join([text, *study.notes])


def _cost_tables(study: Findings, predictions: float, error: float | None) -> list[Table]:
    reach: Any = study.cost_to_reach(error, predictions=predictions)
    tables = [
        Table(
            f"{name}: each method's cheapest way to {predictions:,.0f} predictions with an MAE of "
            f"{own['mae'].iloc[0]:.3g} {own['unit'].iloc[0]}",
            ["Method", "From", "Target labels", "Training labels", "In all"],
            [
                [row.method, row.baseline, f"{row.n_target:,}", duration(row.cost), duration(row.total_cost)]
                for row in own.drop_duplicates("method").itertuples()
            ],
        )
        for name in study.settings
        if len(own := reach[reach["property"] == name])
    ]
    even: Any = study.break_even(error)
    rows = [
        [
            row.property,
            f"{row.mae:.3g} {row.unit}",
            duration(row.mfml_cost),
            duration(row.mf_delta_cost),
            f"{row.predictions:,.0f}",
        ]
        for row in even.itertuples()
    ]
    header = ["Property", "MAE", "Labels of mfml", "Labels of mf-delta", "Break-even predictions"]
    if rows:
        tables.append(Table("Beyond this many predictions, MFML costs less than MFΔML", header, rows))
    return tables
