"""The frames that the shipped networks learn from, and those that are held out from them."""

import zlib
from collections.abc import Sequence
from functools import cache

import numpy as np

import mfjax
from benchmarks.common.measure import PUBLIC_DATA
from mfjax import Dataset
from mfjax.data.composition import formulas_of

ELEMENTS = (1, 6, 7, 8, 9, 15, 16, 17)
FILES = {
    "qm9": "qm9/qm9_6000.xyz",
    "spice": "spice/des_monomers.extxyz.gz",
    "conformers": "conformers/conformers.extxyz.gz",
}
# Ethanol, malonaldehyde, uracil, Ac-Ala3-NHMe and DHA.
BENCHMARK_FORMULAS = ("C2H6O", "C3H4O2", "C4H4N2O2", "C12H22N4O4", "C22H32O2")


@cache
def frames(source: str, *, held_out: bool) -> Dataset:
    """Neutral closed shells of `ELEMENTS`. A tenth of the formulas is held out, the same in every source."""
    data = mfjax.read(PUBLIC_DATA / FILES[source])
    data = data[(data.charges == 0) & (data.spins == 0) & np.isin(data.numbers, (0, *ELEMENTS)).all(axis=1)]
    held = [zlib.crc32(name.encode()) % 10 == 0 or name in BENCHMARK_FORMULAS for name in formulas_of(data)]
    return data[np.equal(held, held_out)]


def held_out(source: str, count: int, *, holding: Sequence[int] = ELEMENTS) -> Dataset:
    """Random held-out frames with an element of `holding`. SPICE's repeat each molecule 50 times."""
    data = frames(source, held_out=True)
    data = data[np.isin(data.numbers, holding).any(axis=1)]
    return data[np.random.default_rng(0).permutation(len(data))[:count]].bare()
