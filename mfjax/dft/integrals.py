"""PySCF's basis sets and integrals as padded arrays."""

from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.linalg
from jaxtyping import Float
from pyscf import ao2mo, gto, lib
from pyscf.df.incore import LINEAR_DEP_THR

from mfjax.dft.boundary.atoms import Molecules
from mfjax.dft.boundary.guess import minao_density
from mfjax.dft.functionals.dispersion import dispersion_energy
from mfjax.dft.quadrature.orbitals import Basis, Shells
from mfjax.dft.repulsion import Exact, Fitted, auxiliary_block, pair_index
from mfjax.dft.shapes import Shape, contractions

_BLAS: Any = scipy.linalg.blas
_LAPACK: Any = scipy.linalg.lapack
_SCRATCH = 2**23  # elements of a temporary block


class Plan(NamedTuple):
    """What a system holds: `exchange` for 1/r, and for `omega` unless that is zero."""

    shape: Shape
    exchange: bool
    omega: float
    whitened: bool
    dispersion: str | None


class Integrals(NamedTuple):
    """The fields of a `System` that PySCF computes from the geometry."""

    overlap: Any
    core: Any
    guess: Any
    position_integrals: Any
    dispersion: Any
    repulsion: Fitted | Exact
    long_range: Fitted | Exact | None


def compute(
    molecules: Molecules,
    plan: Plan,
    overlap: Float[np.ndarray, "orbitals orbitals"],
    core: Float[np.ndarray, "orbitals orbitals"],
    stored: Any,
) -> Integrals:
    """As NumPy arrays. `stored` may hold the four-centre integrals of 1/r."""
    (mol, auxiliary), shape, n = molecules, plan.shape, plan.shape.n_orbitals

    def two_electron(exchange: bool, omega: float) -> Fitted | Exact:
        if auxiliary is None:
            return _exact(mol, stored, shape, exchange, omega)
        return _fitted(mol, auxiliary, shape, exchange or plan.whitened, omega)

    with mol.with_common_origin((0, 0, 0)):
        position_integrals = mol.intor_symmetric("int1e_r")
    guess = padded(minao_density(mol), n, n)
    return Integrals(
        overlap=padded(overlap, n, n),
        core=padded(core, n, n),
        guess=guess if shape.n_spins == 1 else np.stack([guess / 2] * 2),
        position_integrals=padded(position_integrals, 3, n, n),
        dispersion=plan.dispersion and dispersion_energy(mol, plan.dispersion),
        repulsion=two_electron(plan.exchange, 0.0),
        long_range=two_electron(True, plan.omega) if plan.omega else None,
    )


def padded(array: np.ndarray, *shape: int) -> np.ndarray:
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def build_basis(mol: gto.Mole, shape: Shape) -> Basis:
    exponents = mol.bas_exps()
    counts = [len(values) for values in exponents]
    starts, first_orbitals = np.cumsum([0, *counts]), mol.ao_loc_nr()
    centres = mol.atom_coords()[[mol.bas_atom(shell) for shell in range(mol.nbas)]].T
    groups = []
    for ell, (count, depth) in enumerate(zip(shape.shells, shape.depths, strict=True)):
        where, coefficients = np.zeros((3, count)), np.zeros((depth, count))
        primitives, first = np.zeros((depth, count), np.int32), np.zeros(count, np.int32)
        for slot, (shell, column) in enumerate(contractions(mol, ell)):
            size = counts[shell]
            where[:, slot] = centres[:, shell]
            primitives[:, slot] = starts[shell] + np.minimum(np.arange(depth), size - 1)
            norms = gto.gto_norm(ell, exponents[shell])
            coefficients[:size, slot] = mol.bas_ctr_coeff(shell)[:, column] * norms
            first[slot] = first_orbitals[shell] + column * (2 * ell + 1)
        groups.append(Shells(*jax.device_put((tuple(where), primitives, coefficients, first))))
    rates = np.pad(np.concatenate(exponents), (0, shape.n_primitives - starts[-1]), constant_values=1)
    table = padded(np.repeat(centres, counts, axis=1), 3, shape.n_primitives)
    return Basis(jax.device_put(tuple(table)), jax.device_put(rates), tuple(groups))


