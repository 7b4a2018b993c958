"""Choosing the kernel, the parameters and the ridge: where searches start, and which of them wins."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby

import numpy as np
from jaxtyping import Float

from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.descriptors.combined import Combined
from mfjax.multifidelity.objects import is_built_in, parameters_of, with_parameters
from mfjax.multifidelity.regression.family import FEWEST_ROWS, Family, Setting
from mfjax.multifidelity.regression.slopes import Points
from mfjax.multifidelity.regression.tuning.amplitudes import Amplitudes
from mfjax.multifidelity.regression.tuning.likelihood import LENGTH_SCALE, Candidate, Search
from mfjax.runtime.blas import serial_blas

# The length scale and ridge of a plain interpolant, in the units of a search.
_PLAIN = np.log([2.0, 1e-8])
# A level gets hyperparameters of its own if they cut its error by a tenth and gain 2 each in log likelihood.
_LEAST_GAIN, _LEAST_EVIDENCE = 0.1, 2.0
# A start is scaled by one of these if that cuts the error by a hundredth.
_SCALINGS, _SCALING_GAIN = 10.0 ** np.r_[-5:0, 1:6], 0.01


class Tuning:
    """Fills in what `family` leaves open, for regressions on leading parts of `points`."""

    def __init__(self, family: Family, points: Points) -> None:
        self.family, self.points, self._sum = family, points, None
        if isinstance(family.descriptor, Combined):
            self._sum = Amplitudes(family.descriptor, points[: family.tuned_rows], len(points))

    @serial_blas()
    def shared(self, terms: Float[np.ndarray, "rows terms"]) -> Setting:
        """`terms` add up to the target, and each ends in NaN where unknown."""
        if self._sum:
            return (
                self._sum.plain()
                if len(terms) < FEWEST_ROWS
                else self._sum.setting(self._sum.best(terms).values)
            )
        if _is_settled(self.family):
            return Setting(self.family.kernels[0], self.family.ridge or 0.0)
        found, ridge = best_candidate(self.family, None, self.points, terms)
        return Setting(found.kernel, ridge)

    @serial_blas()
    def own(self, shared: Setting, term: Float[np.ndarray, " rows"]) -> Setting:
        """Hyperparameters for one term alone where they pay, and else `shared` itself."""
        if _is_settled(self.family) or len(term) < 2 * FEWEST_ROWS:
            return shared
        count = min(len(term), self.family.tuned_rows)
        if self._sum:
            score, values, shares = self._sum.best(term[:, None])
            found, before, free = (
                self._sum.setting(values),
                self._sum.score_of(shared, term),
                (count * shares > 1).sum(),
            )
        else:
            search = Search(
                self.family, Candidate(shared.kernel, None), self.points[: len(term)], term[:, None]
            )
            score, (candidate, ridge) = search.descend([search.start])
            before = search.value(
                np.append(search.start, np.log(max(shared.ridge, 1e-300) / search.diagonal))
            )
            found, free = Setting(candidate.kernel, ridge), 1 + max(len(search.start), 1)
        return found if before - score > max(_LEAST_GAIN, _LEAST_EVIDENCE * free / count) else shared


def tune(family: Family, points: Points, terms: Float[np.ndarray, "rows terms"]) -> Setting:
    return Tuning(family, points).shared(terms)


def _is_settled(family: Family) -> bool:
    return all(name.startswith("descriptor.") for name in family.tuned(FEWEST_ROWS))


def best_candidate(
    family: Family, descriptor: Descriptor | None, rows: Points, terms: np.ndarray
) -> tuple[Candidate, float]:
    """The best kernel and ridge. A `descriptor` is tuned along with them, on `rows` of coordinates."""
    candidates = [Candidate(kernel, descriptor) for kernel in family.kernels]
    if len(terms) < FEWEST_ROWS:
        search = Search(family, candidates[-1], rows, terms)
        return search.at(np.append(search.start if family.started else search.wide * _PLAIN[0], _PLAIN[1]))
    searches = (search for given in candidates for search in _searches(family, given, rows, terms))
    return min((search.descend(search.starts) for search in searches), key=lambda found: found[0])[1]


def _searches(family: Family, given: Candidate, rows: Points, terms: np.ndarray) -> Iterator[Search]:
    """A search from the `given` values, and one from other decades of the positive ones if that looks better.

    Far from its scale a parameter has no slope to follow. All are scaled together, and then each field alone.
    The length scale is left out, since every search tries it at the data's distances.
    """
    search_from = partial(Search, family, points=rows, terms=terms)
    yield (first := search_from(given))
    if is_built_in(*given):
        return
    first.require_slopes()
    positive = tuple(name for name, leaf in first.origin.items() if leaf.min() > 0 and name != LENGTH_SCALE)
    # The entries of a tuple, such as widths.0 and widths.1, are one field.
    fields = [tuple(names) for _, names in groupby(positive, lambda name: re.sub(r"\.\d+$", "", name))]
    best, least = first, first.best_of(first.starts)[0]
    for names in filter(None, dict.fromkeys([positive, *fields])):
        values = parameters_of(centre := best.given)
        for factor in _SCALINGS:
            search = search_from(with_parameters(centre, {n: np.asarray(factor * values[n]) for n in names}))
            if (score := search.best_of(search.starts)[0]) < least - _SCALING_GAIN:
                best, least = search, score
    if best is not first:
        yield best
