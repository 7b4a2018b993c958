"""A regression problem in plain arrays, whatever its rows stand for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import KERNELS, Kernel, Radial
from mfjax.multifidelity.regression.ordering import sizes_of
from mfjax.names import choose


class Setting(NamedTuple):
    """Hyperparameters, with `kernel` a key of `KERNELS`."""

    kernel: str
    length_scale: float
    ridge: float


@dataclass(frozen=True)
class Family:
    """The kernels that a fit may choose from. A `length_scale` or `ridge` of None is left to tuning.

    `lift` turns a kernel on plain vectors into one on the problem's rows. With `inducing`, a regression on
    more rows than that is confined to the kernels of so many leading rows.
    """

    names: tuple[str, ...] = ("gaussian", "matern")
    lift: Callable[[Radial], Kernel] = lambda radial: radial
    length_scale: float | None = None
    ridge: float | None = None
    inducing: int | None = None

    def given(self, kernel: str | None, length_scale: float | None, ridge: float | None) -> "Family":
        """With the user's choices. A length scale means something for one kernel only: the first."""
        if not (length_scale is None or 0 < length_scale < np.inf) or not (
            ridge is None or 0 <= ridge < np.inf
        ):
            raise MfjaxError(
                "The length scale must be positive and the ridge not negative. Omit them to tune them."
            )
        names = (choose("kernel", kernel, KERNELS),) if kernel else self.names[: 1 if length_scale else None]
        length_scale, ridge = (None if value is None else float(value) for value in (length_scale, ridge))
        return replace(self, names=names, length_scale=length_scale, ridge=ridge)

    def exact_rows(self, n_rows: int) -> int:
        return min(n_rows, self.inducing or n_rows)

    @property
    def tuned(self) -> tuple[str, ...]:
        left = {
            "kernel": len(self.names) > 1,
            "length_scale": not self.length_scale,
            "ridge": self.ridge is None,
        }
        return tuple(name for name, is_left in left.items() if is_left)

    def kernel(self, setting: Setting) -> Kernel:
        return self.lift(KERNELS[setting.kernel](np.float64(setting.length_scale)))


@dataclass(frozen=True)
class Problem:
    """Rows ordered so that each level's come first, with NaN for the values that they lack.

    A row is a frame's value or one component of its forces. `design` is what the offsets are linear in, and
    zero for a force. `owners` numbers the rows' frames, and `folds` are left out together to measure errors.
    With forces, `displacements` are the motions along which the rows are slopes.
    """

    features: Float[np.ndarray, "rows d"]
    values: Float[np.ndarray, "rows levels"]
    design: Float[np.ndarray, "rows terms"]
    owners: Int[np.ndarray, " rows"]
    folds: Int[np.ndarray, " rows"]
    displacements: Float[np.ndarray, "rows atoms 3"] | None = None

    @property
    def sizes(self) -> Int[np.ndarray, " levels"]:
        return sizes_of(~np.isnan(self.values))
