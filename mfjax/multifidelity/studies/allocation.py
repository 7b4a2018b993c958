"""The nested sizes that give the least error for their cost."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

Table = Float[np.ndarray, "levels options"]
Choice = Int[np.ndarray, " levels"]


def best_choice(squares: Table, costs: Table, *, budget: float | None, error: float | None) -> Choice:
    """An option for each level, never later for a dearer one, within `budget` or else reaching `error`.

    Infinite `squares` are not on offer. A price on the cost makes the levels independent but for their order,
    and is found by bisection. Dear jobs come in large steps, so each level in turn is then held, from the
    dearest on, and the cheaper ones take up the slack.
    """
    squares, levels = squares.copy(), np.arange(len(squares))

    def is_met(choice: Choice) -> bool:
        if budget is not None:
            return bool(costs[levels, choice].sum() <= budget)
        return bool(squares[levels, choice].sum() <= (error or 0) ** 2)

    scale = np.log((squares[np.isfinite(squares)].max() + 1e-300) / (costs.max() or 1))
    ends = (scale + 60, scale - 120)[:: 1 if budget is not None else -1]
    choice = _nested_least(squares + np.exp(ends[0]) * costs)
    for level in levels[::-1]:
        choice = _bisected(lambda price: _nested_least(squares + np.exp(price) * costs), is_met, *ends)
        squares[level, np.arange(squares.shape[1]) != choice[level]] = np.inf
    return choice


def _bisected(
    at: Callable[[float], Choice], is_met: Callable[[Choice], bool], met: float, unmet: float
) -> Choice:
    for _ in range(36):
        middle = (met + unmet) / 2
        met, unmet = (middle, unmet) if is_met(at(middle)) else (met, middle)
    return at(met)


def _nested_least(totals: Table) -> Choice:
    """By dynamic programming, from the cheapest level to the dearest and back."""
    for level in range(1, len(totals)):
        totals[level] += np.minimum.accumulate(totals[level - 1, ::-1])[::-1]
    choice = [0]
    for row in totals[::-1]:
        choice.append(choice[-1] + int(row[choice[-1] :].argmin()))
    return np.array(choice[:0:-1])
