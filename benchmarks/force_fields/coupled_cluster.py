"""Coupled-cluster force fields from few labels: ethanol's forces, its dynamics, and formaldehyde's modes.

python -m benchmarks.force_fields.coupled_cluster [ethanol dynamics formaldehyde]

Ethanol's 50 CCSD(T) frames are not among rMD17's, so their PBE labels are computed here, at rMD17's level.
"""

import sys
from functools import partial

import jax
import numpy as np
from ase import Atoms, units
from ase.md.langevin import Langevin
from ase.md.velocitydistribution import thermalize_momenta
from ase.md.verlet import VelocityVerlet
from ase.optimize import BFGS
from ase.vibrations import VibrationsData

import mfjax
from benchmarks.common import force_data
from benchmarks.common.force_data import drawn, errors, labelled, rmd17
from benchmarks.common.measure import CACHE, kept, print_table
from mfjax import multifidelity as mf
from mfjax.multifidelity.descriptors.bonds import reduced_lengths

FOLDER, DRAWS = CACHE / "force_fields", range(3)
KELVIN, DURATION, RUNS = 500, 10_000 * units.fs, 10
H2CO_SIZES = (512, 128, 16)


def ethanol_model(seed: int) -> mf.Model:
    if not (path := FOLDER / f"ethanol-{seed}.h5").exists():
        dear, cheap = drawn(force_data.coupled_cluster_ethanol(), 50, seed)[0], rmd17("ethanol", "train")
        options = {
            "properties": "forces",
            "auxbasis": "def2-universal-jfit",
            "output": FOLDER / f"pbe-{seed}.h5",
        }
        own = mfjax.label(dear.bare(), "pbe/def2-svp", **options).labels["energy"].to("eV")
        parts = own, cheap.labels["energy"], dear.labels["energy"]
        energies, forces = ([getattr(part, name)[:, 0] for part in parts] for name in ("values", "forces"))
        levels = {
            "PBE": (np.concatenate(energies[:2]), np.concatenate(forces[:2])),
            "CCSD(T)": tuple(np.concatenate([x[2], np.nan * x[1]]) for x in (energies, forces)),
        }
        mf.fit(labelled(dear.numbers[0], np.concatenate([dear.positions, cheap.positions]), levels)).save(
            path
        )
    return mf.load(path)


def ethanol() -> None:
    def score(seed: int) -> list[float]:
        train, test = drawn(force_data.coupled_cluster_ethanol(), 50, seed)
        models = ethanol_model(seed), mf.fit(train)
        return [x for m in models for x in errors(m.predict(test), m.forces(test), test)]

    found = [kept(FOLDER / f"ethanol-{seed}.json", partial(score, seed)) for seed in DRAWS]
    header = ["Draw", "Energy (meV)", "Forces (meV/Å)", "without PBE: energy", "forces"]
    print_table(
        header,
        [*([seed, *row] for seed, row in enumerate(found)), ["mean", *np.mean(found, axis=0).tolist()]],
    )


def dynamics() -> None:
    """The calculator would stop a run that left its data. The last run has no thermostat."""
    model, starts = ethanol_model(0), rmd17("ethanol", "test")
    bonded = reduced_lengths(starts[0], 9)[0] < 1.25

    def run(seed: int) -> list[float]:
        atoms, random = (
            Atoms(*starts.frame(seed), calculator=mf.Calculator(model)),
            np.random.default_rng(seed),
        )
        thermalize_momenta(atoms, temperature_K=KELVIN, rng=random)
        thermostat = partial(
            Langevin, temperature_K=KELVIN, friction=0.01 / units.fs, fixcm=False, rng=random
        )
        method, step = (thermostat, units.fs) if seed < RUNS else (VelocityVerlet, units.fs / 2)
        steps = method(atoms, step).irun(round(DURATION / step))
        seen = [(atoms.get_positions(), atoms.get_total_energy(), atoms.get_temperature()) for _ in steps]
        positions, energies, kelvins = map(np.array, zip(*seen, strict=True))
        longest = reduced_lengths(mfjax.Dataset.from_frames(atoms.numbers, positions), 9)[:, bonded].max()
        drift = energies[-1000:].mean() - energies[:1000].mean()
        return [float(x) for x in (kelvins.mean(), longest, 1000 * energies.std(), 1000 * drift)]

    rows = [[seed, *kept(FOLDER / f"dynamics-{seed}.json", partial(run, seed))] for seed in range(RUNS + 1)]
    print_table(
        [
            "Run",
            "Mean K",
            "Longest bond over covalent radii",
            "Spread of the total energy (meV)",
            "Drift (meV)",
        ],
        rows,
    )


def frequencies(model: mf.Model, start: Atoms) -> list[float]:
    atoms = Atoms(start, calculator=mf.Calculator(model))
    BFGS(atoms, logfile=None).run(1e-4)
    hessian = np.asarray(jax.jit(jax.hessian(model.potential(atoms)))(atoms.positions))
    return VibrationsData(atoms, hessian).get_frequencies()[6:].real.tolist()


def formaldehyde() -> None:
    data = force_data.formaldehyde()
    start = Atoms(*data.frame(int(data.labels["energy"].values[:, -1].argmin())))

    def modes(name: str, **options: object) -> np.ndarray:
        return np.array(
            kept(FOLDER / f"h2co-{name}.json", lambda: frequencies(mf.fit(data, **options), start))
        )

    reference = modes("reference", method="krr", sizes=(1000,) * 3, seed=99)
    rows = [["1,000 CCSD(T) frames", *(f"{x:.1f}" for x in reference)]]
    for method, sizes in {"cokriging": H2CO_SIZES, "krr": H2CO_SIZES[-1:] * 3}.items():
        misses = [
            np.abs(modes(f"{method}-{s}", method=method, sizes=sizes, seed=s) - reference) for s in DRAWS
        ]
        rows += [
            [f"{method}, mean miss", *np.mean(misses, axis=0).tolist()],
            ["largest", *np.max(misses, axis=0).tolist()],
        ]
    print_table(["cm⁻¹", *(f"mode {i}" for i in range(1, 7))], rows)


if __name__ == "__main__":
    for case in sys.argv[1:] or ("ethanol", "dynamics", "formaldehyde"):
        {"ethanol": ethanol, "dynamics": dynamics, "formaldehyde": formaldehyde}[case]()
