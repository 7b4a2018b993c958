"""The rows of a regression that has forces among its labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mfjax.multifidelity.core.tiles import largest_tile


class ByFrame(NamedTuple):
    """Some frames, with the `places` of their rows, or -1. Frames of values alone have no `tangents`."""

    features: Float[np.ndarray, "frames d"]
    places: Int[np.ndarray, "frames width"]
    shares: Float[np.ndarray, "frames width"]
    tangents: Float[np.ndarray, "frames width d"] | None

    @classmethod
    def of_values(cls, features: Float[np.ndarray, "frames d"]) -> "ByFrame":
        return cls(features, np.arange(len(features))[:, None], np.ones((len(features), 1)), None)


@dataclass(frozen=True, eq=False)
class Slopes:
    """Row i is `shares[i]` times the value at the frame `owners[i]`, plus the slope along `displacements[i]`.

    It is indexed as an array of rows is. The slopes of the frames' `features` take far more room than those,
    so `along(frames, displacements)` computes them when they are wanted. A frame has up to `width` rows.
    """

    features: Float[np.ndarray, "frames d"]
    owners: Int[np.ndarray, " rows"]
    shares: Float[np.ndarray, " rows"]
    displacements: Float[np.ndarray, "rows atoms 3"]
    along: Callable[[np.ndarray, np.ndarray], np.ndarray]
    width: int

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, rows: slice | np.ndarray) -> "Slopes":
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        return replace(
            self, owners=self.owners[rows], shares=self.shares[rows], displacements=self.displacements[rows]
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.features.shape[1]

    @cached_property
    def by_frame(self) -> list[ByFrame]:
        """The frames that have only a value, and the others."""
        frames, which, counts = np.unique(self.owners, return_inverse=True, return_counts=True)
        places, order = (
            np.full((len(frames), max(self.width, counts.max())), -1),
            np.argsort(which, kind="stable"),
        )
        places[which[order], np.arange(len(self)) - (counts.cumsum() - counts)[which[order]]] = order
        shares = np.where(places >= 0, self.shares[places], 0)
        moves = np.bincount(which, self.displacements.any(axis=(1, 2))) + counts > 1
        groups = []
        if not moves.all():
            groups.append(
                ByFrame(self.features[frames[~moves]], places[~moves, :1], shares[~moves, :1], None)
            )
        if moves.any():
            frames, places = frames[moves], places[moves]
            motions = np.where((places >= 0)[:, :, None, None], self.displacements[places], 0)
            groups.append(ByFrame(self.features[frames], places, shares[moves], self.along(frames, motions)))
        return groups

    def contracted(self, weights: Float[np.ndarray, " leading"]) -> "Slopes":
        """One row for each frame: the sum of its leading rows, each times its weight."""
        rows = self[: len(weights)]
        frames, which = np.unique(rows.owners, return_inverse=True)
        displacements = np.zeros((len(frames), *rows.displacements.shape[1:]))
        np.add.at(displacements, which, weights[:, None, None] * rows.displacements)
        shares = np.bincount(which, weights * rows.shares)
        return replace(self, owners=frames, shares=shares, displacements=displacements, width=1)

    def tangents(self) -> Float[np.ndarray, "rows d"]:
        """The slope of its frame's features along each row's displacement."""
        tangents = np.zeros(self.shape)
        for _, places, _, own in self.by_frame:
            if own is not None:
                tangents[places[places >= 0]] = own[places >= 0]
        return tangents


Points = Float[np.ndarray, "_rows _d"] | Slopes  # in an array, each row is the value at its features


def by_frame(points: Points) -> list[ByFrame]:
    return points.by_frame if isinstance(points, Slopes) else [ByFrame.of_values(points)]


def strips_of(points: Points) -> list[slice]:
    """The rows in strips of about two tiles. No frame is cut in two, since each half would cost the whole."""
    edges = np.arange(0, len(points), 2 * largest_tile())
    if isinstance(points, Slopes):
        firsts = np.flatnonzero(np.diff(points.owners, prepend=-1))
        edges = np.unique(firsts[np.searchsorted(firsts, edges, side="right") - 1])
    return [slice(*ends) for ends in pairwise([*edges.tolist(), len(points)])]


def features_of(points: Points, rows: Int[np.ndarray, " chosen"]) -> Float[np.ndarray, "chosen d"]:
    """Those of the frames that these rows belong to."""
    return points.features[points.owners[rows]] if isinstance(points, Slopes) else points[rows]


def is_value(points: Points) -> np.ndarray:
    return points.shares != 0 if isinstance(points, Slopes) else np.ones(len(points), bool)


def spelled_out(points: Points) -> Float[np.ndarray, "rows d"]:
    """Rows that stand alone: with slopes, those that `WithSlopes` reads."""
    if isinstance(points, Slopes):
        return np.column_stack([points.features[points.owners], points.tangents(), points.shares])
    return points
