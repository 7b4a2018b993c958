"""PySCF's basis sets and two-electron integrals as padded arrays."""

from typing import Any

import jax
import numpy as np
import scipy.linalg
from jaxtyping import Array
from pyscf import ao2mo, gto, lib
from pyscf.df.incore import LINEAR_DEP_THR

from mfjax.dft.quadrature.orbitals import Basis, Shells
from mfjax.dft.repulsion import Exact, Fitted, auxiliary_block, pair_index
from mfjax.dft.shapes import Shape, contractions
from mfjax.runtime.precision import is_float32

_BLAS: Any = scipy.linalg.blas
_LAPACK: Any = scipy.linalg.lapack
_SCRATCH = 2**23  # elements of a temporary block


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


def _adopt(matrix: np.ndarray) -> Array:
    return jax.device_put(matrix, may_alias=True)


def _whitening(metric: np.ndarray) -> np.ndarray:
    """Lower-triangular W with WᵀW = metric⁻¹. Like PySCF, drop the null space only where Cholesky fails."""
    try:
        lower = scipy.linalg.cholesky(metric, lower=True, check_finite=False)
    except scipy.linalg.LinAlgError:
        values, vectors = scipy.linalg.eigh(metric)
        root = vectors / np.sqrt(np.where(values > LINEAR_DEP_THR, values, np.inf))
        return np.flip(np.linalg.qr(root.T[:, ::-1], mode="r"))
    return _LAPACK.dtrtri(lower, lower=True)[0]


def fitted(mol: gto.Mole, auxiliary: gto.Mole, shape: Shape, *, exchange: bool, omega: float = 0.0) -> Fitted:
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
    # Applied afterwards in float32, the whitening would magnify the integrals' rounding.
    if not (exchange or is_float32()):
        return Fitted(_adopt(integrals), _adopt(whitening))
    whitened = _BLAS.dtrmm(1.0, whitening, integrals.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
    return Fitted(_adopt(whitened), None)


def exact(mol: gto.Mole, stored: Any, shape: Shape, *, exchange: bool, omega: float = 0.0) -> Exact:
    """Four-centre integrals of 1/r or, for exchange alone, of erf(ωr)/r. `stored` may hold the former."""
    mol = mol.copy()
    mol.set_range_coulomb(omega)
    n_pairs, pairs = mol.nao * (mol.nao + 1) // 2, pair_index(mol.nao)
    direct = _zeros(shape.n_pairs, shape.n_pairs)
    packed = mol.intor("int2e", aosym="s8") if omega or stored is None else stored
    direct[:n_pairs, :n_pairs] = ao2mo.restore(4, packed, mol.nao)
    if not exchange:
        return Exact(_adopt(direct), None)
    crossed = _zeros(shape.n_pairs, shape.n_pairs)
    for i in range(mol.nao):
        block = direct[pairs[i]][:, pairs[: i + 1]].transpose(1, 0, 2)  # (ik|jl) at [j, k, l]
        crossed[pairs[i, : i + 1], :n_pairs] = lib.pack_tril(block + block.transpose(0, 2, 1)) / 2
    return Exact(None if omega else _adopt(direct), _adopt(crossed))
