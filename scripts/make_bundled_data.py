"""Make the data that ships in mfjax/data/bundled, with `mfjax label`.

Run `python scripts/make_bundled_data.py`. It carries on where it stopped; delete the files to start anew.
"""

import subprocess
import sys
import tempfile
from itertools import chain
from pathlib import Path

import ase.build
import ase.io
import numpy as np
from ase import Atoms
from pyscf import dft, gto
from pyscf.data import nist
from pyscf.hessian import thermo

BUNDLED = Path(__file__).resolve().parents[1] / "mfjax" / "data" / "bundled"
MOLECULES = {"formaldehyde": "H2CO", "ammonia": "NH3", "water": "H2O"}
BASES = ("sto-3g", "3-21g", "6-31g", "def2-svp", "def2-tzvp")
PROPERTIES = "excitation_1,excitation_2,electronic_dipole"
# Frames per molecule. Training sets halve with each larger basis, down to 16 per molecule.
SPLITS = {"train": 256, "validation": 12, "test": 24}


def wigner_frames(name: str, count: int, seed: int) -> list[Atoms]:
    """Geometries from the harmonic ground state's distribution, as in the WS22 set behind QeMFi.

    The modes are B3LYP/6-31G's at ASE's G2 geometry.
    """
    atoms = ase.build.molecule(MOLECULES[name])
    mol = gto.M(
        atom=list(zip(atoms.get_chemical_symbols(), atoms.positions, strict=True)), basis="6-31g", verbose=0
    )
    modes = thermo.harmonic_analysis(mol, dft.RKS(mol, xc="b3lyp").run().Hessian().kernel())
    frequencies = modes["freq_wavenumber"] / nist.HARTREE2WAVENUMBER
    widths = nist.BOHR / np.sqrt(2 * frequencies * nist.AMU2AU)
    amplitudes = np.random.default_rng(seed).normal(size=(count, len(widths))) * widths
    shifts = np.einsum("fm,max->fax", amplitudes, modes["norm_mode"])
    return [
        Atoms(atoms.numbers, atoms.positions + shift, info={"id": f"{name}-{seed}-{index}"})
        for index, shift in enumerate(shifts)
    ]


def label(frames: list[Atoms], name: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "frames.xyz"
        ase.io.write(path, frames)
        # Normal modes differ in their last digits between runs, so an existing file supplies its own frames.
        source = BUNDLED / name if (BUNDLED / name).exists() else path
        command = ["label", source, "--in-order", "--grid-level", "1", *options, "-o", BUNDLED / name]
        subprocess.run([sys.executable, "-m", "mfjax", *command], check=True)


def main() -> None:
    # The first 50 frames test the network. It trains on the others, which have no labels.
    water = ["--level", "pbe/def2-svp:50", "--auxbasis", "def2-universal-jfit", "--hamiltonian"]
    label(wigner_frames("water", 1050, seed=0), "water.h5", *water)

    pools = [wigner_frames(name, sum(SPLITS.values()), seed) for seed, name in enumerate(MOLECULES, start=1)]
    # Taking turns puts the molecules into every subset in equal numbers.
    frames = list(chain.from_iterable(zip(*pools, strict=True)))
    for split, count in SPLITS.items():
        size = count * len(MOLECULES)
        part, frames = frames[:size], frames[size:]
        levels = [
            f"--level=cam-b3lyp/{basis}:{size >> step if split == 'train' else size}"
            for step, basis in enumerate(BASES)
        ]
        label(part, f"multifidelity_{split}.h5", *levels, "--property", PROPERTIES)


if __name__ == "__main__":
    main()
