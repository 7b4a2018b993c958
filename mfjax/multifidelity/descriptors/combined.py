"""The default: several views of a frame side by side, and a kernel that is a sum over them."""

from dataclasses import replace
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.data import Dataset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Gaussians, Kernel
from mfjax.multifidelity.core.sites import OnSites, OverSites, Sum, Whole
from mfjax.multifidelity.descriptors import spectra
from mfjax.multifidelity.descriptors.base import Descriptor, separations
from mfjax.multifidelity.descriptors.bonds import BondGraph, bonded_pairs, graphs_of, orders_in, shared_graph
from mfjax.multifidelity.descriptors.distances import InverseDistances, has_inverse_distances
from mfjax.multifidelity.descriptors.groups import MOST_BONDS, Groups, group_sites, groups_of
from mfjax.multifidelity.descriptors.local import Local, atom_sites

N_WIDTHS = 4
# The narrowest of each component's Gaussians, in the unit of its features. Each next is three times as wide.
_NARROWEST = {"bonds": 0.03, "groups": 0.1, "local": 0.33, "spectra": 0.7, "global": 0.15}
_OUT_OF_REACH = -100.0  # stands for the inverse distances of another molecule


class Blend(Kernel):
    """The `amplitudes` of the Gaussians of each component of `Combined`. Those not named are dropped."""

    amplitudes: dict[str, Float[np.ndarray | Array, " widths"]]

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        raise MfjaxError("The kernel sum belongs to the descriptor combined. Call descriptor.kernel on it.")


class _Component(NamedTuple):
    n_sites: int
    width: int
    most_alike: int


