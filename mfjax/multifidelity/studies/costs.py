"""What labels cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from mfjax.data import Dataset, Labels
from mfjax.errors import MfjaxError

_USUAL_POWER = 3.0  # of a job's cost in its molecule's size, give or take one


def with_costs(labels: Labels, costs: Sequence[float] | None) -> Labels:
    """`labels` with `costs` seconds per job at each level, or else their own, with means in the gaps."""
    known = ~np.isnan(labels.costs)
    if costs is None:
        means = np.nansum(labels.costs, axis=0) / np.where(known.any(axis=0), known.sum(axis=0), np.nan)
        return replace(labels, costs=np.where(known, labels.costs, means[None]))
    if len(costs) != len(labels.levels) or not all(0 < cost < np.inf for cost in costs):
        raise MfjaxError(f"Give one positive cost for each of {', '.join(labels.levels)}.")
    return replace(labels, costs=np.tile(np.array(costs, float), (len(known), 1)))


def job_costs(
    data: Dataset, labels: Labels, costs: Sequence[float] | None
) -> Float[np.ndarray, "frames levels"]:
    """Each job's seconds: `costs`, or else a power law in the size, fitted to those recorded.

    A hydrogen counts as a third of another atom, as in its orbitals.
    """
    if costs is not None:
        return with_costs(labels, costs).costs
    sizes, seconds = np.log((data.numbers > 1).sum(axis=1) + (data.numbers == 1).sum(axis=1) / 3), []
    for level, recorded in zip(labels.levels, labels.costs.T, strict=True):
        if not (known := recorded > 0).any():
            raise MfjaxError(f"No cost is recorded for {level}. Give the costs.")
        x, y = sizes[known] - sizes[known].mean(), np.log(recorded[known]) - np.log(recorded[known]).mean()
        noise = np.mean((y - x * (x @ y) / (x @ x + 1e-12)) ** 2) + 1e-20
        power = (x @ y + noise * _USUAL_POWER) / (x @ x + noise) if x @ x > 1e-12 else _USUAL_POWER
        shape = np.exp(max(power, 0) * sizes)
        seconds.append(shape / shape[known].mean() * recorded[known].mean())
    return np.transpose(seconds)
