"""Checksums of the arrays that `at` replaces or relies on, which show whether a user has changed them."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

_SAMPLES = 4099  # of an array of two-electron integrals


class Seal(NamedTuple):
    """`bits` is exact, for what the host computed. `sums` is for what JAX may round in several ways."""

    bits: Any
    sums: Any

    @classmethod
    def of(cls, fields: Mapping[str, Any], xp: ModuleType) -> "Seal":
        """From the fields of a system. A part that it lacks gives zero."""
        basis, grid = fields["basis"], fields["grid"]
        exact = [
            [
                fields[name]
                for name in ("overlap", "core", "position_integrals", "dispersion", "nuclear_charges")
            ],
            *(
                [_sample(xp.asarray(leaf)) for leaf in jax.tree.leaves(fields[name])]
                for name in ("repulsion", "long_range")
            ),
            basis and [basis.exponents, *(group.coefficients for group in basis.shells)],
        ]
        rounded = [fields["positions"], fields["nuclear_repulsion"], grid and grid.weights]
        words, sizes = (
            [_weighted(part, xp, as_bits) for part in parts]
            for parts, as_bits in ((exact, True), (rounded, False))
        )
        return cls(xp.stack(words), xp.stack(sizes))

    def holds(self, fields: Mapping[str, Any], xp: ModuleType) -> Any:
        now = Seal.of(fields, xp)
        near = abs(now.sums - self.sums) <= 1e3 * xp.finfo(self.sums.dtype).eps * now.sums
        return ((now.bits == self.bits) | (now.bits == 0)).all() & (near | (now.sums == 0)).all()


def _sample(matrix: Any) -> Any:
    return matrix.reshape(-1)[:: matrix.size // _SAMPLES | 1]


def _weighted(arrays: Any, xp: ModuleType, as_bits: bool) -> Any:
    real = jax.dtypes.canonicalize_dtype(float)
    entries = xp.concatenate(
        [xp.asarray(leaf, real).ravel() for leaf in [*jax.tree.leaves(arrays), np.zeros(1)]]
    )
    entries = entries.view(np.uint32) if as_bits else abs(entries)
    return (entries * (1 + 2 * (xp.arange(len(entries)) % 61)).astype(entries.dtype)).sum(dtype=entries.dtype)
