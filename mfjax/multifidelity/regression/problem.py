"""A regression problem in plain arrays, whatever its rows stand for."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from mfjax.multifidelity.regression.ordering import sizes_of
from mfjax.multifidelity.regression.slopes import Points

MOST_PLACED = 32_768


@dataclass(frozen=True)
class Problem:
    """Rows ordered so that each level's come first, with NaN for the values that they lack.

    A row is a frame's value or one component of its forces. `design` is what the offsets are linear in, and
    zero for a force. `owners` numbers the rows' frames. By `coordinates`, which the leading frames have,
    neighbours are found and left out together. `numbers` are the frames' atoms, if they have forces.
    """

    points: Points
    values: Float[np.ndarray, "rows levels"]
    design: Float[np.ndarray, "rows terms"]
    owners: Int[np.ndarray, " rows"]
    coordinates: Float[np.ndarray, "placed d"]
    numbers: Int[np.ndarray, "frames atoms"] | None = None

    @property
    def sizes(self) -> Int[np.ndarray, " levels"]:
        return sizes_of(~np.isnan(self.values))