def _zeros(rows: int, columns: int) -> np.ndarray:
    """A matrix aligned to 64 bytes, which JAX on a CPU adopts without a copy."""
    raw = np.zeros(rows * columns + 8)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + rows * columns].reshape(rows, columns)


def _whitening(metric: np.ndarray) -> np.ndarray:
    """Lower-triangular W with WᵀW = metric⁻¹. Like PySCF, drop the null space only where Cholesky fails."""
    try:
        lower = scipy.linalg.cholesky(metric, lower=True, check_finite=False)
    except scipy.linalg.LinAlgError:
        values, vectors = scipy.linalg.eigh(metric)
        root = vectors / np.sqrt(np.where(values > LINEAR_DEP_THR, values, np.inf))
        return np.flip(np.linalg.qr(root.T[:, ::-1], mode="r"))
    return _LAPACK.dtrtri(lower, lower=True)[0]


def _fitted(mol: gto.Mole, auxiliary: gto.Mole, shape: Shape, whitened: bool, omega: float) -> Fitted:
    """Three-centre integrals of 1/r or, given `omega`, of erf(ωr)/r."""
    both = gto.conc_mol(mol, auxiliary)
    both.set_range_coulomb(omega)
    first, offsets = mol.nbas, auxiliary.ao_loc_nr()
    n_rows = -(-shape.n_auxiliary // auxiliary_block()) * auxiliary_block()
    n_pairs = mol.nao * (mol.nao + 1) // 2
    integrals = _zeros(n_rows, shape.n_pairs)

    def three_centre(start: int, stop: int, out: np.ndarray | None = None) -> np.ndarray:
        shells = (0, first, 0, first, first + start, first + stop)
        return both.intor("int3c2e", aosym="s2ij", shls_slice=shells, out=out).T

    if n_pairs == shape.n_pairs:
        three_centre(0, auxiliary.nbas, integrals)
    else:
        for start, stop in lib.prange(0, auxiliary.nbas, max(1, _SCRATCH // (5 * n_pairs))):
            integrals[offsets[start] : offsets[stop], :n_pairs] = three_centre(start, stop)
    metric = both.intor("int2c2e", hermi=1, shls_slice=(first, both.nbas) * 2)
    whitening = padded(_whitening(metric), n_rows, n_rows)
    if whitened:
        integrals = _BLAS.dtrmm(1.0, whitening, integrals.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
    return Fitted(integrals, whitening, whitened)


def _exact(mol: gto.Mole, stored: Any, shape: Shape, exchange: bool, omega: float) -> Exact:
    """Four-centre integrals of 1/r or, for exchange alone, of erf(ωr)/r. `stored` may hold the former."""
    mol = mol.copy()
    mol.set_range_coulomb(omega)
    n_pairs, pairs = mol.nao * (mol.nao + 1) // 2, pair_index(mol.nao)
    direct = _zeros(shape.n_pairs, shape.n_pairs)
    packed = mol.intor("int2e", aosym="s8") if omega or stored is None else stored
    direct[:n_pairs, :n_pairs] = ao2mo.restore(4, packed, mol.nao)
    if not exchange:
        return Exact(direct, None)
    crossed = _zeros(shape.n_pairs, shape.n_pairs)
    for i in range(mol.nao):
        block = direct[pairs[i]][:, pairs[: i + 1]].transpose(1, 0, 2)  # (ik|jl) at [j, k, l]
        crossed[pairs[i, : i + 1], :n_pairs] = lib.pack_tril(block + block.transpose(0, 2, 1)) / 2
    return Exact(None if omega else direct, crossed)
