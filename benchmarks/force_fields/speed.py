"""The time of fits with forces and of force calls, beside sGDML and GFN2-xTB. Run nothing beside it.

python -m benchmarks.force_fields.speed [sgdml steps peptide]
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import cycle

import jax
import numpy as np
from ase import Atoms, units
from ase.calculators.calculator import Calculator
from ase.md.velocitydistribution import thermalize_momenta
from ase.md.verlet import VelocityVerlet

import mfjax
from benchmarks.common import hamiltonian_data
from benchmarks.common.force_data import drawn, errors, rmd17, sgdml_task, sgdml_trainer
from benchmarks.common.measure import CACHE, PUBLIC_DATA, median_seconds, print_table, timed
from mfjax import Dataset
from mfjax import multifidelity as mf

_STEPS = 300


def first_and_later(work: Callable[[], object], repeats: int = 3) -> list[float]:
    return [timed(work)[0], median_seconds(work, repeats)]


def sgdml() -> None:
    """Both programs get their width. sGDML's search for symmetries is not counted, and our checks are."""
    from sgdml.predict import GDMLPredict

    rows = []
    for name in ("ethanol", "uracil"):
        train, test = drawn(rmd17(name, "train"), 200, 0)[0], rmd17(name, "test")
        first, later = first_and_later(partial(mf.fit, train, descriptor="inverse-distances"), 1)
        tuned, task = mf.fit(train, descriptor="inverse-distances"), sgdml_task(train, 20)
        given = {"kernel": tuned.kernel, "length_scale": tuned.length_scale, "ridge": tuned.ridge}
        ours = first_and_later(partial(mf.fit, train, descriptor="inverse-distances", **given))[1]
        theirs = median_seconds(partial(sgdml_trainer().train, task), 3)
        rows.append(
            [
                f"{name}: fit (s)",
                ours,
                theirs,
                theirs / ours,
                f"tuned: {later:.2f}, or {first:.1f} with compilation",
            ]
        )

        peer, frames = (
            GDMLPredict(sgdml_trainer().train(task), batch_size=len(train), num_workers=0),
            cycle(test.positions),
        )
        call = jax.jit(jax.value_and_grad(tuned.potential(test[0])))
        first, ours = first_and_later(lambda call=call, frames=frames: call(next(frames)), 1000)
        theirs = median_seconds(lambda peer=peer, frames=frames: peer.predict(next(frames).ravel()), 1000)
        rows.append(
            [
                f"{name}: force call (ms)",
                1000 * ours,
                1000 * theirs,
                theirs / ours,
                f"compilation {first:.1f} s",
            ]
        )
    print_table(["", "mfjax", "sGDML", "Ratio", ""], rows)


def step_seconds(
    frame: Dataset, calculator: Calculator, also: str = "energy", steps: int = _STEPS
) -> list[float]:
    """The first step of ASE's dynamics, and the mean of those after it."""
    atoms = Atoms(*frame.frame(0), calculator=calculator)
    thermalize_momenta(atoms, temperature_K=300, rng=np.random.default_rng(0))
    dynamics = VelocityVerlet(atoms, 0.5 * units.fs)
    dynamics.attach(calculator.get_property, 1, also, atoms)
    return [timed(lambda: dynamics.run(1))[0], timed(lambda: dynamics.run(steps))[0] / steps]


def step_row(title: str, model: mf.Model, frame: Dataset, steps: int = _STEPS) -> list[object]:
    from tblite.ase import TBLite

    first, ours = step_seconds(frame, mf.Calculator(model), steps=steps)
    with_std, theirs = (
        step_seconds(frame, mf.Calculator(model), "std", 30)[1],
        step_seconds(frame, TBLite(verbosity=0), steps=steps)[1],
    )
    return [title, 1000 * ours, 1000 * theirs, theirs / ours, 1000 * with_std, first]


_STEP_HEADER = ["", "Step (ms)", "GFN2-xTB", "Ratio", "With std", "First step (s)"]


def steps() -> None:
    rows = [
        step_row(
            f"{name}, {count} frames",
            mf.fit(drawn(rmd17(name, "train"), count, 0)[0]),
            rmd17(name, "test")[0],
        )
        for name, count in (("ethanol", 50), ("ethanol", 200), ("uracil", 200))
    ]
    if (path := CACHE / "force_fields/ethanol-0.h5").exists():
        rows.append(step_row("ethanol, 1,050 frames", mf.load(path), rmd17("ethanol", "test")[0]))
    print_table(_STEP_HEADER, rows)


def peptide() -> None:
    """Ac-Ala3-NHMe: 50 frames of GFN2-xTB dynamics at 500 K, 50 fs apart, and the next 20 as the test."""
    if not (path := CACHE / "force_fields/peptide.h5").exists():
        frames = hamiltonian_data.dynamics(
            PUBLIC_DATA / "md22/md22_Ac-Ala3-NHMe_5frames.xyz", 70, apart=50, seed=0
        )
        mfjax.label(frames, "gfn2-xtb", properties="forces", output=path)
    data = mfjax.read(path, unit="eV")
    jax.clear_caches()
    seconds, model = timed(lambda: mf.fit(data[:50]))
    found = errors(
        model.predict(data[50:], extrapolate=True), model.forces(data[50:], extrapolate=True), data[50:]
    )
    print_table(["Fit, with compilation (s)", "Energy (meV)", "Forces (meV/Å)"], [[seconds, *found]])
    print_table(_STEP_HEADER, [step_row("Ac-Ala3-NHMe, 50 frames", model, data[49], 50)])


if __name__ == "__main__":
    for case in sys.argv[1:] or ("sgdml", "steps", "peptide"):
        {"sgdml": sgdml, "steps": steps, "peptide": peptide}[case]()
