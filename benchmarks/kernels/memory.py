"""Peak memory of the whole process, for the paper's largest fit, a gradient through a fit, or prediction.

python -m benchmarks.kernels.memory largest     # 32,768 points; about two minutes
python -m benchmarks.kernels.memory gradient    # 8,192 points
python -m benchmarks.kernels.memory stream      # one million predictions
"""

import argparse
import threading

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from benchmarks.common.kernel_problem import LENGTH_SCALE, RIDGE, frames, sample, sizes
from benchmarks.common.measure import median_seconds, peak_gib, print_table, timed
from mfjax import multifidelity as mf


def largest(n_rows: int = 32768) -> None:
    (features, labels), (queries, truth) = sample(n_rows, seed=0), sample(1000, seed=1)
    fit = jax.jit(lambda x, y: mf.solve(mf.Matern(LENGTH_SCALE), x, y, sizes(n_rows), RIDGE))
    compilation, compiled = timed(lambda: fit.lower(features, labels).compile())
    seconds, f = timed(lambda: compiled(features, labels))
    peak, error = peak_gib(), float(np.abs(f(queries) - truth[:, -1]).mean() / truth[:, -1].std())
    square, product = jnp.ones((4096, 4096)), jax.jit(jnp.matmul)
    product(square, square).block_until_ready()
    rate = 2 * len(square) ** 3 / median_seconds(lambda: product(square, square), repeats=3)
    ideal = n_rows**3 / 3 / rate
    print_table(
        [
            "Points",
            "Peak (GiB)",
            "Compilation (s)",
            "Fit (s)",
            "n³/3 as matrix products (s)",
            "Ratio",
            "MAE / spread",
        ],
        [(n_rows, peak, compilation, seconds, ideal, seconds / ideal, error)],
    )


def gradient(n_rows: int = 8192) -> None:
    (features, labels), (queries, truth) = sample(n_rows, seed=0), sample(1000, seed=1)

    def loss(length_scale: jax.Array, ridge: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        f = mf.solve(mf.Matern(length_scale), x, y, sizes(n_rows), ridge)
        return jnp.mean((f(queries) - truth[:, -1]) ** 2)

    arguments = (LENGTH_SCALE, RIDGE, features, labels)
    slope = jax.jit(jax.grad(loss, argnums=(0, 1, 2, 3)))
    compilation, compiled = timed(lambda: slope.lower(*arguments).compile())
    seconds, slopes = timed(lambda: compiled(*arguments))
    peak, value = peak_gib(), jax.jit(loss)
    difference = (value(LENGTH_SCALE + 1, *arguments[1:]) - value(LENGTH_SCALE - 1, *arguments[1:])) / 2
    assert all(np.isfinite(part).all() for part in slopes)
    print_table(
        ["Points", "Peak (GiB)", "Compilation (s)", "Gradient (s)", "dL/dσ", "Finite difference"],
        [(n_rows, peak, compilation, seconds, float(slopes[0]), float(difference))],
    )


def stream(n_rows: int = 1024) -> None:
    """What `Model.predict` holds beyond its input, its checks and descriptor included."""
    model = mf.fit(frames(n_rows, seed=0), preset="paper", sizes=sizes(n_rows))
    queries, process, rows = frames(1_000_000, seed=1).without_labels(), psutil.Process(), []
    model.predict(queries[:4096])
    for count in (10_000, 100_000, 1_000_000):
        part, done, seen = queries[:count], threading.Event(), []

        def watch(done: threading.Event = done, seen: list[int] = seen) -> None:
            while not done.wait(0.005):
                seen.append(process.memory_info().rss)

        before = process.memory_info().rss
        threading.Thread(target=watch).start()
        seconds = timed(lambda part=part: model.predict(part))[0]
        done.set()
        rows.append((count, (max(seen) - before) / 2**20, count * 253 * 8 / 2**20, seconds))
    print_table(["Predictions", "Memory added (MiB)", "Their features at once (MiB)", "Time (s)"], rows)


if __name__ == "__main__":
    cases = {"largest": largest, "gradient": gradient, "stream": stream}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    cases[parser.parse_args().case]()
