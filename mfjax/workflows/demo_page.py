"""The demo's figures and page."""

from pathlib import Path

from matplotlib.figure import Figure

from mfjax.hamiltonian.figures import draw_history, draw_matrices
from mfjax.hamiltonian.inference.table import metrics_table
from mfjax.multifidelity import Study
from mfjax.multifidelity.studies.figures import method_figure
from mfjax.multifidelity.studies.page import describe, error_table
from mfjax.report.axes import Sheet
from mfjax.report.page import Picture, write_page
from mfjax.workflows.demo import WaterRun


def write_demo_report(study: Study, water: WaterRun, path: str | Path) -> None:
    kernels = [
        "Formaldehyde, ammonia and water are labelled with CAM-B3LYP in five bases, from STO-3G to "
        "def2-TZVP, and each cheaper basis has twice the labels of the next. One model per property learns "
        "all three molecules at def2-TZVP. krr uses that level alone. The delta methods need an STO-3G job "
        "for every prediction. The o- methods weigh their sub-models on validation frames, whose labels are "
        "charged. For molecules this small the bases differ little in cost, so cheap labels do not always "
        "pay.",
        describe(study),
        error_table(study),
        Picture(
            method_figure(study, 0),
            "Test error against the cost of the training labels. For the delta methods, a baseline job per "
            "prediction comes on top.",
        ),
    ]
    network = [
        "An equivariant network learns water's Kohn-Sham Hamiltonian from geometries alone: it rebuilds the "
        f"Fock matrix of each prediction, and learns from that. The Coulomb part is solved for, so even "
        f"the untrained network is a fair guess. {water.history}",
        metrics_table(water.metrics),
        Picture(
            _training(water),
            "Left: the training error, and the residual on held-out frames. Right: the mean absolute error "
            "of each matrix entry on the test frames. Orbitals 0 to 13 are oxygen's.",
        ),
    ]
    write_page(
        path, "mfjax demo", {"Multifidelity kernels": kernels, "A Hamiltonian from no labels": network}
    )


def _training(water: WaterRun) -> Figure:
    curve, *maps = (figure := Sheet(9, 3)).subplots(1, 3, width_ratios=(1.2, 1, 1))
    draw_history(curve, water.history.records)
    draw_matrices(maps, water.errors, "Error")
    return figure
