"""The molecules of the Kohn-Sham benchmarks, and the criterion that every SCF there must meet.

python -m benchmarks.common.dft_molecules    # prints their sizes
"""

import ase.io
from pyscf import df, gto

from benchmarks.common.measure import PUBLIC_DATA, print_table
from mfjax import Level, dft

BASIS = "def2-svp"
FILES = {
    "ethanol": "rmd17/ethanol_test_01.xyz",
    "uracil": "rmd17/uracil_test_01.xyz",
    "Ac-Ala3-NHMe": "md22/md22_Ac-Ala3-NHMe_5frames.xyz",
    "DHA": "md22/dha.xyz",
}
# PySCF's defaults.
ENERGY_TOLERANCE = 1e-9
GRADIENT_TOLERANCE = ENERGY_TOLERANCE**0.5


def load(name: str, frame: int = 0) -> gto.Mole:
    """Every call gives a new object. PySCF may use 12 GB, so that it too keeps its integrals in memory."""
    atoms = ase.io.read(PUBLIC_DATA / FILES[name], frame)
    geometry = list(zip(atoms.numbers.tolist(), atoms.positions.tolist(), strict=True))
    return gto.M(atom=geometry, basis=BASIS, verbose=0, max_memory=12000)


def sizes(name: str) -> list[object]:
    mol, level = load(name), Level.parse(f"pbe/{BASIS}")
    points = len(dft.mean_field(mol, level).grids.build().weights)
    return [name, mol.natm, mol.nao, df.make_auxmol(mol, level.auxbasis).nao, points]


if __name__ == "__main__":
    print_table(["molecule", "atoms", "orbitals", "auxiliary functions", "grid points"], map(sizes, FILES))
