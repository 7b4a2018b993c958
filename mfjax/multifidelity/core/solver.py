"""The pure core: every method from one Cholesky factor, collapsed to one weight vector."""

from collections.abc import Sequence
from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.cholesky import TiledCholesky, least_ridge
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.methods import METHODS, Method
from mfjax.multifidelity.core.mixtures import Grams, Trial, coefficients_of, mixtures_of
from mfjax.multifidelity.core.submodels import solve_columns
from mfjax.multifidelity.core.tiles import kernel_product, padded_length
from mfjax.names import choose
from mfjax.runtime.precision import refuse_rounding, require_precision
from mfjax.runtime.pytrees import Function


class Predictor(Function):
    """A fitted sum of kernels, Σᵢ wᵢ k(query, xᵢ), to which a Δ method adds the query's baseline value.

    `coefficients` are the sub-models', in the order of `Method.sub_models`. When the fit failed, `ok` is
    false and the weights are NaN.
    """

    kernel: Kernel
    features: Float[Array, "rows d"]
    weights: Float[Array, "rows *properties"]
    coefficients: Float[Array, "models *properties"]
    ridge: Float[Array, ""]
    ok: Bool[Array, ""]
    method: Method = eqx.field(static=True)

    def __call__(self, queries: ArrayLike, baseline: ArrayLike | None = None) -> Float[Array, "..."]:
        """Predictions of shape `(*batch, *properties)` from queries of shape `(*batch, features)`."""
        require_precision("A kernel model")
        refuse_rounding(self.weights.dtype == np.float32)
        batch, width = np.shape(queries)[:-1], self.features.shape[1]
        if np.shape(queries)[-1:] != (width,):
            raise MfjaxError(f"Queries of shape {np.shape(queries)} need {width} features in the last axis.")
        shape = batch + self.weights.shape[1:]
        if self.method.delta and (baseline is None or np.shape(baseline) != shape):
            raise MfjaxError(f"{self.method.name} needs the queries' baseline values, of shape {shape}.")
        if not self.method.delta and baseline is not None:
            raise MfjaxError(f"{self.method.name} predicts from features alone. Pass no baseline.")
        rows = jnp.asarray(queries, float)
        return _predict(self, rows, 0.0 if baseline is None else jnp.asarray(baseline, float))


@jax.jit
def _predict(f: Predictor, queries: Array, baseline: ArrayLike) -> Array:
    rows = queries.reshape(-1, f.features.shape[1])
    values = kernel_product(f.kernel, rows, f.features, f.weights.reshape(len(f.weights), -1))
    return values.reshape(queries.shape[:-1] + f.weights.shape[1:]) + baseline


def solve(
    kernel: Kernel,
    features: ArrayLike,
    labels: ArrayLike,
    sizes: Sequence[ArrayLike] | ArrayLike,
    ridge: ArrayLike | None = None,
    *,
    method: str = "mfml",
    validation: tuple[ArrayLike, ArrayLike] | None = None,
) -> Predictor:
    """Fit one of `METHODS`. Pure: it works under `jit`, `vmap`, `grad` and `jvp`. It applies no offsets.

    `features` is `(rows, features)` and `labels` is `(rows, levels, *properties)`, cheapest level first.
    Row i has level f when i < sizes[f]. Other entries are ignored and may be NaN. Traced `sizes` work
    too, at the cost of factoring every row. A failed fit raises, or under a transformation clears `ok`.
    The `ridge` is by default 1e-10, and in float32 as large as its rounding demands.

    The o- methods read `validation`, a pair of features and labels. Its labels are laid out like the
    training labels, of which the target and the baseline are read; o-mfml also takes the target alone.
    """
    require_precision("A kernel model")
    chosen = METHODS[choose("method", method, METHODS)]
    features, labels = jnp.asarray(features, float), jnp.asarray(labels, float)
    counts = jnp.asarray(sizes)
    if (
        features.ndim != 2
        or labels.ndim < 2
        or counts.shape != labels.shape[1:2]
        or len(labels) != len(features)
    ):
        raise MfjaxError(
            f"Features of shape {features.shape}, labels of shape {labels.shape} and {counts.size} sizes "
            "must be (rows, features), (rows, levels, ...) and one size per level."
        )
    largest = chosen.learned_levels(len(counts))[0]
    if not any(isinstance(size, Tracer) for size in jax.tree.leaves(sizes)):
        known = np.asarray(sizes).tolist()
        if any(a < b for a, b in pairwise([len(features), *known, 1])):
            raise MfjaxError(
                f"The sizes {tuple(known)} must lie between {len(features)} and 1 and never grow. "
                "List the levels cheapest first."
            )
        n_rows = padded_length(int(known[largest]))
        features, labels = features[:n_rows], labels[:n_rows]
    held_out = _validation_set(chosen, validation, features, labels) if chosen.optimised else None
    TiledCholesky.require_room(*features.shape)
    ridge = max(1e-10, least_ridge(len(features))) if ridge is None else ridge
    f = _solve(kernel, features, labels, counts, jnp.asarray(ridge, float), chosen, held_out)
    if not isinstance(f.ok, Tracer) and not f.ok:
        raise MfjaxError(
            "The fit failed. Raise the ridge or shorten the length scale, which must be positive, and check "
            "that the features and the labels within `sizes` are finite."
        )
    return f


