"""How the network's time grows with a molecule's size, beside the diagonalisation of its prediction.

python -m benchmarks.hamiltonian.growth
"""

from functools import partial

import jax
import numpy as np
import scipy.linalg

from benchmarks.common.measure import median_seconds, print_table, timed
from mfjax import Dataset
from mfjax.dft.boundary.meanfield import molecule
from mfjax.hamiltonian.equivariant.correction import Correction, Padding, correction
from mfjax.hamiltonian.equivariant.layers import Sizes
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.inputs.checks import count_neighbours

BASIS = "def2-svp"


def alkane(carbons: int) -> Dataset:
    """A straight chain."""
    places = np.arange(carbons)
    side = np.outer((-1.0) ** places, [0, 1, 0])
    chain = np.outer(1.27 * places, [1, 0, 0]) + 0.43 * side
    wings = [chain + 0.63 * side + [0, 0, z] for z in (0.89, -0.89)]
    ends = chain[[0, -1]] + np.outer([-0.9, 0.9], [1, 0, 0]) - 0.61 * side[[0, -1]]
    return Dataset.from_frames([6] * carbons + [1] * (2 * carbons + 2), [np.vstack([chain, *wings, ends])])


def row(carbons: int) -> list[object]:
    data = alkane(carbons)
    mol, layout = molecule(data, 0, BASIS), Layout.for_basis(BASIS, [data])
    padding = Padding(int(mol.nao), int(count_neighbours(data, layout.cutoff)[0]))
    model = Correction.untrained(layout, BASIS, Sizes(), seed=0, loop=False)
    call = partial(correction, model, data.batch(0), padding)
    first, seconds = timed(call)[0], median_seconds(call, 3)
    matrices = mol.intor("int1e_kin"), mol.intor("int1e_ovlp")
    solving = median_seconds(lambda: scipy.linalg.eigh(*matrices), 3)
    return [
        mol.natm,
        padding.orbitals,
        1e3 * seconds,
        1e3 * seconds / mol.natm,
        seconds / solving,
        first - seconds,
    ]


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    header = ["atoms", "orbitals", "network (ms)", "per atom (ms)", "network / eigh", "compile (s)"]
    print_table(header, map(row, (16, 32, 64)))
