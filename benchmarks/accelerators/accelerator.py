"""The largest kernel fit, Fock builds and training steps on JAX's first device, checked against a CPU.

python -m benchmarks.accelerators.accelerator # prepares, then runs
python -m benchmarks.accelerators.accelerator --prepare cases.npz --platform cuda  # needs no accelerator
python -m benchmarks.accelerators.accelerator --cases cases.npz  # needs no PySCF

`--points` sets the size of the fit. Its dense peer needs 24 n² bytes, which is 24 GiB for the default.
"""

import argparse
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from benchmarks.common.kernel_problem import LENGTH_SCALE, RIDGE, sample, sizes
from benchmarks.common.measure import median_seconds, print_table, run_again, timed
from mfjax import multifidelity as mf

KERNEL = mf.Matern(LENGTH_SCALE)
_ROWS_CHECKED = 256


def tiled(x: jax.Array, y: jax.Array) -> jax.Array:
    return mf.solve(KERNEL, x, y, sizes(len(x)), RIDGE).weights


def dense(x: jax.Array, y: jax.Array) -> jax.Array:
    """The same model from the whole matrix and the device's own Cholesky."""
    lower = jax.lax.linalg.cholesky(KERNEL.matrix(x, x) + RIDGE * jnp.eye(len(x)), symmetrize_input=False)
    dearest = (np.arange(len(x))[:, None] < np.array([sizes(len(x))])).sum(axis=1) - 1
    halves = solve_triangular(lower, y, lower=True)[np.arange(len(x)), dearest]
    return solve_triangular(lower, halves, lower=True, trans="T")


def fits(n_rows: int) -> None:
    """The model interpolates its target labels, so NumPy can check the weights without a factor."""
    (x, y), rows = sample(n_rows, seed=0), []
    checked = slice(min(_ROWS_CHECKED, sizes(n_rows)[-1]))
    scaled = np.array([np.linalg.norm(x - row, axis=1) for row in x[checked]]) * 3**0.5 / LENGTH_SCALE
    arguments = jax.device_put((x, y))
    for fit in (tiled, dense):
        compilation, compiled = timed(lambda fit=fit: jax.jit(fit).lower(*arguments).compile())
        weights = np.asarray(compiled(*arguments))
        seconds = timed(lambda compiled=compiled: compiled(*arguments))[0]
        fitted = (1 + scaled) * np.exp(-scaled) @ weights + RIDGE * weights[checked]
        error = np.abs(fitted - y[checked, -1]).max() / y[:, -1].std()
        assert error < 1e-5, f"The {fit.__name__} fit is wrong by {error}."
        rows.append([fit.__name__, seconds, compilation, error])
    print_table([f"Fit of {n_rows} points", "Time (s)", "Compilation (s)", "Error / spread"], rows)
    print(f"The tiled fit is {rows[1][1] / rows[0][1]:.2f} times as fast as the dense one.\n")


def prepared(path: Path) -> None:
    stored, rows = np.load(path), []
    for name in stored["names"].tolist():
        program = jax.export.deserialize(bytearray(stored[f"{name}/program"].tobytes()))
        arguments = jax.device_put([stored[f"{name}/{index}"] for index in range(len(program.in_avals))])
        compilation, compiled = timed(lambda p=program, a=arguments: jax.jit(p.call).lower(*a).compile())
        expected = stored[f"{name}/expected"]
        error = np.linalg.norm(compiled(*arguments) - expected) / np.linalg.norm(expected)
        assert error < stored[f"{name}/tolerance"], f"{name} is wrong by {error}."
        seconds = median_seconds(lambda c=compiled, a=arguments: c(*a), repeats=11)
        rows.append([name, 1 / seconds, compilation, error])
    print_table(["Ethanol, def2-SVP", "Calls per second", "Compilation (s)", "Relative to the CPU's"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prepare", type=Path, help="only write the cases to this file")
    parser.add_argument("--platform", choices=["cpu", "cuda", "rocm"], default="cuda", help="to prepare for")
    parser.add_argument("--cases", type=Path, help="what --prepare wrote")
    parser.add_argument("--points", type=int, default=32768)
    options = parser.parse_args()
    if options.prepare:
        from benchmarks.accelerators.cases import prepare

        return prepare(options.prepare, options.platform)
    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}\n")
    with tempfile.TemporaryDirectory() as folder:
        cases = options.cases or Path(folder) / "cases.npz"
        if not options.cases:
            platform = jax.export.default_export_platform()
            run_again("--prepare", cases, "--platform", platform, JAX_PLATFORMS="cpu")
        prepared(cases)
    print()
    return fits(options.points)


if __name__ == "__main__":
    main()
