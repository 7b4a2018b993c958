"""Derivative integrals contracted on the host, piece by piece: with motions of the atoms, or with weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from pyscf import lib

from mfjax.dft.boundary.atoms import Molecules, decode
from mfjax.dft.functionals.dispersion import dispersion_energy
from mfjax.dft.motion import pieces
from mfjax.dft.motion.pieces import Piece, orbital_atoms

_PACKED = "attraction", "three-centre", "four-centre"  # their columns are the pairs i ≥ j


class Family(NamedTuple):
    """A matrix of integrals with its padded shape, and the range parameter or correction that it has."""

    kind: str
    shape: tuple[int, int]
    omega: float = 0.0
    dispersion: str = ""


def contract(
    family: Family,
    order: int,
    transposed: bool,
    atoms: np.ndarray,
    positions: Float[np.ndarray, "atoms 3"],
    operand: np.ndarray,
) -> np.ndarray:
    """The derivative of `family` contracted with `order` last axes of coordinates or, `transposed`, with two
    last axes of its own shape. Any other axes of `operand` are a batch.
    """
    own, coordinates = family.shape, (positions.size,) * order
    given, wanted = (own, coordinates) if transposed else (coordinates, own)
    batch = operand.shape[: -len(given)]
    if not np.isfinite(positions).all():
        return np.full((*batch, *wanted), np.nan)
    molecules, operand = decode(atoms, positions), operand.reshape(-1, *given)
    if family.kind == "dispersion":
        derivative = dispersion_energy(molecules.mol, family.dispersion, order)
        derivative = np.pad(derivative, (0, positions.size - len(derivative))).reshape(1, -1)
        result = operand.reshape(len(operand), -1) @ (derivative if transposed else derivative.T)
    elif transposed:
        result = _symmetric(_with_weights(family, order, molecules, len(positions), operand))
    else:
        result = _with_motions(family, order, molecules, len(positions), _symmetric(operand))
    return result.reshape(*batch, *wanted)


def _symmetric(motions: np.ndarray) -> np.ndarray:
    return motions if motions.ndim == 2 else (motions + motions.mT) / 2


def _with_motions(
    family: Family, order: int, molecules: Molecules, count: int, motions: np.ndarray
) -> np.ndarray:
    result = np.zeros((len(motions), *family.shape))
    motions = motions.reshape(-1, *(count, 3) * order)
    for piece, shares, kept, atoms, spread in _terms(family, order, molecules, count):
        moved = np.einsum(f"{atoms},{spread}->b{'xy'[:order]}{kept}", motions, *shares, optimize=True)
        block = np.einsum(
            f"dpji,bd{kept}->bpji", piece.values, moved.reshape(len(moved), -1, *moved.shape[1 + order :])
        )
        if family.kind in _PACKED:
            block = lib.pack_tril((block + block.mT).reshape(-1, *block.shape[2:]))
        block = block.reshape(len(motions), piece.values.shape[1], -1)
        result[:, piece.rows, : block.shape[2]] += block
    return result


def _with_weights(
    family: Family, order: int, molecules: Molecules, count: int, weights: np.ndarray
) -> np.ndarray:
    result = np.zeros((len(weights), *(count, 3) * order))
    for piece, shares, kept, atoms, spread in _terms(family, order, molecules, count):
        n = piece.values.shape[-1]
        if family.kind in _PACKED:
            pairs = weights[:, piece.rows, : n * (n + 1) // 2]
            block = lib.unpack_tril(np.ascontiguousarray(pairs, float).reshape(-1, pairs.shape[2]))
            block[:, range(n), range(n)] *= 2
        else:
            block = weights[:, piece.rows, :n]
        summed = np.einsum(f"dpji,bpji->bd{kept}", piece.values, block.reshape(-1, *piece.values.shape[1:]))
        summed = summed.reshape(len(weights), *[3] * order, *summed.shape[2:])
        result += np.einsum(f"b{'xy'[:order]}{kept},{spread}->{atoms}", summed, *shares, optimize=order > 1)
    return result.reshape(-1, *[3 * count] * order)


def _terms(
    family: Family, order: int, molecules: Molecules, count: int
) -> Iterator[tuple[Piece, list[np.ndarray], str, str, str]]:
    """Each piece, how each of its movers follows the atoms, and the subscripts for those."""
    mol, auxiliary = molecules
    unit = np.eye(count)
    orbitals = unit[orbital_atoms(auxiliary if auxiliary and family.kind == "metric" else mol)]
    match family.kind:
        case "attraction":
            found = pieces.attraction(mol, order)
        case "dipoles":
            found = pieces.dipoles(mol, order, family.shape[1])
        case "three-centre":
            found = pieces.three_centre(molecules, order, family.omega)
        case "four-centre":
            found = pieces.four_centre(mol, order, family.omega)
        case kind:
            if auxiliary is not None:
                auxiliary.set_range_coulomb(family.omega)
            found = pieces.two_centre(kind, molecules, order)
    for piece in found:
        anchor = unit[piece.atom]
        whole = np.broadcast_to(anchor, (piece.values.shape[1], count))
        shares = [whole if mover == "p" else orbitals - piece.relative * anchor for mover in piece.movers]
        kept = "".join(index for index in "pji" if index in piece.movers)
        spread = ",".join(map(str.__add__, piece.movers, "AB"))
        yield piece, shares, kept, "bAxBy"[: 1 + 2 * order], spread
