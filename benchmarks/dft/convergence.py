"""`dft.scf` with its inner loop beside plain DIIS, on anions, stretched bonds, small gaps and heavier atoms.

python -m benchmarks.dft.convergence [--functionals pbe b3lyp r2scan] [--each]
"""

import argparse

import jax
import numpy as np
from ase.build import molecule
from pyscf import gto

from benchmarks.common.measure import print_table
from mfjax import Level, dft

BASIS, DIFFUSE = "6-31g", "6-31+g"


def g2(name: str, charge: int = 0, basis: str = BASIS, stretch: float = 1, twist: float = 0) -> gto.Mole:
    atoms = molecule(name)
    if twist:
        atoms.rotate_dihedral(2, 0, 1, 4, twist, indices=[4, 5])
    geometry = list(zip(atoms.numbers.tolist(), stretch * atoms.positions, strict=True))
    return gto.M(atom=geometry, basis=basis, charge=charge, verbose=0)


def cases() -> dict[str, dict[str, gto.Mole]]:
    stretched = [
        (name, by) for name in ("N2", "H2O", "LiF", "F2", "CO", "HF") for by in (1.3, 1.6, 2, 2.5, 3)
    ]
    return {
        "ordinary": {
            name: g2(name) for name in ("H2O", "H2CO", "C2H4", "SO2", "CH3Cl", "PH3", "NaCl", "CO2")
        },
        "anions": {
            f"{name}-": g2(name, -1, DIFFUSE)
            for name in ("OH", "CN", "NH2", "NO2", "SH", "CH3O", "ClO", "CH3")
        },
        "stretched bonds": {f"{name} × {by}": g2(name, stretch=by) for name, by in stretched},
        "small gaps": {name: g2(name) for name in ("O3", "O2", "CH2_s1A1d", "SiH2_s1A1d", "Li2", "Na2", "S2")}
        | {f"C2H4 at {angle}°": g2("C2H4", twist=angle) for angle in (60, 75, 85, 90)}
        | {"C2": gto.M(atom="C 0 0 0; C 0 0 1.25", basis=BASIS, verbose=0)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functionals", nargs="+", default=["pbe", "b3lyp", "r2scan"])
    parser.add_argument("--each", action="store_true", help="print every molecule's solutions too")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    groups, rows = cases(), []
    for functional in options.functionals:
        level = Level.parse(f"{functional}/{BASIS}", grid_level=2)
        shape = dft.Shape.covering(
            dft.Shape.of(mol, level) for mols in groups.values() for mol in mols.values()
        )
        for group, mols in groups.items():
            found = []
            for name, mol in mols.items():
                system = dft.System.from_molecule(mol, level, shape=shape)
                pair = [dft.scf(system, inner_loop=wanted) for wanted in (False, True)]
                found.append([[solution.converged, solution.builds, solution.energy] for solution in pair])
                if options.each:
                    print(name, *pair, sep="\n  ", flush=True)
            converged, builds, energies = np.transpose(np.array(found, float), (2, 0, 1))
            both = converged.all(axis=1)
            lost = int((converged[:, 0] > converged[:, 1]).sum())
            counts = [len(mols), *converged.sum(axis=0).astype(int), lost]
            rows.append(
                [functional, group, *counts, *builds[both].mean(axis=0), np.ptp(energies[both], axis=1).max()]
            )
    header = ["", "", "molecules", "converged, plain", "with the loop", "plain alone"]
    print_table([*header, "builds, plain", "with the loop", "largest difference (Eh)"], rows)


if __name__ == "__main__":
    main()
