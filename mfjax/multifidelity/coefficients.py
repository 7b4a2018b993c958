"""The coefficients with which the o- methods add up their sub-models."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

# With fewer points for each coefficient, fitted ones did worse than the signs on held-out frames.
_POINTS_PER_COEFFICIENT = 4


@jax.jit
def fit_coefficients(
    predicted: Float[Array, "points models"],
    wanted: Float[Array, " points"],
    signs: Float[Array, " models"],
    sizes: Int[Array, " models"],
) -> Float[Array, " models"]:
    """Least squares with no intercept. Whatever the data leave open keeps its sign as the coefficient."""
    # Where two levels have the same rows, a sub-model appears twice, and the copy with the sign -1 stays.
    # Rounding would otherwise tell the two apart. `Method.sub_models` puts such twins half the list apart.
    twins = (signs < 0) & (sizes == jnp.roll(sizes, len(sizes) // 2 + 1))
    # Unlike `lstsq`, `pinv` has a derivative that stays finite when columns vanish.
    return signs + jnp.linalg.pinv(jnp.where(twins[None, :], 0, predicted)) @ (wanted - predicted @ signs)


def shrink_coefficients(
    predicted: Float[np.ndarray, "points models"],
    wanted: Float[np.ndarray, " points"],
    signs: Float[np.ndarray, " models"],
) -> tuple[Float[np.ndarray, " models"], Float[np.ndarray, " points"]]:
    """Ridge regression towards `signs`, and its error at each point left out.

    The penalty is the one with the least such error. Too few points leave the signs as they are.
    """
    residuals = wanted - predicted @ signs
    left, singular, right = np.linalg.svd(predicted, full_matrices=False)
    trials = [(signs, -residuals)]
    if len(wanted) > _POINTS_PER_COEFFICIENT * len(signs) and singular[0] > 0:
        for penalty in singular[0] ** 2 * np.logspace(0, -8, 17):
            gains = singular / (singular**2 + penalty)
            change = right.T @ (gains * (left.T @ residuals))
            trials.append(
                (signs + change, (predicted @ change - residuals) / (1 - left**2 @ (gains * singular)))
            )
    return min(trials, key=lambda trial: np.sum(trial[1] ** 2))