class Combined(Descriptor):
    """Bonds, bonded groups of four, two descriptions of each atom's surroundings, and the whole frame.

    If all training frames are one molecule, `numbers` and `bonds` are its graph, and a frame keeps those
    bonds however long they are. Otherwise bonds fade out smoothly. `rooms` holds the most bonds of a frame
    and the most of one kind, and then the same of its groups.
    """

    numbers: tuple[int, ...] = eqx.field(static=True, default=(), kw_only=True)
    bonds: tuple[int, ...] = eqx.field(static=True, default=(), kw_only=True)
    rooms: tuple[int, ...] = eqx.field(static=True, default=(), kw_only=True)

    kernels: ClassVar[tuple[str, ...]] = ("sum",)

    def widened(self, *frames: Dataset) -> Descriptor:
        wider = super().widened(*frames)
        assert isinstance(wider, Combined)
        if not self.rooms and (graph := shared_graph(*frames)):
            wider = replace(wider, numbers=graph[0], bonds=graph[1])
        graphs = {graph for part in frames for graph in wider._graphs(part)}
        if self.rooms:
            with_fours = self.rooms[2] > 0
        else:
            with_fours = all(
                np.bincount(bonded_pairs(g).ravel(), minlength=1).max() <= MOST_BONDS for g in graphs
            )
        rooms = [self.rooms or (0, 0, 0, 0)]
        for graph in graphs:
            kinds = (
                np.unique_counts(table[:, 0]).counts for table in groups_of(graph, wider.elements, with_fours)
            )
            rooms.append(tuple(int(n) for counts in kinds for n in (counts.sum(), counts.max(initial=0))))
        needed = tuple(map(max, zip(*rooms, strict=True)))
        return wider if needed == self.rooms else replace(wider, rooms=needed)

    def order(self, data: Dataset) -> Int[np.ndarray, "frames atoms"]:
        orders = super().order(data)
        for row, order in enumerate(self._orders(data)):
            if order is not None:
                orders[row, : len(order)] = order
        return orders

    def strangers(self, data: Dataset) -> np.ndarray:
        return np.array([bool(self.numbers) and order is None for order in self._orders(data)], bool)

    def topology(self, data: Dataset) -> tuple:
        """Each frame's `Groups`, and whether it is the molecule."""
        graphs = self._graphs(data)
        places = {graph: place for place, graph in enumerate(dict.fromkeys(graphs))}
        tables = [
            np.zeros((len(places), room, size), np.int32)
            for room, size in zip(self.rooms[::2], (3, 5), strict=True)
        ]
        for graph, place in places.items():
            for table, found in zip(tables, groups_of(graph, self.elements, self.rooms[2] > 0), strict=True):
                table[place, : len(found)] = found
        rows = np.array([places[graph] for graph in graphs], int)
        known = np.array([graph == (self.numbers, self.bonds) for graph in places], bool)
        return Groups(*(table[rows] for table in tables)), known[rows]

    def __call__(
        self,
        numbers: Int[Array, " atoms"],
        positions: Float[Array, "atoms 3"],
        *topology: Groups | Array | np.ndarray,
    ) -> Float[Array, " d"]:
        if not topology:
            raise MfjaxError("The descriptor combined needs a frame's bonds. Call its describe(frames).")
        groups, is_molecule = topology
        distances, atoms = separations(numbers, positions)[1], spectra.power_spectra(numbers, positions)
        if self._molecule:
            whole = jnp.where(
                jnp.asarray(is_molecule), 1 / distances[np.tril_indices(len(self.numbers), -1)], _OUT_OF_REACH
            )
        else:
            whole = atoms.sum(axis=0) / (numbers > 0).sum()
        views = [
            *(group_sites(table, numbers, distances, fading=not self.numbers) for table in groups),
            Local()(numbers, positions),
            atom_sites(numbers, atoms),
            whole,
        ]
        return jnp.concatenate([view.ravel() for view in views])

    @property
    def components(self) -> tuple[str, ...]:
        """Those that the training frames have."""
        return tuple(name for name, component in self._layout.items() if component.n_sites)

    def kernel(self, inner: Kernel) -> Kernel:
        assert isinstance(inner, Blend)
        parts, spans, start = [], [], 0
        for name, (n_sites, width, most_alike) in self._layout.items():
            if name in inner.amplitudes:
                gaussians = Gaussians(inner.amplitudes[name], _NARROWEST[name] * 3.0 ** np.arange(N_WIDTHS))
                parts.append(
                    self._whole(gaussians) if name == "global" else OverSites(gaussians, width, most_alike)
                )
                spans.append((start, start + n_sites * width))
            start += n_sites * width
        return Sum(tuple(parts), tuple(spans))

    @property
    def _layout(self) -> dict[str, _Component]:
        size, alike = len(self.numbers), max(self.counts)
        return {
            "bonds": _Component(self.rooms[0], 3, self.rooms[1]),
            "groups": _Component(self.rooms[2], 8, self.rooms[3]),
            "local": _Component(self.n_atoms, Local.width, alike),
            "spectra": _Component(self.n_atoms, 2 + spectra.N_FEATURES, alike),
            "global": _Component(1, size * (size - 1) // 2 if self._molecule else spectra.N_FEATURES, 1),
        }

    @property
    def _molecule(self) -> InverseDistances | None:
        """What describes the whole frame. Where nothing does, the mean of its atoms' spectra stands in."""
        if self.numbers and has_inverse_distances((self.numbers, self.bonds)):
            return InverseDistances(n_atoms=len(self.numbers), numbers=self.numbers, bonds=self.bonds)
        return None

    def _whole(self, inner: Kernel) -> OnSites:
        return molecule.kernel(inner) if (molecule := self._molecule) else Whole(inner)

    def _orders(self, data: Dataset) -> list[list[int] | None]:
        return orders_in((self.numbers, self.bonds), data, mend=True) if self.numbers else [None] * len(data)

    def _graphs(self, data: Dataset) -> list[BondGraph]:
        """Each frame's bonds, with its atoms in `order`."""
        graphs = [(self.numbers, self.bonds)] * len(data)
        others = [row for row, order in enumerate(self._orders(data)) if order is None]
        for row, graph in zip(others, graphs_of(data[others]), strict=True):
            graphs[row] = graph
        return graphs