def _validation_set(
    method: Method, validation: tuple[ArrayLike, ArrayLike] | None, features: Array, labels: Array
) -> tuple[Array, Array]:
    """The validation features, and what the sub-models should add up to there."""
    if validation is None:
        raise MfjaxError(f"{method.name} fits its coefficients to validation=(features, labels). Pass them.")
    x, y = (jnp.asarray(part, float) for part in validation)
    table, column = x.shape[:1] + labels.shape[1:], x.shape[:1] + labels.shape[2:]
    if x.shape[1:] != features.shape[1:] or y.shape not in ([table] if method.delta else [table, column]):
        raise MfjaxError(
            f"Validation features of shape {x.shape} and labels of shape {y.shape} must have "
            f"the columns of the training ones, {features.shape[1:]} and {labels.shape[1:]}."
        )
    method.require_validation_points(len(x), labels.shape[1])
    if y.shape == column:
        return x, y
    return x, y[:, -1] - y[:, 0] if method.delta else y[:, -1]


@eqx.filter_jit
def _solve(
    kernel: Kernel,
    features: Float[Array, "rows d"],
    labels: Float[Array, "rows levels *properties"],
    sizes: Int[Array, " levels"],
    ridge: Float[Array, ""],
    method: Method,
    validation: tuple[Float[Array, "points d"], Float[Array, "points *properties"]] | None,
) -> Predictor:
    n_rows, n_levels, *properties = labels.shape
    nested = (jnp.diff(sizes, prepend=n_rows, append=1) <= 0).all()
    used = np.array(method.used_levels(n_levels))
    sizes, count = sizes[used[method.delta :]], len(used) - method.delta
    # Rows that no regression reads may hold anything, and NaN would survive a weight of zero.
    known = jnp.arange(n_rows)[:, None] < sizes[None]
    features = jnp.where(known[:, :1], features, features[:1])
    steps = jnp.diff(labels.reshape(n_rows, n_levels, -1)[:, used], axis=1, prepend=0)[:, method.delta :]
    steps = jnp.where(known[:, :, None], steps, 0)

    # Only the regressions whose mixtures can differ from zero are solved.
    subset, step = np.tril_indices(count) if method.cokriging or method.optimised else np.diag_indices(count)
    column_sizes = jnp.repeat(sizes[subset], steps.shape[2])
    solved = solve_columns(kernel, features, steps[:, step].reshape(n_rows, -1), column_sizes, ridge)

    def arranged(columns: Array) -> Array:
        """As (properties, rows, levels, steps)."""
        values = columns.reshape(len(columns), len(step), -1).transpose(2, 0, 1)
        return jnp.zeros((*values.shape[:2], count, count)).at[:, :, subset, step].set(values)

    def combine(steps: Array, weights: Array, trial: tuple[Array, Array] | None) -> tuple[Array, Array]:
        evidence = None if trial is None else Trial(*trial)
        if method.cokriging:
            evidence = Grams(jnp.einsum("ra,rgb->gab", steps, weights), sizes.astype(float))
        mixtures = jnp.asarray(mixtures_of(method, sizes, evidence))
        return jnp.einsum("rgs,gs->r", weights, mixtures), coefficients_of(method, mixtures)

    trial = None
    if validation is not None:
        points, wanted = validation
        predicted = kernel_product(kernel, points, features, solved.weights)
        trial = arranged(predicted), wanted.reshape(len(points), -1).T
    weights, coefficients = jax.vmap(combine, (2, 0, 0), 1)(steps, arranged(solved.weights), trial)
    ok = solved.ok & nested & jnp.isfinite(weights).all()
    weights = (weights * jnp.where(ok, 1, jnp.nan)).reshape(n_rows, *properties)
    return Predictor(kernel, features, weights, coefficients.reshape(-1, *properties), ridge, ok, method)
