"""What labels cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mfjax.data import Labels
from mfjax.errors import MfjaxError


def with_costs(labels: Labels, costs: Sequence[float] | None) -> Labels:
    """`labels` with `costs` seconds per job at each level, or else their own, with means in the gaps."""
    known = ~np.isnan(labels.costs)
    if costs is None:
        means = np.nansum(labels.costs, axis=0) / np.where(known.any(axis=0), known.sum(axis=0), np.nan)
        return replace(labels, costs=np.where(known, labels.costs, means[None]))
    if len(costs) != len(labels.levels) or not all(0 < cost < np.inf for cost in costs):
        raise MfjaxError(f"Give one positive cost for each of {', '.join(labels.levels)}.")
    return replace(labels, costs=np.tile(np.array(costs, float), (len(known), 1)))
