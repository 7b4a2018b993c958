"""The methods, each a choice of sub-models."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from mfjax.errors import MfjaxError


@dataclass(frozen=True)
class Method:
    """How a method uses a table of labels whose columns run from the cheapest level to the target."""

    name: str
    multifidelity: bool = False  # learns the levels below the target as well
    delta: bool = False  # learns differences from the cheapest level, which each query must supply
    optimised: bool = False  # fits the sub-models' coefficients to held-out or left-out labels
    cokriging: bool = False  # regresses each step between levels on the cheaper steps

    def learned_levels(self, n_levels: int) -> range:
        """The columns that have a sub-model."""
        if n_levels < 1 + self.delta:
            needs = "a baseline level and a target level" if self.delta else "a level"
            raise MfjaxError(f"The method {self.name} needs {needs}. List the levels, cheapest first.")
        return range(int(self.delta) if self.multifidelity else n_levels - 1, n_levels)

    def used_levels(self, n_levels: int) -> list[int]:
        """The columns whose labels are read."""
        learned = list(self.learned_levels(n_levels))
        return [0, *learned] if self.delta else learned

    def sub_models(self, n_levels: int) -> tuple[Int[np.ndarray, " models"], Int[np.ndarray, " models"]]:
        """Arrays f and g: sub-model s learns level f[s] on the rows that have level g[s].

        Those with f = g come first and have the sign +1. The rest have g = f + 1 and the sign -1.
        Co-kriging has every pair with f ≤ g.
        """
        levels = np.array(self.learned_levels(n_levels))
        if self.cokriging:
            subsets, learned = np.tril_indices(n_levels)
            return learned, subsets
        return np.concatenate([levels, levels[:-1]]), np.concatenate([levels, levels[1:]])

    def signs(self, n_levels: int) -> Float[np.ndarray, " models"]:
        """The sub-models' coefficients, unless they are fitted."""
        return np.where(np.equal(*self.sub_models(n_levels)), 1.0, -1.0)

    def require_validation_points(self, count: int, n_levels: int) -> None:
        """Least squares on m points multiplies the squared error by about m / (m - coefficients)."""
        n_models = len(self.signs(n_levels))
        if count < 2 * n_models:
            raise MfjaxError(
                f"{self.name} fits {n_models} coefficients, for which {count} validation points are too few. "
                f"Give it at least {2 * n_models}, or use {self.name.removeprefix('o-')}."
            )


METHODS = {
    method.name: method
    for method in [
        Method("krr"),
        Method("delta", delta=True),
        Method("mfml", multifidelity=True),
        Method("o-mfml", multifidelity=True, optimised=True),
        Method("mf-delta", multifidelity=True, delta=True),
        Method("o-mf-delta", multifidelity=True, delta=True, optimised=True),
        Method("cokriging", multifidelity=True, cokriging=True),
    ]
}
"""The methods that `fit` and `solve` take by name."""
