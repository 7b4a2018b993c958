"""The sizes that decide a compilation, and padding many molecules into few of them."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache
from itertools import groupby, pairwise, zip_longest
from typing import Any

from pyscf import gto

from mfjax.data import Level
from mfjax.dft.boundary.meanfield import mean_field
from mfjax.dft.boundary.settings import Settings
from mfjax.dft.quadrature.grid import coarse_grids, count_points
from mfjax.errors import MfjaxError

_WORK_PER_COMPILATION = 1.3e8  # an SCF of that `Shape.work` takes as long as its compilation
_MOST_SHAPES = 16  # compiled programs stay in memory


def contractions(mol: gto.Mole, ell: int) -> list[tuple[int, int]]:
    """The (shell, column) of every contracted function of angular momentum `ell`."""
    shells = (shell for shell in range(mol.nbas) if mol.bas_angular(shell) == ell)
    return [(shell, column) for shell in shells for column in range(mol.bas_nctr(shell))]


@dataclass(frozen=True)
class Shape:
    """Array sizes of a `System`. They depend on the elements and the level of theory, never on the geometry.

    `shells` counts the shells of each angular momentum, and `depths` their longest contraction.
    `n_spins` is 2 for an unrestricted calculation, and `n_occupied` then counts the commoner spin's orbitals.
    """

    n_atoms: int
    n_orbitals: int
    n_occupied: int
    n_auxiliary: int
    n_points: int
    n_primitives: int
    shells: tuple[int, ...]
    depths: tuple[int, ...]
    n_coarse_points: int
    n_spins: int = 1

    @classmethod
    def of(cls, mol: gto.Mole, level: Level) -> "Shape":
        """The unpadded shape of `System.from_molecule(mol, level)`."""
        return cls.of_settings(Settings.read(mean_field(mol, level)))

    @classmethod
    def of_settings(cls, settings: Settings) -> "Shape":
        mol = settings.mol
        groups = [contractions(mol, ell) for ell in range(max(map(mol.bas_angular, range(mol.nbas))) + 1)]
        return cls(
            n_atoms=mol.natm,
            n_orbitals=int(mol.nao),
            n_occupied=int(settings.n_occupied.max()),
            n_auxiliary=0 if settings.auxiliary is None else int(settings.auxiliary.nao),
            n_points=0 if settings.grids is None else count_points(settings.grids),
            n_primitives=int(sum(map(mol.bas_nprim, range(mol.nbas)))),
            shells=tuple(map(len, groups)),
            depths=tuple(
                max((int(mol.bas_nprim(shell)) for shell, _ in group), default=1) for group in groups
            ),
            n_coarse_points=0 if settings.grids is None else count_points(coarse_grids(mol)),
            n_spins=settings.n_occupied.size,
        )

    @classmethod
    def covering(cls, shapes: Iterable["Shape"]) -> "Shape":
        """The smallest shape that holds all of `shapes`."""

        def largest(values: tuple) -> Any:
            return (
                tuple(map(max, zip_longest(*values, fillvalue=0)))
                if type(values[0]) is tuple
                else max(values)
            )

        columns = list(zip(*map(astuple, set(shapes)), strict=True))
        if not columns:
            raise MfjaxError("There are no shapes to cover. Give at least one.")
        return cls(*map(largest, columns))

    @property
    def n_pairs(self) -> int:
        """The distinct pairs of orbitals."""
        return self.n_orbitals * (self.n_orbitals + 1) // 2

    @property
    def integral_bytes(self) -> int:
        """The memory that the repulsion integrals take."""
        return 8 * self.n_pairs * (self.n_auxiliary or self.n_pairs)

    @property
    def work(self) -> int:
        """The orbital values on the grid and the integrals. An SCF's time follows their sum."""
        return self.n_points * self.n_orbitals + self.integral_bytes // 8


def few_shapes(shapes: Sequence[Shape], count: int = 4) -> list[Shape]:
    """A padded shape for each of `shapes`, with at most `count` distinct ones.

    Neighbours in size are merged, always where that adds the least work, taken as orbitals cubed.
    """
    if count < 1:
        raise MfjaxError(f"Molecules cannot be padded into {count} shapes. Ask for at least one.")
    return _merged(shapes, lambda shape: shape.n_orbitals**3, count, 0)


def repaying_shapes(shapes: Sequence[Shape], compilations: float) -> list[Shape]:
    """A padded shape for each frame that is to be solved once, where a shape costs so many `compilations`.

    Neighbours in size share one unless the padding would cost more than that.
    """
    return _merged(shapes, lambda shape: shape.work, _MOST_SHAPES, compilations * _WORK_PER_COMPILATION)


def _merged(shapes: Sequence[Shape], work: Callable[[Shape], int], count: int, free: float) -> list[Shape]:
    """Merge neighbours while there are over `count` shapes, or while that adds less work than `free`."""

    @cache
    def added(*pair: tuple[Shape, int]) -> int:
        both = work(Shape.covering(cover for cover, _ in pair))
        return sum(frames * (both - work(cover)) for cover, frames in pair)

    counts = Counter(shapes)
    by_size = sorted(counts, key=lambda shape: shape.n_orbitals)
    sets = [list(members) for _, members in groupby(by_size, lambda shape: shape.n_orbitals)]
    groups = [(Shape.covering(members), sum(counts[shape] for shape in members)) for members in sets]
    while len(groups) > 1:
        least, place = min((added(*pair), place) for place, pair in enumerate(pairwise(groups)))
        if len(groups) <= count and least >= free:
            break
        covers, frames = zip(*groups[place : place + 2], strict=True)
        groups[place : place + 2] = [(Shape.covering(covers), sum(frames))]
    sizes = [cover.n_orbitals for cover, _ in groups]
    return [groups[bisect_left(sizes, shape.n_orbitals)][0] for shape in shapes]


class GrowingShapes:
    """Few shapes for molecules that come one by one, since each shape compiles, and stays in memory.

    Molecules within a factor of `STEP` in their orbitals share one. It is the first molecule's own, and
    grows with room to spare when another does not fit.
    """

    STEP, SPARE = 1.25, 1.15

    def __init__(self) -> None:
        self._shapes: dict[int, Shape] = {}

    def holding(self, shape: Shape) -> Shape:
        rung = math.ceil(math.log(shape.n_orbitals, self.STEP))
        held = self._shapes.setdefault(rung, shape)
        if (both := Shape.covering([held, shape])) != held:
            most = max(int(self.STEP**rung), both.n_orbitals)

            def roomy(count: int) -> int:
                return math.ceil(self.SPARE * count * most / shape.n_orbitals)

            sizes = ("n_atoms", "n_occupied", "n_auxiliary", "n_points", "n_primitives", "n_coarse_points")
            grown = replace(
                shape,
                n_orbitals=most,
                shells=tuple(map(roomy, shape.shells)),
                **{name: roomy(getattr(shape, name)) for name in sizes},
            )
            grown = Shape.covering([both, grown])
            self._shapes[rung] = held = replace(grown, n_occupied=min(grown.n_occupied, most))
        return held
