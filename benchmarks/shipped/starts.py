"""A converged SCF from a shipped network, beside the same without it and beside PySCF's own starts.

python -m benchmarks.shipped.starts [--rows uracil drug Ac-Ala3-NHMe] [--levels pbe/def2-svp ...]

This one is timed: run nothing beside it. Each way starts from a new molecule and pays for its prediction,
but not for compilation. The previous step is the same molecule half a femtosecond earlier, at 300 K.
"""

from itertools import product
from typing import Any

import numpy as np
from ase import data, units
from pyscf import gto

from benchmarks.common import dft_molecules, organic_molecules
from benchmarks.common.dft_molecules import BASIS, ENERGY_TOLERANCE, GRADIENT_TOLERANCE
from benchmarks.common.hamiltonian_runs import parser
from benchmarks.common.measure import print_table, timed
from mfjax import dft, hamiltonian
from mfjax.hamiltonian import Network

DRUG_ATOMS = 30


def molecule(name: str) -> gto.Mole:
    if name != "drug":
        return dft_molecules.load(name)
    frames = organic_molecules.held_out("conformers", 10**6)
    return dft.molecule(frames, int(np.abs(frames.n_atoms - DRUG_ATOMS).argmin()), BASIS).set(
        max_memory=12000
    )


def one_step_back(mol: gto.Mole) -> gto.Mole:
    speeds = np.sqrt(300 * units.kB / data.atomic_masses[mol.atom_charges()])[:, None]
    step = 0.5 * units.fs * speeds * np.random.default_rng(0).standard_normal((mol.natm, 3))
    return mol.set_geom_(mol.atom_coords("angstrom") - step, inplace=False)


def row(name: str, net: Network) -> dict[str, Any]:
    def ours(mol: gto.Mole, network: Network | None, cycles: int = 100) -> dft.Solution:
        limits = {"energy_tolerance": ENERGY_TOLERANCE, "gradient_tolerance": GRADIENT_TOLERANCE}
        return dft.scf(dft.System.from_molecule(mol, net.level), network=network, max_cycles=cycles, **limits)

    def theirs(start: np.ndarray | None) -> Any:
        return dft.mean_field(molecule(name), net.level).run(start, conv_tol=ENERGY_TOLERANCE)

    mol = molecule(name)
    previous = np.asarray(ours(one_step_back(mol), None).density)
    ours(mol, net, cycles=1), net.initial_guess(mol)
    found = {
        "PySCF from MINAO": timed(lambda: theirs(None)),
        "from the previous step": timed(lambda: theirs(previous)),
        "from initial_guess": timed(lambda: theirs(net.initial_guess(mol))),
        "dft.scf": timed(lambda: ours(mol, None)),
        "from the network": timed(lambda: ours(mol, net)),
    }
    assert all(result.converged for _, result in found.values())
    peer = found["PySCF from MINAO"][0]
    cells = {
        way: f"{seconds:.3g} s, {int(x.cycles)} cycles, {peer / seconds:.3g}×"
        for way, (seconds, x) in found.items()
    }
    print(name, net.level.name, cells, flush=True)
    return {"molecule": f"{name}, {mol.natm} atoms", "level": net.level.name} | cells


def main() -> None:
    arguments = parser(__doc__, ["uracil", "drug", "Ac-Ala3-NHMe"])
    arguments.add_argument(
        "--levels", nargs="+", choices=hamiltonian.PRETRAINED, default=hamiltonian.PRETRAINED
    )
    options = arguments.parse_args()
    rows = [row(name, hamiltonian.pretrained(level)) for level, name in product(options.levels, options.rows)]
    print_table(list(rows[0]), [list(cells.values()) for cells in rows])


if __name__ == "__main__":
    main()
