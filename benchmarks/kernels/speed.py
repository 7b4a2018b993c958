"""An 8,192-point MFML fit and 8,000 predictions, beside mfml-4-qc. It takes about a minute."""

import io
from contextlib import redirect_stderr

import jax
import numpy as np

from benchmarks.common.kernel_problem import LENGTH_SCALE, RIDGE, fit_peer, sample, sizes
from benchmarks.common.measure import median_seconds, print_table, timed
from mfjax import multifidelity as mf

N_ROWS, N_QUERIES = 8192, 8000


def main() -> None:
    (features, labels), queries = sample(N_ROWS, seed=0), sample(N_QUERIES, seed=1)[0]
    fit = jax.jit(lambda x, y: mf.solve(mf.Matern(LENGTH_SCALE), x, y, sizes(N_ROWS), RIDGE))
    first_fit, f = timed(lambda: fit(features, labels))
    our_fit = median_seconds(lambda: fit(features, labels), repeats=3)
    first_prediction, ours = timed(lambda: f(queries))
    our_prediction = median_seconds(lambda: f(queries), repeats=3)

    with redirect_stderr(io.StringIO()):  # the peer's progress bars
        # A small problem first, so that Numba's compilation is not charged to the peer.
        fit_peer(features[:64], labels[:64]).predict(queries[:8])
        peer_fit, peer = timed(lambda: fit_peer(features, labels))
        peer_prediction, theirs = timed(lambda: peer.predict(queries))

    rows = [
        ("fit", peer_fit, our_fit, first_fit),
        ("prediction", peer_prediction, our_prediction, first_prediction),
    ]
    print_table(
        ["Step", "mfml-4-qc (s)", "mfjax (s)", "Ratio", "Compilation (s)", "Ratio with it"],
        [(step, slow, fast, slow / fast, first - fast, slow / first) for step, slow, fast, first in rows],
    )
    gap = np.abs(ours - theirs).max() / labels[:, -1].std()
    print(f"\nThe predictions differ by at most {gap:.1e} of the labels' standard deviation.")


if __name__ == "__main__":
    main()
