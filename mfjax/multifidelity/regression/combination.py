"""From `SolvedColumns` to a method's parts: the mixtures of the core, and the offsets that go with them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mfjax.data.offsets import Offset
from mfjax.multifidelity.core.methods import Method
from mfjax.multifidelity.core.mixtures import Grams, Trial, mixtures_of
from mfjax.multifidelity.regression.columns import Part, SolvedColumns, Span


class HeldOut(NamedTuple):
    """Frames outside the training rows: what the columns predict there, their design, and their labels."""

    predicted: Float[np.ndarray, "points counts columns"]
    design: Float[np.ndarray, "points terms"]
    values: Float[np.ndarray, "points _levels"]


def combine(
    solved: SolvedColumns,
    method: Method,
    levels: Sequence[int],
    sizes: Sequence[int],
    validation: HeldOut | None,
) -> list[Part]:
    """The parts of a model of `levels`, with `sizes` labels each. A Δ method's first is its baseline."""
    spans = list(pairwise(levels if method.delta else [-1, *levels]))
    sizes, columns = sizes[method.delta :], solved.columns
    if method.cokriging:
        return _cokriging(solved, method, spans, sizes)
    offsets = [columns.offset(span, size) for span, size in zip(spans, sizes, strict=True)]
    vectors = np.array([columns.vector(span, size) for span, size in zip(spans, sizes, strict=True)])
    places, trial = [solved.place(size) for size in sizes], None
    if method.optimised and validation is None:
        rows = slice(min(len(solved.left_out_errors), sizes[-1]))
        predicted = columns.table[rows, None] + solved.left_out_errors[rows][:, places]
        trial = Trial(predicted @ vectors.T, columns.table[rows] @ vectors.sum(axis=0), left_out=True)
    elif method.optimised and validation is not None:
        wanted = validation.values[:, -1] - sum(offset(validation.design) for offset in offsets)
        wanted = wanted - validation.values[:, 0] if method.delta else wanted
        trial = Trial(validation.predicted[:, places] @ vectors.T, wanted)
    mixtures = np.asarray(mixtures_of(method, np.array(sizes), trial))
    return list(map(Part, sizes, mixtures @ vectors, offsets))


def _cokriging(
    solved: SolvedColumns, method: Method, spans: Sequence[Span], sizes: Sequence[int]
) -> list[Part]:
    """Each part learns what the cheaper steps leave unexplained of its own step, all on its own rows.

    Its offset is the same mixture of the steps' offsets. An element that the dear levels have not seen
    therefore gets its share through the cheap ones.
    """
    columns, (vectors, grams) = solved.columns, step_grams(solved, sizes, spans)
    mixtures, freedoms, parts = np.asarray(mixtures_of(method, np.array(sizes), grams)), grams.freedoms, []
    for index, size in enumerate(sizes):
        mixture, own = mixtures[index, : index + 1], columns.offset(spans[index], size)
        shares = mixture @ np.array([columns.offset(span, size).shares for span in spans[: index + 1]])
        if columns.means is None and index:
            mixed = mixture @ np.array([columns.difference(span)[:size] for span in spans[: index + 1]])
            fitted = index / size * (freedoms[index] > index + 1)
            own = replace(Offset.fit(columns.design[:size], mixed), leverage=own.leverage + fitted)
        parts.append(Part(size, mixture @ vectors[index], replace(own, shares=shares)))
    return parts


def step_grams(
    solved: SolvedColumns, sizes: Sequence[int], spans: Sequence[Span] | None = None
) -> tuple[list[np.ndarray], Grams]:
    """For each level's rows, the vectors of the steps up to it and their products. By default, all steps."""
    columns, count = solved.columns, len(sizes)
    spans = spans or list(pairwise(range(-1, count)))
    vectors, grams, freedoms = [], np.zeros((count, count, count)), np.zeros(count)
    for index, size in enumerate(sizes):
        steps = np.array([columns.vector(span, size) for span in spans[: index + 1]])
        grams[index, : index + 1, : index + 1] = steps @ solved.grams[solved.place(size)] @ steps.T
        frames = np.count_nonzero(columns.design[:size, 0])
        freedoms[index] = size - frames * max(
            columns.offset(span, size).leverage for span in spans[: index + 1]
        )
        vectors.append(steps)
    return vectors, Grams(grams, freedoms)
