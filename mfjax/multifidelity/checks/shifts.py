"""Labels that are off by one row against their frames, or against another level."""

from itertools import product

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.distance import pdist, squareform

from mfjax.data import Dataset, Labels
from mfjax.data.composition import pair_distances
from mfjax.data.offsets import Offset, design_of
from mfjax.errors import suspect

_FEWEST_ROWS, _MOST_ROWS = 12, 256
_RADII, _WIDTH = np.arange(0.8, 3.01, 0.1), 0.12  # Å
_RIDGES = 10.0 ** np.arange(-8, 1)
# Labels are suspected only if as they stand they are over this share unexplained.
_UNEXPLAINED = 0.6


def check_shifts(frames: Dataset, labels: Labels) -> None:
    """Refuse a level that is next to unlearnable as it stands, and fits far better when moved by one row."""
    design = design_of(frames.numbers)
    # A row that was dropped halfway shifts only those after it, so the last third is tried alone too.
    for (index, level), part in product(enumerate(labels.levels), (0, 2 / 3)):
        values, rows = labels.values[:, index], np.flatnonzero(labels.mask[1:-1, index]) + 1
        rows = rows[int(part * len(rows)) :]
        rows = rows[:: max(-(-len(rows) // _MOST_ROWS), 1)]
        if len(rows) < _FEWEST_ROWS:
            continue
        cheaper = labels.values[:, index - 1] if index else None
        error, spread = _misfit(frames, design, values[rows], rows, cheaper)
        if not error > _UNEXPLAINED * spread > 1e-9 * np.abs(values[rows]).max():
            continue
        # By chance, two errors over n rows differ by a factor of about exp(1 / √n).
        bar = error * min(0.6, np.exp(-5 / np.sqrt(len(rows))))
        for shift, side in ((1, "after"), (-1, "before")):
            if (moved := _misfit(frames, design, values[rows], rows + shift, cheaper)[0]) < bar:
                suspect(
                    "shifted",
                    f"The labels at {level} fit {error / max(moved, 1e-9 * error):,.0f} times better when "
                    "each belongs to the "
                    f"frame {side} its own. They seem off by one row by frame {frames.ids[rows[0]]}: realign "
                    "them, or join them by id.",
                )


def _misfit(
    frames: Dataset,
    design: Float[np.ndarray, "frames terms"],
    values: Float[np.ndarray, " rows"],
    rows: Int[np.ndarray, " rows"],
    cheaper: Float[np.ndarray, " frames"] | None,
) -> tuple[float, float]:
    """The MAE of a quick model of `values` at the frames `rows`, and that of their offset alone."""

    def residuals(column: np.ndarray) -> np.ndarray:
        return column - Offset.fit(design[rows], column)(design[rows])

    rest = residuals(values)
    errors = [spread := float(np.abs(rest).mean())]
    if cheaper is not None and np.isnan(cheaper[rows]).mean() < 0.2:
        guide = np.nan_to_num(residuals(cheaper[rows]))[:, None]
        errors.append(np.abs(rest - guide @ np.linalg.lstsq(guide, rest)[0]).mean())
        if errors[-1] < 0.1 * spread:
            return float(errors[-1]), spread
    squares = pdist(_histograms(frames[rows]), "sqeuclidean")
    sizes, axes = np.linalg.eigh(np.exp(-squareform(squares) / (8 * squares.mean() + 1e-300)))
    gains = 1 / (sizes.clip(min=0)[:, None] + _RIDGES[None])
    left_out = axes @ (gains * (rest @ axes)[:, None]) / (axes**2 @ gains)
    return float(min(*errors, np.abs(left_out).mean(axis=0).min())), spread


def _histograms(frames: Dataset) -> Float[np.ndarray, "frames features"]:
    """Smoothed counts of the short distances between each pair of elements."""
    i, j = np.tril_indices(frames.numbers.shape[1], -1)
    distances, ends = (
        pair_distances(frames.positions),
        np.sort([frames.numbers[:, i], frames.numbers[:, j]], axis=0),
    )
    owners, pairs = np.nonzero((ends[0] > 0) & (distances < _RADII[-1]))
    kinds, which = np.unique(128 * ends[0][owners, pairs] + ends[1][owners, pairs], return_inverse=True)
    counts = np.zeros((len(frames), len(kinds) + 1, len(_RADII)))
    bells = np.exp(-0.5 * ((distances[owners, pairs, None] - _RADII[None]) / _WIDTH) ** 2) / _RADII[None] ** 3
    np.add.at(counts, (owners, which), bells)
    return counts.reshape(len(frames), -1)
