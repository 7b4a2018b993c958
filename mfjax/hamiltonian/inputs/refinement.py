"""From a predicted Hamiltonian to the true one: a Fock build measures its error, and the loop cuts it."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from mfjax import dft
from mfjax.dft.cycles import LEAST_GAP
from mfjax.dft.eigenproblem.spectrum import Spectrum
from mfjax.dft.inner_loop import without_grids
from mfjax.dft.kohn_sham import energy_and_fock
from mfjax.errors import MfjaxError
from mfjax.runtime.precision import is_float32

Matrix = Float[np.ndarray, "size size"]
TOLERANCE = 1e-3  # Eh, for every entry of the residual: a mean would fall as a molecule grows
LOOP_GRADIENT = 1e-6
# Of an SCF's orbital gradient, per orbital. It leaves the Fock matrix within about 2 µEh.
SCF_GRADIENT, _FLOAT32_SCF_GRADIENT = 3e-6, 1e-5
_FAR = 0.02  # Eh: a prediction with such an entry in its residual could lead to another state
_energy_and_fock = jax.jit(energy_and_fock)


class Build(NamedTuple):
    """A density with its Fock matrix and its total energy, padded as their system is."""

    density: Matrix
    fock: Matrix
    energy: float

    @classmethod
    def of(cls, system: dft.System, density: Matrix) -> "Build":
        energy, fock = _energy_and_fock(system, np.asarray(density))
        return cls(np.asarray(density), np.asarray(fock), float(energy))


class Checked(NamedTuple):
    """The best `build`, if there is one, the `residual` of the prediction itself, and the `builds` spent."""

    build: Build | None
    residual: Matrix
    builds: int


def spectrum_of(system: dft.System, h: Matrix) -> Spectrum:
    return Spectrum.solve(h, np.asarray(system.overlap), int(system.n_occupied))


def looped(system: dft.System, h: Matrix, density: Matrix) -> Matrix:
    """`dft.coulomb_loop`, as all the host's callers use it, so that they share one compilation."""
    matrices = (np.asarray(matrix, system.overlap.dtype) for matrix in (h, density))
    return np.asarray(dft.coulomb_loop(without_grids(system), *matrices, tolerance=LOOP_GRADIENT))


def measured(system: dft.System, h: Matrix) -> Checked:
    """The build of D(H), and H - F(D(H))."""
    if not np.isfinite(h).all():
        return Checked(None, np.full_like(h, np.inf), 0)
    build = Build.of(system, spectrum_of(system, h).density)
    return Checked(build, h - build.fock, 1)


def improved(system: dft.System, build: Build) -> Build:
    """What the Coulomb loop makes of a build, or that build if it fails. The energy is a trapezium rule's."""
    h = looped(system, build.fock, build.density)
    if not np.isfinite(h).all():
        return build
    density = spectrum_of(system, h).density
    return Build(density, h, build.energy + float(np.vdot(h + build.fock, density - build.density)) / 2)


def converged(system: dft.System, start: Matrix, max_cycles: int = 100) -> dft.Solution:
    gradient = _FLOAT32_SCF_GRADIENT if is_float32() else SCF_GRADIENT
    gradient *= int(np.asarray(system.orbital_mask).sum())
    return dft.scf(system, start, energy_tolerance=np.inf, gradient_tolerance=gradient, max_cycles=max_cycles)


def solved(system: dft.System, h: Matrix, baseline: Matrix, tolerance: float) -> Checked:
    """The build of D(H) if its residual is within `tolerance`, and else that of an SCF which converged."""
    first, start = measured(system, h), baseline
    worst = np.abs(first.residual).max()
    if first.build and worst < _FAR and not spectrum_of(system, h).gap < LEAST_GAP:
        if worst <= tolerance:
            return first
        start = improved(system, first.build).fock
    found = converged(system, start)
    build = Build(np.asarray(found.density), np.asarray(found.fock), float(found.energy))
    return Checked(build if found.converged else None, first.residual, first.builds + int(found.builds))


class Refined(NamedTuple):
    """The final H, NaN if there is none, and its energy. The rest is as in `Checked`."""

    fock: Matrix
    energy: float
    residual: Matrix
    builds: int

    @classmethod
    def unchecked(cls, h: Matrix) -> "Refined":
        return cls(h, np.nan, np.full_like(h, np.nan), 0)


def refined(system: dft.System, h: Matrix, baseline: Matrix, refine: int | None) -> Refined:
    """A prediction after `refine` builds and loops, or by default after as many as it needs.

    With none, it stays as it is, and a build only gives its energy and its residual.
    """
    build, residual, builds = (
        solved(system, h, baseline, TOLERANCE) if refine is None else measured(system, h)
    )
    if build is None:
        return Refined.unchecked(np.full_like(h, np.nan))
    if refine == 0:
        return Refined(h, build.energy, residual, builds)
    build, more = improved(system, build), (refine or 1) - 1
    for _ in range(more):
        build = improved(system, Build.of(system, build.density))
    return Refined(build.fock, build.energy, residual, builds + more)


def check_refine(refine: object) -> None:
    if refine is not None and (
        isinstance(refine, bool) or not isinstance(refine, int | np.integer) or refine < 0
    ):
        raise MfjaxError(f"refine is {refine!r}. Give a number of Fock builds, 0 or more, or leave it out.")


def no_solution(name: str, refine: int | None) -> str:
    if refine is None:
        return f"The prediction for {name} is far off, and no SCF converged either. Check that it has a gap."
    return (
        f"The network's Coulomb loop has no solution for {name}. Leave out `refine`, to let an SCF take over."
    )
