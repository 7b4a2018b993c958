"""Where each element's orbitals sit in a common block, and how irreps fill that block."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Float, Int
from pyscf import gto
from pyscf.lib.parameters import BOHR

from mfjax.data import Dataset
from mfjax.dft.boundary.meanfield import molecule
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.rotations import clebsch_gordan

_PYSCF_ORDER = {0: (0,), 1: (1, -1, 0), 2: (-2, -1, 0, 1, 2), 3: (-3, -2, -1, 0, 1, 2, 3)}


@dataclass(frozen=True)
class Layout:
    """The elements that a network knows, their shells, and the distance in Å beyond which atoms are apart.

    `exponents[species][l]` holds the most diffuse exponent, in Å⁻², of each shell of degree l. An atom's
    species is the position of its element in `elements`. Every atom gets the same slots: as many shells of
    each degree as any element has, in PySCF's order.
    """

    elements: tuple[int, ...]
    exponents: tuple[tuple[tuple[float, ...], ...], ...]
    cutoff: float

    @classmethod
    def for_basis(cls, basis: str, datasets: Iterable[Dataset]) -> "Layout":
        """For the elements of `datasets`, cut off where the most diffuse functions overlap by about 1e-5."""
        found = {}
        for data in datasets:
            for number, place in zip(*np.unique(data.numbers, return_index=True), strict=True):
                if number > 0:
                    row, atom = divmod(int(place), data.numbers.shape[1])
                    found[int(number)] = _diffuse_exponents(molecule(data, row, basis), atom)
        smallest = min(exponent for atom in found.values() for shells in atom for exponent in shells)
        return cls._of(found, float(np.clip(np.sqrt(2 * np.log(1e5) / smallest), 7, 14).round(1)))

    def including(self, other: "Layout") -> "Layout":
        """With the elements of `other` too, and this one's cutoff."""
        both = zip(other.elements + self.elements, other.exponents + self.exponents, strict=True)
        return self._of({number: (*shells, ())[:4] for number, shells in both}, self.cutoff)

    @classmethod
    def _of(cls, found: dict[int, tuple[tuple[float, ...], ...]], cutoff: float) -> "Layout":
        numbers = tuple(sorted(found))
        degrees = 4 if any(shells[3] for shells in found.values()) else 3
        return cls(numbers, tuple(found[number][:degrees] for number in numbers), cutoff)

    @property
    def degree(self) -> int:
        """That of the highest shell that it has room for: d, or f if an element has one."""
        return len(self.exponents[0]) - 1

    @property
    def orders(self) -> int:
        """How many values of |m| a block has."""
        return 2 * self.degree + 1

    @cached_property
    def shells(self) -> list[tuple[int, int]]:
        """The degree of each common shell, and its rank among those of that degree."""
        most = np.max([list(map(len, atom)) for atom in self.exponents], axis=0)
        return [(degree, rank) for degree, count in enumerate(most) for rank in range(count)]

    @cached_property
    def shell_exponents(self) -> Float[np.ndarray, "species shells"]:
        """`exponents` by common shell; NaN where an element lacks the shell."""
        return np.array(
            [[(*atom[d][rank:], np.nan)[0] for d, rank in self.shells] for atom in self.exponents]
        )

    @cached_property
    def slots(self) -> Int[np.ndarray, "slots 2"]:
        """The shell of each slot, and the place l² + l + m of its spherical harmonic."""
        degrees = [degree for degree, _ in self.shells]
        return np.array([(i, d * d + d + m) for i, d in enumerate(degrees) for m in _PYSCF_ORDER[d]])

    @cached_property
    def filled(self) -> Bool[np.ndarray, "species slots"]:
        """Which slots each element has."""
        return ~np.isnan(self.shell_exponents)[:, self.slots[:, 0]]

    def count_orbitals(self, numbers: Int[np.ndarray | Array, " atoms"]) -> Any:
        """The orbitals of those atoms whose elements it has."""
        return ((numbers[:, None] == np.array(self.elements)[None, :]) @ self.filled.sum(axis=1)).sum()

    @cached_property
    def irreps(self) -> Int[np.ndarray, "irreps 3"]:
        """The row shell, column shell and degree of each irreducible part of a block."""
        pairs = product(enumerate(degree for degree, _ in self.shells), repeat=2)
        return np.array([(a, b, d) for (a, la), (b, lb) in pairs for d in range(abs(la - lb), la + lb + 1)])

    @cached_property
    def expansion(self) -> Float[np.ndarray, "orders 2 irreps slots slots"]:
        """The block, in an edge's frame, that the cosine and the sine of order m of each irrep add.

        The blocks that are not zero are orthonormal. The sine of order 0 stands for a pseudoscalar.

        A part of degree l in a block of shells l1 and l2 is a pseudotensor when l1 + l2 + l is odd. Under a
        mirror through the edge its cosines change sign and its sines do not, the reverse of a tensor's. So
        it takes (cosine, sine) from an ordinary (-sine, cosine), and its m = 0 from the pseudoscalar.
        """
        size = len(self.slots)
        table = np.zeros((self.orders, 2, len(self.irreps), size, size))
        for irrep, (a, b, degree) in enumerate(self.irreps.tolist()):
            la, lb = self.shells[a][0], self.shells[b][0]
            order = np.ix_(np.add(_PYSCF_ORDER[la], la), np.add(_PYSCF_ORDER[lb], lb))
            place = np.ix_(self.slots[:, 0] == a, self.slots[:, 0] == b)
            coupling, odd = clebsch_gordan(la, lb, degree)[order], (la + lb + degree) % 2 == 1
            for m in range(-degree, degree + 1):
                sign = -1 if odd and m > 0 else 1
                table[abs(m), int((m < 0) != odd), irrep][place] = sign * coupling[..., degree + m]
        return table


def _diffuse_exponents(mol: gto.Mole, atom: int) -> tuple[tuple[float, ...], ...]:
    shells: list[list[float]] = [[] for _ in _PYSCF_ORDER]
    if mol.has_ecp():
        raise MfjaxError(
            f"{mol.basis} has a core potential (ECP) for {', '.join(mol.ecp)}, and a network needs all "
            "electrons. Leave out those frames, or choose an all-electron basis."
        )
    for shell in mol.atom_shell_ids(atom):
        if mol.bas_angular(shell) not in _PYSCF_ORDER:
            raise MfjaxError(
                f"{mol.basis} gives {mol.elements[atom]} shells beyond f, which the network cannot "
                "represent. Choose a basis such as def2-svp, def2-tzvp or cc-pvtz."
            )
        for coefficients in mol.bas_ctr_coeff(shell).T:
            exponent = mol.bas_exp(shell)[coefficients != 0].min()
            shells[mol.bas_angular(shell)].append(float(exponent / BOHR**2))
    return tuple(map(tuple, shells))
