"""The kernels that a fit may choose from, and the one that it chose."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg.lapack import dpotrf  # pyright: ignore[reportAttributeAccessIssue]

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.cholesky import least_ridge
from mfjax.multifidelity.core.kernels import KERNELS, Gaussian, Kernel, Radial, gram_matrix
from mfjax.multifidelity.core.tiles import pad_rows
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.descriptors.combined import Blend, Combined
from mfjax.multifidelity.descriptors.coordinates import OnCoordinates
from mfjax.multifidelity.descriptors.slopes import WithSlopes
from mfjax.multifidelity.objects import (
    is_built_in,
    name_in,
    parameter_texts,
    parameters_of,
    resolved,
    traced,
    with_parameters,
)
from mfjax.multifidelity.regression.slopes import Points, is_value, spelled_out

# Fewer rows than this cannot tell noise from signal, so they get a plain interpolant.
FEWEST_ROWS = 8
# Tuning reads this many leading rows, and error bars so many at a time, to spare the cube of all.
BLOCK, _BLOCK_WITH_SLOPES = 512, 1200


class Setting(NamedTuple):
    """Hyperparameters: a kernel on plain vectors, and the ridge. Beside slopes, values may have their own."""

    kernel: Kernel
    ridge: float
    value_ridge: float | None = None

    @property
    def name(self) -> str:
        return Combined.kernels[0] if isinstance(self.kernel, Blend) else name_in(KERNELS, self.kernel)

    def ridges(self, points: Points) -> Float[np.ndarray, " rows"]:
        return np.where(is_value(points), self.value_ridge or self.ridge, self.ridge)

    def with_ridges(self, factor: float, value_factor: float) -> "Setting":
        """With the ridges multiplied."""
        return Setting(self.kernel, factor * self.ridge, self.value_ridge and value_factor * self.value_ridge)

    @property
    def length_scale(self) -> float:
        """NaN unless the kernel has a single one."""
        value = getattr(self.kernel, "length_scale", np.nan)
        return float(value) if np.ndim(value) == 0 else np.nan

    def text(self, digits: int) -> str:
        """The values, the ridge with one digit fewer."""
        is_sum = isinstance(self.kernel, Blend)
        texts = (
            [" + ".join(sorted(self.kernel.amplitudes))] if is_sum else parameter_texts(self.kernel, digits)
        )  # pyright: ignore
        texts.append(f"ridge {self.ridge:.{digits - 1}g}")
        return ", ".join(texts) + (
            f" ({self.value_ridge:.{digits - 1}g} for values)" if self.value_ridge else ""
        )


@dataclass(frozen=True)
class Family:
    """`kernels` on the features of `descriptor`, or on plain vectors. With `has_slopes`, rows include forces.

    Tuning leaves the parameters in `fixed` alone, and the `ridge` unless it is None. It tries the kernels'
    own length scales if they are `started`. With `inducing`, a regression on more rows than that is confined
    to the kernels of so many leading rows.
    """

    descriptor: Descriptor | None = None
    has_slopes: bool = False
    kernels: tuple[Kernel, ...] = ()
    started: bool = False
    fixed: tuple[str, ...] = ()
    ridge: float | None = None
    inducing: int | None = None

    def given(self, kernel: object, length_scale: float | None, ridge: float | None) -> "Family":
        """With the user's choices. A length scale means something for one kernel only: the first."""
        if not (length_scale is None or 0 < length_scale < np.inf) or not (
            ridge is None or 0 <= ridge < np.inf
        ):
            raise MfjaxError(
                "The length scale must be positive and the ridge not negative. Omit them to tune them."
            )
        names = (self.descriptor or Descriptor).kernels
        if self.is_combined:
            if sets_out_one_kernel(kernel, length_scale, ridge):
                raise MfjaxError(
                    "The descriptor combined tunes a sum of kernels and its ridges. Omit the kernel, the "
                    "length scale and the ridge, or choose another descriptor."
                )
            return self
        names = [name for name in names if not (self.has_slopes and name == "laplacian")] or ["gaussian"]
        choices = names[: 1 if length_scale else None] if kernel is None else [kernel]
        kernels = tuple(self._prepared(resolved(choice, Kernel, KERNELS), length_scale) for choice in choices)
        return replace(
            self,
            kernels=kernels,
            started=isinstance(kernel, Kernel),
            fixed=("length_scale",) if length_scale else (),
            ridge=None if ridge is None else float(ridge),
        )

    def _prepared(self, kernel: Kernel, length_scale: float | None) -> Kernel:
        own, name = parameters_of(kernel).get("length_scale"), name_in(KERNELS, kernel)
        if length_scale:
            if own is None:
                raise MfjaxError(f"The kernel {name} has no parameter length_scale. Omit that argument.")
            own = np.full(own.shape, float(length_scale))
            kernel = with_parameters(kernel, {"length_scale": own})
        if isinstance(kernel, Radial) and own is not None and (own.ndim or own <= 0):
            raise MfjaxError(f"The length scale of {name} is {own}. Give one positive number.")
        if self.has_slopes and metric_of(kernel) == "cityblock":
            raise MfjaxError("The Laplacian kernel has no slope at zero. Fit forces with another kernel.")
        return kernel

    @property
    def is_combined(self) -> bool:
        return isinstance(self.descriptor, Combined)

    @property
    def tuned_rows(self) -> int:
        """The leading rows that tuning reads."""
        return _BLOCK_WITH_SLOPES if self.is_combined and self.has_slopes else BLOCK

    def exact_rows(self, n_rows: int) -> int:
        return min(n_rows, self.inducing or n_rows)

    def tuned(self, n_rows: int) -> tuple[str, ...]:
        """The names of what a search on so many rows chooses."""
        if n_rows < FEWEST_ROWS:
            return ()
        if self.is_combined:
            return "amplitudes", "ridge"
        names = ["kernel"] if len(self.kernels) > 1 else []
        names += [name for name in parameters_of(next(iter(self.kernels))) if name not in self.fixed]
        names += [f"descriptor.{name}" for name in parameters_of(self.descriptor)]
        return (*names, "ridge") if self.ridge is None else tuple(names)

    def n_tuned(self, setting: Setting, n_rows: int) -> int:
        """About how many numbers such a search fits. Most of a component's Gaussians come to nothing."""
        names = self.tuned(n_rows)
        return (
            1 + 3 * len(setting.kernel.amplitudes) // 2
            if names and isinstance(setting.kernel, Blend)
            else len(names)
        )

    def lift(self, kernel: Kernel) -> Kernel:
        """`kernel` between the features of frames."""
        return kernel if self.descriptor is None else self.descriptor.kernel(kernel)

    def on_rows(self, kernel: Kernel, descriptor: Descriptor | None = None) -> Kernel:
        """The same for rows that are `spelled_out`: of features or, given a `descriptor`, of coordinates."""
        kernel = self.lift(kernel) if descriptor is None else OnCoordinates(descriptor, kernel)
        return WithSlopes(kernel) if self.has_slopes else kernel

    def check(self, points: Points) -> None:
        """Refuse a user's kernel that is no kernel on these rows."""
        for kernel in (kernel for kernel in self.kernels if not is_built_in(kernel)):
            features = spelled_out(points)
            name, width = name_in(KERNELS, kernel), self.on_rows(Gaussian(1.0)).points(features).shape[1]
            x = np.ones((3, width))
            found = traced(type(kernel).matrix, kernel, f"vectors of {width} features", x, x[:2])
            if np.shape(found) != (3, 2):
                raise MfjaxError(f"{name}.matrix gives {found} for 3 and 2 rows. Return the shape (3, 2).")
            gram = np.asarray(gram_matrix(self.on_rows(kernel), pad_rows(features, "edge")))
            if not is_covariance(gram):
                fault = "symmetric and positive definite" if np.isfinite(gram).all() else "finite"
                advice = " Forces need two derivatives at zero distance." if self.has_slopes else ""
                raise MfjaxError(
                    f"The kernel {name} is not {fault} on the training frames. "
                    f"Check its formula and its starting values.{advice}"
                )


def sets_out_one_kernel(kernel: object, length_scale: float | None, ridge: float | None) -> bool:
    """Whether the user has chosen what the default sum of kernels does not have, or would tune."""
    is_sum = (
        kernel is None
        or isinstance(kernel, Blend)
        or (isinstance(kernel, str) and kernel in Combined.kernels)
    )
    return not is_sum or length_scale is not None or ridge is not None


def metric_of(kernel: Kernel) -> str:
    """SciPy's name for the distance that a length scale divides."""
    return kernel.metric if isinstance(kernel, Radial) else Radial.metric


def is_covariance(gram: Float[np.ndarray, "rows rows"]) -> bool:
    """Whether it is finite, symmetric and positive definite, but for rounding."""
    rounding = max(1e-6, 100 * least_ridge(len(gram))) * np.diag(gram).mean()
    if not (np.isfinite(gram).all() and np.abs(gram - gram.T).max() < rounding):
        return False
    return dpotrf(gram + rounding * np.eye(len(gram)))[1] == 0
