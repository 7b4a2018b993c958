"""The coefficients with which the o- methods add up their sub-models."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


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
    """Ridge regression towards `signs`, for however few points, and its error at each point left out.

    The penalty is the strongest whose mean squared error lies within one standard error of the best.
    """
    residuals = wanted - predicted @ signs
    left, singular, right = np.linalg.svd(predicted, full_matrices=False)
    trials = [(signs, -residuals)]
    if len(wanted) > 4 and singular[0] > 0:
        for penalty in singular[0] ** 2 * np.logspace(0, -8, 17):
            gains = singular / (singular**2 + penalty)
            change = right.T @ (gains * (left.T @ residuals))
            trials.append(
                (signs + change, (predicted @ change - residuals) / (1 - left**2 @ (gains * singular)))
            )
    squares = np.array([errors**2 for _, errors in trials])
    best = squares[squares.mean(axis=1).argmin()]
    margins = (squares - best[None]).std(axis=1) / np.sqrt(len(best))
    return trials[int(np.argmax(squares.mean(axis=1) <= best.mean() + margins))]
