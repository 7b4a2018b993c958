"""The models that a study compares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.methods import METHODS, Method
from mfjax.names import choose

# The supplement's two-level models. Each is MFML with sizes of its own at the baseline.
VARIANTS = ("hml", "predicted-delta")
STUDIED = (*METHODS, *VARIANTS)
# Unless sizes are given, no model has more rows than this.
DEFAULT_ROWS = 8192
Counts = Sequence[float | Sequence[float]] | np.ndarray


@dataclass(frozen=True)
class Point:
    """A model of `levels` with `sizes` labels each, on the curve of `name`, `baseline` and `growth`.

    `baseline` is the cheapest level that has a sub-model, or for `delta` the one that queries supply.
    """

    name: str
    baseline: int
    growth: float
    levels: tuple[int, ...]
    sizes: tuple[int, ...]

    @property
    def method(self) -> Method:
        return METHODS.get(self.name, METHODS["mfml"])


def list_points(
    available: Sequence[int],
    sizes: Counts | None,
    growths: Sequence[float],
    methods: Sequence[str] | None,
) -> list[Point]:
    """Every model for which the levels have labels enough. `sizes` holds target counts, or rows of counts."""
    names = STUDIED if methods is None else [choose("method", name, STUDIED) for name in methods]
    if not len(growths) or not all(1 <= growth < np.inf for growth in growths):
        raise MfjaxError("A growth factor must be 1 or more.")
    if sizes is None:
        largest = min(count / growths[0] ** step for step, count in enumerate(available[::-1]))
        sizes = sorted({int(largest * 2.0**power) for power in range(-14, 14)} - {0, 1})
    ladders = sorted(_ladders(sizes, growths, len(available)), key=lambda ladder: ladder[1][-1])

    def fits(point: Point) -> bool:
        return all(size <= available[level] for level, size in zip(point.levels, point.sizes, strict=True))

    reachable = [counts for _, counts in ladders if all(np.less_equal(counts, available))]
    # The paper's predicted baseline has half the rows of its largest model.
    fixed = max((counts[0] for counts in reachable), default=available[0]) // 2
    points = dict.fromkeys(
        p for g, counts in ladders for name in names for p in _models(name, g, counts, fixed)
    )
    if not any(map(fits, points)):
        raise MfjaxError(
            f"The levels have {', '.join(map(str, available))} training labels, "
            "too few for these sizes and methods."
        )
    return list(filter(fits, points))


def _ladders(
    sizes: Counts, growths: Sequence[float], n_levels: int
) -> Iterator[tuple[float, tuple[int, ...]]]:
    """A growth factor, 0 for explicit sizes, and the labels at each level."""
    for entry in sizes:
        counts = np.atleast_1d(entry)
        if (
            len(counts) not in (1, n_levels)
            or (np.diff(counts, append=2) > 0).any()
            or np.mod(counts, 1).any()
        ):
            raise MfjaxError(
                f"The size {':'.join(f'{n:g}' for n in counts)} must be a whole number from 2 up, "
                f"or {n_levels} of them that never grow."
            )
        if len(counts) > 1:
            yield 0.0, tuple(counts.astype(int).tolist())
        else:
            for growth in growths:
                yield (
                    float(growth),
                    tuple(round(int(counts[0]) * growth**step) for step in range(n_levels))[::-1],
                )


def _models(name: str, growth: float, counts: tuple[int, ...], fixed: int) -> Iterator[Point]:
    """One method's models at each baseline. Those that do not depend on the growth factor have it as 1."""
    top, n = len(counts) - 1, counts[-1]
    if name == "krr":
        yield Point(name, top, 1.0, (top,), (n,))
    elif name == "delta":
        yield from (Point(name, low, 1.0, (low, top), (n, n)) for low in range(top))
    elif name in VARIANTS:
        rows = n if name == "hml" else fixed
        if top > 0 and rows >= n:
            yield Point(name, 0, 1.0, (0, top), (rows, n))
    elif METHODS[name].delta:
        for low in range(1, top):
            yield Point(name, low, growth, (0, *range(low, top + 1)), (counts[low], *counts[low:]))
    else:
        yield from (Point(name, low, growth, tuple(range(low, top + 1)), counts[low:]) for low in range(top))
