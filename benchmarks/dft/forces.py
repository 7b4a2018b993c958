"""The energy and the forces at a new geometry, by `jax.value_and_grad`, beside another program.

python -m benchmarks.dft.forces [--molecules ethanol uracil Ac-Ala3-NHMe] [--functionals pbe b3lyp]
pip install pyscfad dftax
python -m benchmarks.dft.forces --peer pyscfad --molecules ethanol --functionals pbe

Each case has a process of its own, and mfjax goes first, so that the peak of memory is its own.
"""

import argparse
from importlib import import_module

import jax
import numpy as np

from benchmarks.common.dft_molecules import BASIS, ENERGY_TOLERANCE, FILES, GRADIENT_TOLERANCE, load
from benchmarks.common.measure import median_seconds, peak_gib, print_table, run_again, timed
from benchmarks.dft.peers import pyscfad_molecule, pyscfad_solver
from mfjax import Level, dft

HEADER = [
    "molecule",
    "functional",
    "peer",
    "peer (s)",
    "mfjax (s)",
    "speed-up",
    "largest difference (Eh/bohr)",
]
REPEATS = {"ethanol": (5, 3), "uracil": (3, 1)}  # of mfjax and of the peer


def by_pyscf(name: str, level: Level) -> np.ndarray:
    """Its default gradient, which is faster for leaving out the grid's motion."""
    return dft.mean_field(load(name), level).run(conv_tol=ENERGY_TOLERANCE).nuc_grad_method().kernel()


REPEATS = {"ethanol": (5, 3), "uracil": (3, 1)}  # of mfjax and of the peer


def by_pyscfad(name: str, level: Level) -> np.ndarray:
    return jax.grad(lambda mol: pyscfad_solver(mol, level).kernel())(pyscfad_molecule(name)).coords


def by_dftax(name: str, level: Level) -> np.ndarray:
    """On its own default grid, which is made as PySCF's is."""
    dftax, own = import_module("dftax"), load(name)
    mol = dftax.Molecule(own.elements, own.atom_coords(), BASIS, spherical=True)
    functional, settings = dftax.functional(level.method), {"coulomb": dftax.df(level.auxbasis)}
    result = dftax.scf(
        dftax.KS(mol, functional, **settings), e_tol=ENERGY_TOLERANCE, d_tol=GRADIENT_TOLERANCE
    )
    return -dftax.forces(mol, functional, result, **settings)


PEERS = {"PySCF": by_pyscf, "pyscfad": by_pyscfad, "dftax": by_dftax}


def energy(positions: jax.Array, system: dft.System) -> jax.Array:
    limits = {"energy_tolerance": ENERGY_TOLERANCE, "gradient_tolerance": GRADIENT_TOLERANCE}
    return dft.scf(system.at(positions), **limits).energy


def row(name: str, xc: str, peer: str) -> list:
    level, (own_repeats, repeats) = Level.parse(f"{xc}/{BASIS}"), REPEATS.get(name, (1, 1))
    arguments = load(name).atom_coords(), dft.System.from_molecule(load(name, frame=1), level)
    compiling, compiled = timed(lambda: jax.jit(jax.value_and_grad(energy)).lower(*arguments).compile())
    found = {}
    with dft.serial_blas():
        ours = median_seconds(lambda: found.update(ours=np.asarray(compiled(*arguments)[1])), own_repeats)
    peak, arguments = peak_gib(), None
    print(f"{name}, {xc}: mfjax takes {ours:.2f} s and {peak:.1f} GiB", flush=True)
    if peer != "PySCF":  # it compiles too
        PEERS[peer](name, level)
    theirs = median_seconds(lambda: found.update(theirs=np.asarray(PEERS[peer](name, level))), repeats)
    difference = float(np.abs(found["ours"] - found["theirs"]).max())
    return [name, xc, peer, theirs, ours, theirs / ours, difference, compiling, peak]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--molecules", nargs="+", choices=list(FILES)[:3], default=list(FILES)[:3])
    parser.add_argument("--functionals", nargs="+", default=["pbe", "b3lyp"])
    parser.add_argument("--peer", choices=list(PEERS), default="PySCF")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    cases = [(name, xc) for name in options.molecules for xc in options.functionals]
    if len(cases) == 1:
        print_table([*HEADER, "compile (s)", "peak (GiB)"], [row(*cases[0], options.peer)])
    else:
        for name, xc in cases:
            run_again("--molecules", name, "--functionals", xc, "--peer", options.peer)


if __name__ == "__main__":
    main()
