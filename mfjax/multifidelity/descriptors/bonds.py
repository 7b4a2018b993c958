"""Bond graphs, and the orders of the atoms in which two of them are the same."""

from collections import defaultdict
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from ase.data import covalent_radii
from jaxtyping import Float

from mfjax.data import Dataset
from mfjax.data.composition import pair_distances

LONGEST_BOND = 1.25  # in sums of covalent radii
BondGraph = tuple[tuple[int, ...], tuple[int, ...]]  # atomic numbers, and which of their pairs are bonds


def reduced_lengths(data: Dataset, size: int) -> Float[np.ndarray, "frames pairs"]:
    """The distances between the first `size` atoms, in sums of covalent radii."""
    (i, j), radii = np.tril_indices(size, -1), covalent_radii[data.numbers]
    return pair_distances(data.positions[:, :size]) / (radii[:, i] + radii[:, j])


@lru_cache(maxsize=4096)
def matches(reference: BondGraph, graph: BondGraph, most: int) -> list[list[int]]:
    """Orders of the atoms of `graph` that turn it into `reference`."""
    import networkx

    found = networkx.vf2pp_all_isomorphisms(_network(reference), _network(graph), node_label="number")
    return [[mapping[atom] for atom in range(len(mapping))] for mapping in islice(found, most)]


def molecules_of(data: Dataset) -> list[dict[int, list[int]]]:
    """For each bond graph in `data`, its frames' rows, each with the order that numbers their atoms alike."""
    import networkx

    references: dict[str, BondGraph] = {}
    molecules = defaultdict(dict)
    for row, size in enumerate(data.n_atoms.tolist()):
        bonds = np.flatnonzero(reduced_lengths(data[row], size) < LONGEST_BOND)
        graph = tuple(data.numbers[row, :size].tolist()), tuple(bonds.tolist())
        # The search for a match is slow to fail, so only graphs with one hash are compared.
        key = networkx.weisfeiler_lehman_graph_hash(_network(graph), node_attr="number", iterations=8)
        reference = references.setdefault(key, graph)
        for order in [list(range(size))] if graph == reference else matches(reference, graph, 1):
            molecules[key][row] = order
    return list(molecules.values())


def _network(graph: BondGraph) -> Any:
    import networkx

    (numbers, bonds), network = graph, networkx.Graph()
    network.add_nodes_from((atom, {"number": number}) for atom, number in enumerate(numbers))
    network.add_edges_from(np.transpose(np.tril_indices(len(numbers), -1))[list(bonds)].tolist())
    return network
