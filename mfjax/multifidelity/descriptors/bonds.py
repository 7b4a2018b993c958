"""Bond graphs, and the orders of the atoms in which two of them are the same."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from ase.data import covalent_radii
from jaxtyping import Float, Int

from mfjax.data import Dataset
from mfjax.data.composition import pair_distances

LONGEST_BOND = 1.25  # in sums of covalent radii
FADING = 0.35, 0.55  # Å beyond that sum: where a bond begins to fade, and where it is gone
_FRAMES_PER_PASS = 1024
BondGraph = tuple[tuple[int, ...], tuple[int, ...]]  # atomic numbers, and which of their pairs are bonds


def reduced_lengths(data: Dataset, size: int) -> Float[np.ndarray, "frames pairs"]:
    """The distances between the first `size` atoms, in sums of covalent radii."""
    (i, j), radii = np.tril_indices(size, -1), covalent_radii[data.numbers]
    return pair_distances(data.positions[:, :size]) / (radii[:, i] + radii[:, j])


def bonded_pairs(graph: BondGraph) -> Int[np.ndarray, "bonds 2"]:
    return np.transpose(np.tril_indices(len(graph[0]), -1))[list(graph[1])]


def graphs_of(data: Dataset) -> list[BondGraph]:
    """Each frame's atoms, and those of its pairs that are near enough to count as bonds at all."""
    (i, j), graphs = np.tril_indices(data.numbers.shape[1], -1), []
    for part in _passes(data):
        radii = covalent_radii[part.numbers]
        bonded = (pair_distances(part.positions) - radii[:, i] - radii[:, j] < FADING[1]) & (
            part.numbers[:, i] > 0
        )
        for numbers, pairs in zip(part.numbers, bonded, strict=True):
            graphs.append((tuple(numbers[numbers > 0].tolist()), tuple(np.flatnonzero(pairs).tolist())))
    return graphs


def typical_graph(data: Dataset) -> BondGraph | None:
    """That of a frame with the median count of bonds, if all frames have one number of atoms beyond one."""
    size, some = int(data.n_atoms[0]), data[:: max(len(data) // 256, 1)]
    if size < 2 or (data.n_atoms != size).any():
        return None
    bonded = reduced_lengths(some, size) < LONGEST_BOND
    typical = np.argsort(bonded.sum(axis=1), kind="stable")[len(some) // 2]
    return tuple(some.numbers[typical, :size].tolist()), tuple(np.flatnonzero(bonded[typical]).tolist())


def shared_graph(*frames: Dataset) -> BondGraph | None:
    """The bond graph of the one molecule that all `frames` are, if they are one."""
    graph = typical_graph(frames[0])
    parts = (part for data in frames for part in _passes(data))
    return graph if graph and all(None not in orders_in(graph, part) for part in parts) else None


def orders_in(graph: BondGraph, data: Dataset, *, mend: bool = False) -> list[list[int] | None]:
    """For each frame, an order of its atoms in which as many of its closest pairs are the graph's bonds.

    With `mend`, a frame that has no such order may yet have one with bonds that are torn far apart.
    """
    size, orders = len(graph[0]), []
    if data.numbers.shape[1] < size:
        return [None] * len(data)
    for part in _passes(data):
        ranked = np.argsort(lengths := reduced_lengths(part, size), axis=1)
        closest = np.sort(ranked[:, : len(graph[1])], axis=1).tolist()
        for row, (numbers, count) in enumerate(
            zip(part.numbers[:, :size].tolist(), part.n_atoms, strict=True)
        ):
            order = _order(graph, (tuple(numbers), tuple(closest[row]))) if count == size else None
            if mend and order is None and count == size:
                order = _mended(graph, numbers, lengths[row])
            orders.append(order)
    return orders


def _mended(graph: BondGraph, numbers: list[int], lengths: Float[np.ndarray, " pairs"]) -> list[int] | None:
    """An order in which a frame has all but one or two of the graph's bonds, and no other."""
    bonds = set(np.flatnonzero(lengths < LONGEST_BOND).tolist())
    for guess in ((tuple(numbers), graph[1]), _saturated(graph, numbers, np.argsort(lengths))):
        if bonds <= set(guess[1]) and len(bonds) >= len(graph[1]) - 2 and (order := _order(graph, guess)):
            return order
    return None


def _saturated(graph: BondGraph, numbers: list[int], ranked: Int[np.ndarray, " pairs"]) -> BondGraph:
    """The closest pairs that give no atom more bonds than one of its element has in `graph`."""
    degrees = np.bincount(bonded_pairs(graph).ravel(), minlength=len(numbers))
    free = [degrees[np.equal(graph[0], number)].max(initial=0) for number in numbers]
    (i, j), bonds = np.tril_indices(len(numbers), -1), []
    for pair in ranked.tolist():
        if free[i[pair]] and free[j[pair]]:
            free[i[pair]] -= 1
            free[j[pair]] -= 1
            bonds.append(pair)
    return tuple(numbers), tuple(sorted(bonds[: len(graph[1])]))


@lru_cache(maxsize=4096)
def _order(reference: BondGraph, graph: BondGraph) -> list[int] | None:
    if graph == reference:
        return list(range(len(graph[0])))
    # The search for a match is slow to fail, so only graphs with one hash are compared.
    return next(iter(matches(reference, graph, 1)), None) if _hash(graph) == _hash(reference) else None


@lru_cache(maxsize=4096)
def _hash(graph: BondGraph) -> str:
    import networkx

    return networkx.weisfeiler_lehman_graph_hash(_network(graph), node_attr="number", iterations=8)


def _passes(data: Dataset) -> Iterator[Dataset]:
    return (data[start : start + _FRAMES_PER_PASS] for start in range(0, len(data), _FRAMES_PER_PASS))


@lru_cache(maxsize=4096)
def matches(reference: BondGraph, graph: BondGraph, most: int) -> list[list[int]]:
    """Orders of the atoms of `graph` that turn it into `reference`."""
    import networkx

    found = networkx.vf2pp_all_isomorphisms(_network(reference), _network(graph), node_label="number")
    return [[mapping[atom] for atom in range(len(mapping))] for mapping in islice(found, most)]


def molecules_of(data: Dataset) -> list[dict[int, list[int]]]:
    """For each bond graph in `data`, its frames' rows, each with the order that numbers their atoms alike."""
    references: dict[str, BondGraph] = {}
    molecules = defaultdict(dict)
    for row, size in enumerate(data.n_atoms.tolist()):
        bonds = np.flatnonzero(reduced_lengths(data[row], size) < LONGEST_BOND)
        graph = tuple(data.numbers[row, :size].tolist()), tuple(bonds.tolist())
        key = _hash(graph)
        if (order := _order(references.setdefault(key, graph), graph)) is not None:
            molecules[key][row] = order
    return list(molecules.values())


def _network(graph: BondGraph) -> Any:
    import networkx

    network = networkx.Graph()
    network.add_nodes_from((atom, {"number": number}) for atom, number in enumerate(graph[0]))
    network.add_edges_from(bonded_pairs(graph).tolist())
    return network
