"""The order in which frames get dearer labels."""

import numpy as np
from jaxtyping import Int

from mfjax.data import Dataset, Labels
from mfjax.data.offsets import design_of
from mfjax.multifidelity.models.model import Model
from mfjax.multifidelity.regression.covariances import covariances
from mfjax.multifidelity.regression.family import BLOCK
from mfjax.multifidelity.regression.ordering import depths_of, nested_order


def labelling_order(data: Dataset, labels: Labels, model: Model, seed: int) -> Int[np.ndarray, " frames"]:
    """The frames with the dearest labels first, and those with none last and at random.

    Among the leading ones of one depth, each next frame is the one at which the kernel's variance is largest
    after all before it. benchmarks/planning/choosing.py sets that beside other choices.
    """
    depths = depths_of(labels.mask)
    order = nested_order(design_of(data.numbers), depths, np.random.default_rng(seed))
    leading, descriptor = order[: min(np.count_nonzero(depths), BLOCK)], model.rows.descriptor
    if descriptor is None or np.ptp(depths[leading]) == 0:
        return order
    setting, features = model.surrogate.expansions[0].setting, descriptor.describe(data[leading].bare())
    left = covariances(model.rows.family.lift(setting.kernel), features, features)
    noise, waiting, chosen = max(setting.ridge, 1e-10 * np.diag(left).max()), depths[leading], []
    for _ in leading:
        chosen.append(row := np.where(waiting == waiting.max(), np.diag(left), -np.inf).argmax())
        left -= np.outer(left[row], left[row]) / (max(left[row, row], 0) + noise)
        waiting[row] = 0
    return np.concatenate([leading[chosen], order[len(leading) :]])
