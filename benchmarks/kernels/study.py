"""One draw of a whole study beside its largest fit, and beside mfml-4-qc. It takes about eight minutes."""

import io
from contextlib import redirect_stderr

import jax
import numpy as np
from mfml_qc.krr import KRR

from benchmarks.common.kernel_problem import LENGTH_SCALE, N_LEVELS, RIDGE, fit_peer, frames, sample, sizes
from benchmarks.common.measure import median_seconds, print_table, timed
from mfjax import multifidelity as mf

N_ROWS, N_TESTS, N_VALIDATION = 8192, 8000, 1000
TARGET_SIZES = 2 ** np.arange(1, 10)
METHODS = ["krr", "delta", "mfml", "o-mfml", "mf-delta", "o-mf-delta"]


def peer_curves(train: tuple, test: tuple, validation: tuple, target_sizes: np.ndarray) -> list[float]:
    """Every model's MAE. A trained MFML model is used for its o- form as well."""
    (x, y), errors = train, []
    for n in target_sizes.tolist():
        for baseline in (None, *range(N_LEVELS - 1)):
            known, wanted = (v[:, -1] - (0 if baseline is None else v[:, baseline]) for v in (y, test[1]))
            model = KRR(kernel_type="matern", sigma=LENGTH_SCALE, reg=RIDGE)
            model.train(x[:n], known[:n])
            errors.append(np.abs(model.predict(test[0]) - wanted).mean())
        for delta in (0, 1):
            known, wanted, held = (v - delta * v[:, :1] for v in (y, test[1], validation[1]))
            for low in range(delta, N_LEVELS - 1):
                model = fit_peer(x[: n << (N_LEVELS - 1 - low)], known[:, low:])
                for options in ({}, {"X_val": validation[0], "y_val": held[:, -1], "optimiser": "OLS"}):
                    errors.append(np.abs(model.predict(test[0], **options) - wanted[:, -1]).mean())
    return errors


def main() -> None:
    shapes = [(N_ROWS, 0), (N_TESTS, 1), (N_VALIDATION, 2)]
    sets, arrays = [frames(*shape) for shape in shapes], [sample(*shape) for shape in shapes]

    def study() -> mf.Study:
        return mf.curves(*sets, preset="paper", methods=METHODS, sizes=TARGET_SIZES, draws=1)

    first, result = timed(study)
    whole = median_seconds(study, repeats=3)
    fit = jax.jit(lambda x, y: mf.solve(mf.Matern(LENGTH_SCALE), x, y, sizes(N_ROWS), RIDGE))
    f, queries = fit(*arrays[0]), np.concatenate([arrays[1][0], arrays[2][0]])
    f(queries).block_until_ready()
    one = median_seconds(lambda: fit(*arrays[0]), repeats=3) + median_seconds(lambda: f(queries), repeats=3)
    with redirect_stderr(io.StringIO()):  # the peer's progress bars
        peer_curves(*((x[:64], y[:64]) for x, y in arrays), TARGET_SIZES[:1])  # Numba compiles
        peer, errors = timed(lambda: peer_curves(*arrays, TARGET_SIZES))
    assert len(errors) == len(result.table)
    print_table(
        [
            "Models",
            "Study (s)",
            "Compilation (s)",
            "One fit and pass (s)",
            "Ratio",
            "mfml-4-qc (s)",
            "Ratio",
        ],
        [(len(errors), whole, first - whole, one, whole / one, peer, peer / whole)],
    )


if __name__ == "__main__":
    main()
