"""Kernel matrices between any rows, put together on the host from blocks of a few fixed sizes.

So each part of a kernel is compiled once, whatever the number of rows.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from mfjax.multifidelity.core.blocks import Arranged, frame_blocks
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.sites import OnSites, OverSites, Sites, Sum, parts_of, summed
from mfjax.multifidelity.objects import is_built_in
from mfjax.multifidelity.regression.slopes import ByFrame, Points, Slopes, by_frame
from mfjax.runtime.devices import computed, on_cpu

# The rows of a block on a CPU: of values of a kernel over sites, of other values, and with slopes.
_SITE_ROWS, _PLAIN_ROWS, _SLOPE_ROWS = 128, 512, 176
_FEWEST_SITES = 12  # in a class
_ON_ACCELERATORS = 8  # times as many


def is_assembled(kernel: Kernel, *points: Points) -> bool:
    """Whether its matrices come from here. Others are built inside the compiled solver, tile by tile."""
    return isinstance(kernel, Sum) or any(isinstance(part, Slopes) for part in points)


class Against:
    """The kernel between any rows and the fixed rows `points`, whose blocks are laid out once."""

    def __init__(self, kernel: Kernel, points: Points) -> None:
        self.parts: list[tuple[OnSites, slice]] = jax.device_get(parts_of(kernel))
        self.points, self._laid_out = points, {}

    def __call__(self, others: Points) -> Float[np.ndarray, "others points"]:
        # The padding's place, -1, is a spare row and column.
        matrix, same = np.zeros((len(others) + 1, len(self.points) + 1)), others is self.points
        theirs = by_frame(self.points)
        for (i, a), (j, b) in product(enumerate(theirs if same else by_frame(others)), enumerate(theirs)):
            for place, (part, span) in enumerate(self.parts if j <= i or not same else []):
                # With one row a frame there is nothing to share between rows, but a lone query is no block.
                is_lone = len(others) == 1 and is_built_in(part.inner)
                if a.tangents is None and b.places.shape[1] == 1 and not is_lone:
                    work, lay_out = partial(_values, part), partial(_value_blocks, part, span)
                    key, left = (j, place, "values"), lay_out(a)
                    right = self._laid_out.get(key) or lay_out(b)
                else:
                    classes = self._laid_out.get((place,)) or _classes(part, _features(self.points)[:, span])
                    self._laid_out[place,] = classes
                    if not classes:
                        continue
                    work = partial(frame_blocks, part.inner)
                    lay_out = partial(_slope_blocks, part, span, classes)
                    key, left = (j, place, "slopes"), lay_out(a, _features(others), first=True)
                    right = self._laid_out.get(key) or lay_out(b, _features(self.points), first=False)
                self._laid_out[key] = right
                pairs = [
                    (x, y) for m, x in enumerate(left) for y in right[: m + 1 if same and i == j else None]
                ]
                blocks = computed(work, [(x, y) for (_, x), (_, y) in pairs])
                for ((rows, _), (columns, _)), block in zip(pairs, blocks, strict=True):
                    block = block.reshape(rows.size, columns.size)
                    matrix[np.ix_(rows.ravel(), columns.ravel())] += block
                    if same and rows[0, 0] != columns[0, 0]:
                        matrix[np.ix_(columns.ravel(), rows.ravel())] += block.T
        return matrix[:-1, :-1]


def covariances(kernel: Kernel, a: Points, b: Points) -> Float[np.ndarray, "a b"]:
    return Against(kernel, b)(a)


def own_variances(kernel: Kernel, features: Float[np.ndarray, "rows d"]) -> Float[np.ndarray, " rows"]:
    """The kernel of each row with itself."""
    size, total = 1 if len(features) == 1 else _SITE_ROWS, np.zeros(len(features))
    for (part, span), start in product(parts_of(kernel), range(0, len(features), size)):
        rows = np.arange(start, start + size).clip(max=len(features) - 1)
        total[start : start + size] += np.asarray(_own(part, features[rows, span]))[: len(features) - start]
    return total


def _features(points: Points) -> np.ndarray:
    """Those of all the frames that some rows were taken from, so that all parts get the same shapes."""
    return points.features if isinstance(points, Slopes) else points


def _chunks(
    group: ByFrame, size: int
) -> Iterator[tuple[Int[np.ndarray, " size"], Int[np.ndarray, "size width"]]]:
    """Equally many frames at a time, and the places of their rows."""
    count, size = len(group.places), size * (1 if on_cpu() or size == 1 else _ON_ACCELERATORS)
    for start in range(0, count, size):
        frames = np.arange(start, start + size)
        yield (
            frames.clip(max=count - 1),
            np.where((frames < count)[:, None], group.places[frames % count], -1),
        )


def _value_blocks(part: OnSites, span: slice, group: ByFrame) -> list[tuple]:
    arrays = (
        group.features[:, span],
        group.shares[:, 0],
        None if group.tangents is None else group.tangents[:, 0, span],
    )
    chunks = _chunks(group, _SITE_ROWS if isinstance(part, OverSites) else _PLAIN_ROWS)
    return [
        (places, jax.device_put([x if x is None else x[frames] for x in arrays])) for frames, places in chunks
    ]


@jax.jit
def _values(part: OnSites, a: list, b: list) -> Float[Array, "a b"]:
    (x, scales, _), (y, shares, tangents) = a, b
    if tangents is None:
        return scales[:, None] * part.matrix(x, y) * shares[None]
    values, slopes = jax.jvp(partial(part.matrix, x), (y,), (tangents,))
    return scales[:, None] * (values * shares[None] + slopes)


@jax.jit
def _own(part: OnSites, features: Float[Array, "rows d"]) -> Float[Array, " rows"]:
    return jax.lax.map(
        lambda x: summed(part.inner, part.sites(x, first=True), part.sites(x, first=False)), features
    )


def _classes(part: OnSites, features: Float[np.ndarray, "frames d"]) -> list[list[int]]:
    """The kinds, packed into classes of about equally many sites. A block's work goes with their squares."""
    table = (
        np.asarray(part.sites(features, first=False).kinds)
        if isinstance(part, OverSites)
        else np.ones((1, 1))
    )
    most = {int(kind): int((table == kind).sum(axis=1).max()) for kind in np.unique(table[table > 0])}
    classes, room = [], max([*most.values(), _FEWEST_SITES])
    for kind in sorted(most, key=most.__getitem__, reverse=True):
        fitting = (kinds for kinds in classes if sum(most[other] for other in kinds) + most[kind] <= room)
        if (found := next(fitting, None)) is None:
            classes.append(found := [])
        found.append(kind)
    return classes


