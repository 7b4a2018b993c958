"""The coefficients with which the o- methods and co-kriging add up their sub-models."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

# With fewer points for each coefficient, fitted ones did worse than the signs on held-out frames.
_POINTS_PER_COEFFICIENT = 4
_PENALTIES = np.logspace(-7, 3, 21)


def fit_coefficients(
    predicted: Float[np.ndarray | Array, "points models"],
    wanted: Float[np.ndarray | Array, " points"],
    signs: Float[np.ndarray, " models"],
    sizes: Int[np.ndarray | Array, " models"],
) -> Float[np.ndarray | Array, " models"]:
    """Least squares with no intercept. Whatever the data leave open keeps its sign as the coefficient."""
    xp = predicted.__array_namespace__()
    # Where two levels have the same rows, a sub-model appears twice, and the copy with the sign -1 stays.
    # Rounding would otherwise tell the two apart. `Method.sub_models` puts such twins half the list apart.
    twins = (sizes == xp.roll(sizes, len(sizes) // 2 + 1)) & (signs < 0)
    # The predictions have JAX's precision, whichever library holds them.
    noise = 10 * max(predicted.shape) * float(jnp.finfo(jnp.result_type(float)).eps)
    # Unlike `lstsq`, `pinv` has a derivative that stays finite when columns vanish.
    inverse = xp.linalg.pinv(xp.where(twins[None, :], 0, predicted), rtol=noise)
    return signs + inverse @ (wanted - predicted @ signs)


def shrink_coefficients(
    predicted: Float[np.ndarray, "points models"],
    wanted: Float[np.ndarray, " points"],
    signs: Float[np.ndarray, " models"],
) -> Float[np.ndarray, " models"]:
    """Ridge regression towards `signs`, with the penalty that has the least leave-one-out error.

    Too few points leave the signs as they are.
    """
    residuals = wanted - predicted @ signs
    left, singular, right = np.linalg.svd(predicted, full_matrices=False)
    trials = [(signs, residuals)]
    if len(wanted) > _POINTS_PER_COEFFICIENT * len(signs) and singular[0] > 0:
        for penalty in singular[0] ** 2 * np.logspace(0, -8, 17):
            gains = singular / (singular**2 + penalty)
            change = right.T @ (gains * (left.T @ residuals))
            trials.append(
                (signs + change, (predicted @ change - residuals) / (1 - left**2 @ (gains * singular)))
            )
    return min(trials, key=lambda trial: np.sum(trial[1] ** 2))[0]


def innovations(grams: Any, freedoms: Any) -> Any:
    """Co-kriging: row f mixes the steps up to f into what level f learns. The columns add up to one.

    grams[f] is Yᵀ (K + λI)⁻¹ Y of the steps on the rows of level f, with freedoms[f] degrees of freedom.
    Each step is regressed on the cheaper ones, in the metric of the kernel. The ridge penalty is averaged by
    its evidence, so few labels leave the regression at zero, and the model at MFML. NumPy or JAX arrays.
    """
    xp, count = grams.__array_namespace__(), len(grams)
    identity, penalties = xp.eye(count), xp.asarray(_PENALTIES)
    rows = [identity[0]]
    for level in range(1, count):
        gram = grams[level, : level + 1, : level + 1]
        scales = xp.sqrt(xp.where(xp.diagonal(gram) > 0, xp.diagonal(gram), 1))
        correlations = (gram + gram.T) / (2 * xp.outer(scales, scales))
        matrices = correlations[None, :-1, :-1] + penalties[:, None, None] * identity[None, :level, :level]
        slopes = xp.linalg.solve(matrices, correlations[None, :-1, -1:])[:, :, 0]
        unexplained = xp.maximum(1 - slopes @ correlations[:-1, -1], 1e-14)
        volumes = xp.linalg.slogdet(matrices)[1] - level * xp.log(penalties)
        evidence = -(xp.maximum(freedoms[level] - level - 1, 0) * xp.log(unexplained) + volumes) / 2
        odds = xp.exp(evidence - evidence.max())
        slope = odds @ slopes / odds.sum() * scales[-1] / scales[:-1] * (freedoms[level] > level + 1)
        rows.append(identity[level] - slope @ identity[:level])
    # With M these rows, the innovations are M @ steps, and the target is the sum of the steps.
    mixing = xp.stack(rows)
    return xp.linalg.solve(mixing.T, xp.ones(count))[:, None] * mixing
