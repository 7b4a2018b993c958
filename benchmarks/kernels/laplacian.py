"""The Laplacian kernel between two sets of 1,024 frames, beside qmllib and mfml-4-qc."""

import jax
import numpy as np
from mfml_qc.krr import laplacian_kernel_asymmetric
from qmllib.kernels import laplacian_kernel

from benchmarks.common import kernel_data
from benchmarks.common.kernel_problem import sample
from benchmarks.common.measure import median_seconds, print_table, timed
from mfjax import multifidelity as mf

N_ROWS, LENGTH_SCALE = 1024, 400.0


def compare(name: str, features: np.ndarray, repeats: int) -> list[object]:
    x, y = np.split(features, 2)
    ours = jax.jit(lambda x, y: mf.Laplacian(LENGTH_SCALE).matrix(x, y))
    compilation, compiled = timed(lambda: ours.lower(x, y).compile())
    arrays = jax.device_put((x, y))
    np.testing.assert_allclose(
        compiled(*arrays)[:8], laplacian_kernel_asymmetric(y, x[:8], LENGTH_SCALE), rtol=1e-12
    )
    seconds = median_seconds(lambda: compiled(*arrays), repeats)
    peers = [
        median_seconds(lambda peer=peer: peer(x, y, LENGTH_SCALE), repeats)
        for peer in (laplacian_kernel, laplacian_kernel_asymmetric)
    ]
    return [name, x.shape[1], *peers, seconds, min(peers) / seconds, compilation]


if __name__ == "__main__":
    pool = kernel_data.qm7b().pool
    slatm = mf.DESCRIPTORS["slatm"].covering(pool).describe(pool[: 2 * N_ROWS])
    rows = [compare("Coulomb", sample(2 * N_ROWS, seed=0)[0], 21), compare("SLATM", slatm, 1)]
    print_table(
        ["", "Features", "qmllib (s)", "mfml-4-qc (s)", "mfjax (s)", "Ratio", "Compilation (s)"], rows
    )
