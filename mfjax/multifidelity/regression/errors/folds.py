"""Which frames are held out together: at random, or as whole neighbourhoods that the geometries show."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from mfjax.multifidelity.regression.problem import Problem

_NEAR_FOLDS, _FAR_FOLDS = 16, 8
# Of the rows and of the target labels, in one neighbourhood. A trajectory drifts, which short stretches hide.
_LARGEST_SHARE = 0.25
_MOST_LEFT_OUT = 2048  # rows in far folds, and half as many in near ones: each costs a substitution
_MOST_LINKED = 4096  # later frames join the nearest of these


class Folds(NamedTuple):
    """The `rows` that are left out, and each frame's fold, which is -1 if it always stays in.

    A `near` fold is a random sample, so its frames keep their neighbours. A `far` one holds neighbourhoods.
    In the order of their `places`, frames lie beside their neighbours.
    """

    rows: Int[np.ndarray, " left"]
    near: Int[np.ndarray, " frames"]
    far: Int[np.ndarray, " frames"]
    places: Int[np.ndarray, " frames"]

    @classmethod
    def of(cls, problem: Problem) -> "Folds":
        """The leading frames, which have the dearest labels, and their neighbourhoods.

        Where all frames have them, the last serve as well, and need only the end of the factor.
        """
        counts, placed = np.bincount(problem.owners), len(problem.coordinates)
        at_target = np.isin(np.arange(len(counts)), problem.owners[: problem.sizes[-1]])
        most_rows = min(_LARGEST_SHARE * counts.sum(), _MOST_LEFT_OUT / 2)
        loads = np.column_stack([counts / most_rows, at_target / (_LARGEST_SHARE * at_target.sum())])
        groups, places = neighbourhoods(problem.coordinates, loads[:placed])
        sizes = np.bincount(groups, counts[:placed])
        direction = -1 if np.ptp(problem.sizes) == 0 else 1
        order = np.array(list(dict.fromkeys(groups[::direction].tolist())))
        chosen = order[: max(np.count_nonzero(sizes[order].cumsum() <= _MOST_LEFT_OUT), 1)]
        fold_of, filled = np.full(len(sizes), -1), np.zeros(_FAR_FOLDS)
        for group in chosen[np.argsort(-sizes[chosen], kind="stable")]:
            fold_of[group] = fold = filled.argmin()
            filled[fold] += sizes[group]
        far = np.pad(fold_of[groups], (0, len(counts) - placed), constant_values=-1)
        before = (counts[::direction].cumsum() - counts[::direction])[::direction]
        is_near = (before < _MOST_LEFT_OUT / 2) | (counts.sum() <= _MOST_LEFT_OUT)
        # Each run of frames starts one fold later, or formulas that take turns would share their folds.
        runs, turns = np.divmod(np.arange(len(counts)), _NEAR_FOLDS)
        near = np.where(is_near, (runs + turns) % _NEAR_FOLDS, -1)
        places = np.concatenate([places, np.arange(placed, len(counts))])
        return cls(np.flatnonzero((is_near | (far >= 0))[problem.owners]), near, far, places)


def neighbourhoods(
    coordinates: Float[np.ndarray, "frames d"], loads: Float[np.ndarray, "frames kinds"]
) -> tuple[Int[np.ndarray, " frames"], Int[np.ndarray, " frames"]]:
    """Each frame's group, named by its first frame, and its place among the leaves of the tree of clusters.

    The groups are the largest single-linkage clusters whose loads add up to no more than one.
    Single linkage follows chains of nearest neighbours. So the copies of a molecule become one group, a
    trajectory falls into stretches however its file is ordered, and unrelated frames mostly stay alone.
    """
    coordinates = coordinates - coordinates.mean(axis=0, keepdims=True)
    linked = coordinates[:_MOST_LINKED]
    count, norms = len(linked), (linked**2).sum(axis=1)[None]
    later = (coordinates[start : start + count] for start in range(count, len(coordinates), count))
    nearest = np.concatenate([np.arange(count), *((norms - 2 * x @ linked.T).argmin(axis=1) for x in later)])
    squares = squareform(norms + norms.T - 2 * linked @ linked.T, checks=False).clip(min=0)
    tree = linkage(squares, "single")
    merges = tree[:, :2].astype(int)
    totals, firsts = np.zeros((2 * count - 1, loads.shape[1])), np.arange(2 * count - 1)
    np.add.at(totals, nearest, loads)
    for cluster, (a, b) in enumerate(merges.tolist(), start=count):
        totals[cluster], firsts[cluster] = totals[a] + totals[b], min(firsts[a], firsts[b])
    for cluster in np.flatnonzero((totals[count:] <= 1).all(axis=1))[::-1]:
        firsts[merges[cluster]] = firsts[count + cluster]
    return firsts[nearest], np.argsort(leaves_list(tree))[nearest]
