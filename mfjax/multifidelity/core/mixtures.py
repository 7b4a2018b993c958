"""The one algebra of the methods, for NumPy and JAX arrays alike.

A step is what a learned level adds to the level below it. Every method is a sum of regressions of the steps:
entry (g, s) of its mixtures multiplies that of step s on the rows of level g, with s ≤ g. The identity is
MFML, and with a single step it is KRR or Δ-ML.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from mfjax.multifidelity.core.coefficients import fit_coefficients, innovations, shrink_coefficients
from mfjax.multifidelity.core.methods import Method


class Grams(NamedTuple):
    """What co-kriging reads: for each level's rows, Yᵀ (K + λI)⁻¹ Y of the steps, and its freedoms."""

    products: Float[np.ndarray | Array, "levels steps steps"]
    freedoms: Float[np.ndarray | Array, " levels"]


class Trial(NamedTuple):
    """What the o- methods read: each regression's predictions at some points, and what they should sum to.

    The points are validation points or, with `left_out`, training rows that were left out one at a time.
    """

    predicted: Float[np.ndarray | Array, "points levels steps"]
    wanted: Float[np.ndarray | Array, " points"]
    left_out: bool = False


def mixtures_of(
    method: Method, sizes: Int[np.ndarray | Array, " levels"], evidence: Grams | Trial | None
) -> Float[np.ndarray | Array, "levels levels"]:
    """The mixtures of `method`, whose learned levels have `sizes` rows. A plain method needs no evidence."""
    xp, count = sizes.__array_namespace__(), len(sizes)
    if evidence is None:
        return xp.eye(count)
    if isinstance(evidence, Grams):
        return innovations(*evidence)
    (level, subset), signs = _sub_models(method, count), method.signs(count + method.delta)
    # A sub-model learns a level, which is the sum of the steps up to it.
    predicted = xp.cumsum(evidence.predicted, axis=2)[:, subset, level]
    if evidence.left_out:
        coefficients = shrink_coefficients(predicted, np.asarray(evidence.wanted), signs)
    else:
        coefficients = fit_coefficients(predicted, evidence.wanted, signs, sizes[subset])
    identity, steps_of = np.eye(count), np.tri(count)
    return xp.einsum("m,mg,ms->gs", coefficients, identity[subset], steps_of[level])


def coefficients_of(method: Method, mixtures: Float[Array, "levels levels"]) -> Float[Array, " models"]:
    """The same sum in terms of the sub-models, in the order of `Method.sub_models`."""
    level, subset = _sub_models(method, len(mixtures))
    return -mixtures.__array_namespace__().diff(mixtures, axis=1, append=0)[subset, level]


def _sub_models(method: Method, count: int) -> list[np.ndarray]:
    """`Method.sub_models`, numbered among the `count` learned levels."""
    return [index - method.delta for index in method.sub_models(count + method.delta)]
