"""Ten times the paper's cheapest level, on inducing points: ethanol from GFN2-xTB to rMD17's PBE.

python -m benchmarks.kernels.inducing labels     # 7 CPU minutes of dynamics, kept under cache/; needs tblite
python -m benchmarks.kernels.inducing [exact small large]

Each fit runs in a process of its own, and its time includes the checks, tuning and all compilation.
"""

import sys

import jax
import numpy as np
from ase import units
from ase.data import atomic_masses

import mfjax
from benchmarks.common.measure import CACHE, PUBLIC_DATA, peak_gib, print_table, run_again, timed
from mfjax import Dataset, Labels
from mfjax import multifidelity as mf

FITS = {"exact": (32_768, None), "small": (32_768, 3072), "large": (327_680, 3072)}
TRAJECTORIES, STEPS, WARM_UP, KELVIN = 64, 5120, 100, 500
FOLDER, KCAL = CACHE / "xtb", units.kcal / units.mol


def xtb(frames: Dataset, steps: int, seed: int) -> np.ndarray:
    """Positions and the energy in eV, a row for each frame. With `steps`, for dynamics from the first."""
    from tblite.interface import Calculator

    (numbers, positions), random = frames.frame(0), np.random.default_rng(seed)
    calculator, result, rows = Calculator("GFN2-xTB", numbers, positions / units.Bohr), None, []
    calculator.set("verbosity", 0)
    masses, kept = atomic_masses[numbers][:, None], np.exp(-1 / 200)  # Langevin, in steps of 1 fs
    thermal = np.sqrt(units.kB * KELVIN / masses)
    velocities = thermal * random.normal(size=positions.shape)
    for row in range(steps or len(frames)):
        positions = positions + units.fs * velocities if steps else frames.positions[row]
        calculator.update(positions / units.Bohr)
        result = calculator.singlepoint(result)
        rows.append(np.append(positions, result.get("energy") * units.Hartree))
        velocities -= units.fs * result.get("gradient") * units.Hartree / units.Bohr / masses
        velocities = kept * velocities + np.sqrt(1 - kept**2) * thermal * random.normal(size=positions.shape)
    return np.array(rows)


def cached(name: str, frames: Dataset, steps: int = 0, seed: int = 0) -> np.ndarray:
    if not (path := FOLDER / f"{name}.npy").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(FOLDER / "unfinished.npy", xtb(frames, steps, seed))
        (FOLDER / "unfinished.npy").replace(path)
    return np.load(path)


def sets() -> tuple[Dataset, Dataset]:
    """rMD17's 1,000 training frames at both levels, then dynamics at GFN2-xTB; and its 1,000 test frames."""
    found = []
    for part in ("train", "test"):
        known = mfjax.read(PUBLIC_DATA / f"rmd17/ethanol_{part}_01.xyz", levels="Energy")
        runs = range(TRAJECTORIES * (part == "train"))
        moving = [cached(f"run{run}", known[run], WARM_UP + STEPS, run)[WARM_UP:] for run in runs]
        rows = np.concatenate([cached(part, known), *moving])
        dear = np.pad(
            known.labels["energy"].values[:, 0], (0, len(rows) - len(known)), constant_values=np.nan
        )
        labels = Labels.from_array(
            np.column_stack([rows[:, -1], dear]) / KCAL, ["xTB", "PBE"], unit="kcal/mol"
        )
        frames = Dataset.from_frames(known.numbers[0], rows[:, :-1].reshape(len(rows), -1, 3))
        found.append(frames.with_labels("energy", labels))
    return found[0], found[1]


def run(name: str) -> None:
    (count, inducing), (train, test) = FITS[name], sets()
    drawn = np.random.default_rng(0).permutation(len(train) - 1000)[: count - 1000]
    train = train[np.concatenate([np.arange(1000), 1000 + np.sort(drawn)])]
    seconds, model = timed(lambda: mf.fit(train, inducing=inducing))
    print(model, file=sys.stderr)
    error = np.abs(model.predict(test) - test.labels["energy"].values[:, -1]).mean()
    print(f"| {count} | {inducing or 'exact'} | {seconds:.0f} | {peak_gib():.2f} | {error:.4f} |", end="")
    print(f" {model.error:.4f} | {model.approximation_error:.4f} |")


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    if sys.argv[1:] == ["labels"]:
        print(*sets(), sep="\n")
    elif len(sys.argv) == 2:
        run(sys.argv[1])
    else:
        errors = ["MAE (kcal/mol)", "model.error", "approximation_error"]
        print_table(["xTB labels", "Inducing points", "Fit (s)", "Peak (GiB)", *errors], [])
        for case in sys.argv[1:] or FITS:
            run_again(case)
