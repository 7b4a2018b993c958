"""Room for further elements in a trained model, whose predictions for its own stay as they are."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, PyTree

from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.calibration import Calibration
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.equivariant.overlap import Overlaps

_NOBLE_GASES = np.array([2, 10, 18, 36, 54, 86, 118])


def widened(model: Correction, layout: Layout, basis: str) -> Correction:
    """`model` on a `layout` that includes its own. A new element starts as the most similar known one."""
    if layout == model.layout:
        return model
    if model.backbone is not None:
        raise MfjaxError(
            f"The frames hold an element that the backbone {model.backbone.name} has not seen, and only "
            "the built-in one can gain elements. Leave out those frames, or train a new network."
        )
    known, places = len(model.layout.elements), _irrep_places(model.layout, layout)
    species, hidden = _most_similar(layout.elements, model.layout.elements), 2 * model.sizes.width
    is_known = np.isin(layout.elements, model.layout.elements)

    def by_irrep(weights: np.ndarray) -> np.ndarray:
        """The last axis runs through the irreps several times. New irreps get zeros."""
        old = weights.reshape(*weights.shape[:-1], -1, len(model.layout.irreps))
        new = np.zeros((*old.shape[:-1], len(layout.irreps)), weights.dtype)
        new[..., places] = old
        return new.reshape(*weights.shape[:-1], -1)

    rules = {
        "atom_embedding": lambda w: w[species],
        "edge_embedding": lambda w: np.vstack([w[species], w[known + species], w[2 * known :]]),
        "atom_head": lambda w: by_irrep(w[species] * is_known[:, None, None]),
        "edge_head": lambda w: np.pad(by_irrep(w), [(0, layout.orders - len(w)), (0, 0), (0, 0)]),
        "modulation": lambda w: np.hstack([w[:, :hidden], by_irrep(w[:, hidden:])]),
    }

    def carried(weights: PyTree) -> PyTree:
        def one(path: tuple[Any, ...], leaf: Any) -> Any:
            return jax.device_put(rules.get(path[0].key, np.asarray)(np.asarray(leaf)))

        return jax.tree.map_with_path(one, weights)

    return replace(
        model,
        weights=carried(model.weights),
        adapter=carried(model.adapter),
        calibration=keeping(model, layout, Calibration.fit(layout, [])),
        overlaps=Overlaps.tabulate(layout, basis),
        layout=layout,
    )


def keeping(model: Correction, layout: Layout, fitted: Calibration) -> Calibration:
    """`fitted`, which is on the wider `layout`, with the offsets and scales that `model` has already."""
    species = np.searchsorted(layout.elements, model.layout.elements)
    irreps, knots, orders = (
        _irrep_places(model.layout, layout),
        np.arange(fitted.pair_offsets.shape[2]),
        np.arange(model.layout.orders),
    )
    axes = [(species,), (species,), (species, species, knots), (species, species, knots, orders)]
    tables = [np.array(table) for table in jax.tree.leaves(fitted)]
    for table, leading, own in zip(tables, axes, jax.tree.leaves(model.calibration), strict=True):
        table[np.ix_(*leading, irreps)] = own
    return Calibration(*jax.device_put(tables))


def _irrep_places(narrow: Layout, wide: Layout) -> Int[np.ndarray, " irreps"]:
    def named(layout: Layout) -> list[tuple]:
        return [(layout.shells[a], layout.shells[b], degree) for a, b, degree in layout.irreps.tolist()]

    return np.array(list(map(named(wide).index, named(narrow))))


def _most_similar(elements: tuple[int, ...], known: tuple[int, ...]) -> Int[np.ndarray, " species"]:
    """The nearest in the periodic table, where a column counts as two rows: Cl for Br, and C for Si."""

    def places(numbers: tuple[int, ...]) -> np.ndarray:
        rows = np.searchsorted(_NOBLE_GASES, numbers)
        return np.stack([rows, 2 * (_NOBLE_GASES[rows] - numbers)], axis=1)

    return np.abs(places(elements)[:, None] - places(known)[None]).sum(axis=2).argmin(axis=1)
