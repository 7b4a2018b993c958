"""From a predicted Hamiltonian to the true one: a Fock build measures its error, and the loop cuts it."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from mfjax import dft
from mfjax.dft.cycles import LEAST_GAP
from mfjax.dft.eigenproblem.spectrum import Spectrum
from mfjax.dft.inner_loop import without_grids
from mfjax.dft.kohn_sham import density_factor, energy_and_fock
from mfjax.errors import MfjaxError
from mfjax.runtime.precision import is_float32

Matrix = Float[np.ndarray, "size size"]
TOLERANCE = 1e-3  # Eh, for every entry of the residual: a mean would fall as a molecule grows
_LOOP_GRADIENT = 1e-6
# Of an SCF's orbital gradient, per orbital. It leaves the Fock matrix within about 2 µEh.
SCF_GRADIENT, _FLOAT32_SCF_GRADIENT = 3e-6, 1e-5
_FAR = 0.04  # Eh: a prediction with such an entry in its residual could lead to another state
_LEAST_GAIN = 3  # what is left after a round is about the last residual over its gain
_energy_and_fock = jax.jit(energy_and_fock)


class Build(NamedTuple):
    """A density with its Fock matrix and its total energy, padded as their system is."""

    density: Matrix
    fock: Matrix
    energy: float

    @classmethod
    def of(cls, system: dft.System, density: Matrix) -> "Build":
        density, factor = np.asarray(density), None
        if system.functional.exact_exchange is not None:
            factor = np.asarray(density_factor(density.astype(system.overlap.dtype), system.shape.n_occupied))
            whole = np.abs(2 * factor @ factor.T - density).max() < 1e3 * np.finfo(factor.dtype).eps
            factor = factor if whole else None
        energy, fock = _energy_and_fock(system, density, factor)
        return cls(density, np.asarray(fock), float(energy))


class Checked(NamedTuple):
    """The best `build`, if there is one, the `residual` of the prediction itself, and the `builds` spent."""

    build: Build | None
    residual: Matrix
    builds: int


def system_spectrum(system: dft.System, h: Matrix) -> Spectrum:
    return Spectrum.solve(h, np.asarray(system.overlap), int(system.n_occupied))


def looped(system: dft.System, h: Matrix, density: Matrix) -> Matrix:
    """`dft.coulomb_loop`, as all the host's callers use it, so that they share one compilation."""
    matrices = (np.asarray(matrix, system.overlap.dtype) for matrix in (h, density))
    return np.asarray(dft.coulomb_loop(without_grids(system), *matrices, tolerance=_LOOP_GRADIENT))


def measured(system: dft.System, h: Matrix) -> Checked:
    """The build of D(H), and H - F(D(H))."""
    if not np.isfinite(h).all():
        return Checked(None, np.full_like(h, np.inf), 0)
    build = Build.of(system, system_spectrum(system, h).density)
    return Checked(build, h - build.fock, 1)


def improved(system: dft.System, build: Build) -> Build:
    """What the Coulomb loop makes of a build, or that build if it fails. The energy is a trapezium rule's."""
    h = looped(system, build.fock, build.density)
    if not np.isfinite(h).all():
        return build
    density = system_spectrum(system, h).density
    return Build(density, h, build.energy + float(np.vdot(h + build.fock, density - build.density)) / 2)


def converged(system: dft.System, start: Matrix) -> dft.Solution:
    gradient = _FLOAT32_SCF_GRADIENT if is_float32() else SCF_GRADIENT
    gradient *= int(np.asarray(system.orbital_mask).sum())
    return dft.scf(system, start, energy_tolerance=np.inf, gradient_tolerance=gradient)


def solved(system: dft.System, h: Matrix, baseline: Matrix) -> Checked:
    """Builds and loops from `h`, until no entry of the residual exceeds `TOLERANCE`.

    An SCF from the baseline takes over if `h` is far off, the gap is small, or a round gains too little.
    """
    build, own, builds = measured(system, h)
    worst, allowed = np.abs(own).max(), _FAR
    while build and worst < allowed and not system_spectrum(system, h).gap < LEAST_GAP:
        if worst <= TOLERANCE:
            return Checked(build, own, builds)
        density, h, _ = improved(system, build)
        if h is build.fock:
            break
        build, builds = Build.of(system, density), builds + 1
        worst, allowed = np.abs(h - build.fock).max(), worst / _LEAST_GAIN
    found = converged(system, baseline)
    build = Build(np.asarray(found.density), np.asarray(found.fock), float(found.energy))
    return Checked(build if found.converged else None, own, builds + int(found.builds))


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
    build, residual, builds = solved(system, h, baseline) if refine is None else measured(system, h)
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
