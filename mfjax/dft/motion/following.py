"""Integrals at new positions, and the rule by which they follow the atoms."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int
from pyscf import scf

from mfjax.dft import integrals
from mfjax.dft.boundary.atoms import decode
from mfjax.dft.boundary.guess import minao_factors
from mfjax.dft.integrals import Integrals, Plan, padded
from mfjax.dft.motion.contraction import Family
from mfjax.dft.motion.primitive import slope
from mfjax.dft.repulsion import Exact, Fitted, pair_index
from mfjax.dft.spin import for_each_spin, occupancy
from mfjax.runtime.callbacks import on_host
from mfjax.runtime.primitives import LastingJvp

Atoms = Int[Array, " atoms_and_charge"]
Positions = Float[Array, "atoms 3"]


def computed(plan: Plan, like: Integrals, atoms: Atoms, positions: Positions) -> Integrals:
    """The integrals at `positions`, as constants."""

    def compute(atoms: np.ndarray, positions: np.ndarray) -> Integrals:
        molecules = decode(atoms, positions)
        mol = molecules.mol
        return integrals.compute(molecules, plan, scf.hf.get_ovlp(mol), scf.hf.get_hcore(mol), None)

    return _from_host(compute, like, atoms, positions)


def _from_host(compute: Callable, like: Any, atoms: Atoms, positions: Positions) -> Any:
    """NaN for positions that are not finite."""
    leaves, structure = jax.tree.flatten(like)
    results = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]

    def call(atoms: np.ndarray, positions: np.ndarray) -> list:
        if np.isfinite(positions).all():
            return jax.tree.leaves(compute(atoms, positions))
        return [np.full(result.shape, np.nan) for result in results]

    return jax.tree.unflatten(structure, on_host(call, results, atoms, lax.stop_gradient(positions)))


@LastingJvp
def following(plan: Plan, values: Integrals, atoms: Atoms, positions: Positions, owners: Array) -> Integrals:
    """`values`, which are the integrals at `positions`, with their derivatives there.

    `owners` gives each orbital's atom.
    """
    return values


@following.defjvp
def _following_jvp(plan: Plan, primals: tuple, tangents: tuple) -> tuple[Integrals, Integrals]:
    now, (_, atoms, positions, owners), motion = following(plan, *primals), primals, tangents[2]
    n, n_pairs = plan.shape.n_orbitals, plan.shape.n_pairs

    def change(kind: str, shape: tuple[int, ...] = (n, n), omega: float = 0.0, dispersion: str = "") -> Array:
        return slope(Family(kind, (shape[0], shape[1]), omega, dispersion), atoms, positions, motion)

    overlap = change("ovlp")
    core = change("kin") + change("attraction", (1, n_pairs))[0, pair_index(n)]
    # ⟨i|r|j⟩ = ⟨i|r - R_j|j⟩ + S_ij R_j, of which the first part moves with its two orbitals.
    carried = (
        overlap[None] * positions[owners].T[:, :, None] + now.overlap[None] * motion[owners].T[:, :, None]
    )

    def guess(positions: Positions) -> Array:
        inverse, cross = _minao_factors(n, atoms, positions)
        return for_each_spin((inverse @ cross.T) @ (cross @ inverse), now.guess) * occupancy(now.guess) / 2

    def two_electron(own: Fitted | Exact | None, omega: float) -> Fitted | Exact | None:
        if isinstance(own, Fitted):
            metric = change("metric", own.whitening.shape, omega)
            return _fitted_change(own, change("three-centre", own.three_centre.shape, omega), metric)
        return own and _exact_change(own, change("four-centre", (n_pairs, n_pairs), omega), n)

    return now, Integrals(
        overlap=overlap,
        core=core,
        guess=jax.jvp(guess, (positions,), (motion,))[1],
        position_integrals=change("dipoles", (3 * n, n)).reshape(3, n, n) + carried,
        dispersion=plan.dispersion and change("dispersion", (1, 1), dispersion=plan.dispersion)[0, 0],
        repulsion=two_electron(now.repulsion, 0.0),  # pyright: ignore[reportArgumentType]
        long_range=two_electron(now.long_range, plan.omega),
    )


def _fitted_change(own: Fitted, three_centre: Array, metric: Array) -> Fitted:
    """dW = -W dM WᵀW / 2 keeps WᵀW = M⁻¹, which is all that J and K see of the whitening W."""
    turn = -own.whitening @ metric @ own.whitening.T / 2
    if own.whitened:
        three_centre = jnp.matmul(own.whitening, three_centre) + turn @ own.three_centre
    return replace(own, three_centre=three_centre, whitening=turn @ own.whitening)


def _exact_change(own: Exact, half: Array, n: int) -> Exact:
    direct, pairs = half + half.T, jnp.asarray(pair_index(n))
    i, j = (jnp.asarray(index) for index in np.tril_indices(n))
    crossed = sum(
        direct[pairs[i[:, None], k[None, :]], pairs[j[:, None], m[None, :]]] for k, m in ((i, j), (j, i))
    )
    return Exact(
        None if own.direct is None else direct, None if own.crossed is None else jnp.asarray(crossed) / 2
    )


@LastingJvp
def _minao_factors(n: int, atoms: Atoms, positions: Positions) -> tuple[Array, Array]:
    def compute(atoms: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inverse, cross = minao_factors(decode(atoms, positions).mol)
        return padded(inverse, n, n), padded(cross, n, n)

    return _from_host(compute, (jnp.zeros((n, n)),) * 2, atoms, positions)


@_minao_factors.defjvp
def _minao_factors_jvp(n: int, primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    (atoms, positions), (inverse, cross) = primals, _minao_factors(n, *primals)
    overlap, moved = (
        slope(Family(kind, (n, n)), atoms, positions, tangents[1]) for kind in ("ovlp", "free atoms")
    )
    return (inverse, cross), (-inverse @ overlap @ inverse, moved)