def _slope_blocks(
    part: OnSites, span: slice, classes: list[list[int]], group: ByFrame, among: np.ndarray, *, first: bool
) -> list[tuple]:
    """Sites of other kinds than those of the `classes` have no partner, and are left out."""
    everywhere = part.sites(among[: None if isinstance(part, OverSites) else 1, span], first=first).kinds
    size = max(*(int(np.isin(everywhere, kinds).sum(axis=1).max()) for kinds in classes), 1)
    blocks, width = [], group.places.shape[1]
    for frames, places in _chunks(group, 1 if len(among) == 1 else min(max(_SLOPE_ROWS // width, 1), 32)):
        x = group.features[frames, span]
        sites = part.sites(x, first=first)
        slopes = np.zeros_like(x)[:, None] if group.tangents is None else group.tangents[frames, :, span]
        tangents = part.tangents(
            Sites(*(a[:, None] for a in sites)), slopes, group.shares[frames], first=first
        )
        members = np.stack([np.isin(sites.kinds, kinds) for kinds in classes])
        order = np.argsort(~members, axis=2, kind="stable")[:, :, :size]
        real, frame = np.take_along_axis(members, order, axis=2), np.arange(len(x))[None, :, None]
        vectors = sites.vectors[frame, order]
        vectors[~real, 0] = 0
        tangents = (tangents.swapaxes(1, 2)[frame, order] * real[..., None, None]).swapaxes(2, 3)
        blocks.append((places, jax.device_put(Arranged(Sites(sites.kinds[frame, order], vectors), tangents))))
    return blocks
