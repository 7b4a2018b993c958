"""How each method combines the regressions of a `SolvedColumns`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from mfjax.data.offsets import Offset
from mfjax.multifidelity.core.coefficients import fit_coefficients, innovations, shrink_coefficients
from mfjax.multifidelity.core.methods import Method
from mfjax.multifidelity.regression.columns import Part, SolvedColumns, Span


class HeldOut(NamedTuple):
    """Frames outside the training rows: what a basis predicts there, their design, and their labels."""

    predicted: Float[np.ndarray, "points counts columns"]
    design: Float[np.ndarray, "points terms"]
    values: Float[np.ndarray, "points _levels"]


def combine(
    basis: SolvedColumns,
    method: Method,
    levels: Sequence[int],
    sizes: Sequence[int],
    validation: HeldOut | None,
) -> list[Part]:
    """The parts of a model of `levels`, with `sizes` labels each. A Δ method's first is its baseline."""
    spans = list(pairwise(levels if method.delta else [-1, *levels]))
    sizes, columns = sizes[method.delta :], basis.columns
    if method.cokriging:
        return _cokriging(basis, spans, sizes)
    parts = [
        Part(n, columns.vector(span, n), columns.offset(span, n))
        for span, n in zip(spans, sizes, strict=True)
    ]
    if not method.optimised:
        return parts

    level, subset = (index - method.delta for index in method.sub_models(len(levels)))
    vectors, signs = np.cumsum([part.vector for part in parts], axis=0), method.signs(len(levels))
    places = np.array([basis.place(size) for size in sizes])[subset]
    if validation is None:
        rows = slice(min(len(basis.left_out_errors), sizes[-1]))
        left_out = columns.table[rows, None] + basis.left_out_errors[rows][:, places]
        predicted = np.einsum("rmc,mc->rm", left_out, vectors[level])
        coefficients = shrink_coefficients(predicted, columns.table[rows] @ vectors[-1], signs)
    else:
        predicted = np.einsum("rmc,mc->rm", validation.predicted[:, places], vectors[level])
        wanted = validation.values[:, -1] - sum(part.offset(validation.design) for part in parts)
        wanted = wanted - validation.values[:, 0] if method.delta else wanted
        arrays = jax.device_put((predicted, wanted, signs, np.array(sizes)[subset]))
        coefficients = np.asarray(fit_coefficients(*arrays))
    return [
        replace(part, vector=(coefficients * (subset == index)) @ vectors[level])
        for index, part in enumerate(parts)
    ]


def _cokriging(basis: SolvedColumns, spans: Sequence[Span], sizes: Sequence[int]) -> list[Part]:
    """Each part learns what the cheaper steps leave unexplained of its own step, all on its own rows.

    Its offset is the same mixture of the steps' offsets. An element that the dear levels have not seen
    therefore gets its share through the cheap ones.
    """
    columns, count = basis.columns, len(spans)
    vectors, grams, freedoms = [], np.zeros((count, count, count)), np.zeros(count)
    for index, size in enumerate(sizes):
        steps = np.array([columns.vector(span, size) for span in spans[: index + 1]])
        grams[index, : index + 1, : index + 1] = steps @ basis.grams[basis.place(size)] @ steps.T
        frames = np.count_nonzero(columns.design[:size, 0])
        freedoms[index] = size - frames * max(
            columns.offset(span, size).leverage for span in spans[: index + 1]
        )
        vectors.append(steps)
    mixtures, parts = innovations(grams, freedoms), []
    for index, size in enumerate(sizes):
        mixture, own = mixtures[index, : index + 1], columns.offset(spans[index], size)
        shares = mixture @ np.array([columns.offset(span, size).shares for span in spans[: index + 1]])
        if columns.means is None and index:
            mixed = mixture @ np.array([columns.difference(span)[:size] for span in spans[: index + 1]])
            fitted = index / size * (freedoms[index] > index + 1)
            own = replace(Offset.fit(columns.design[:size], mixed), leverage=own.leverage + fitted)
        parts.append(Part(size, mixture @ vectors[index], replace(own, shares=shares)))
    return parts
