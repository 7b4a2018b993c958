import warnings

from mfjax import Dataset, dft
from mfjax.dft.meanfield import molecule


def test_building_molecules_on_two_threads_leaves_the_warning_filters_alone():
    data, before = Dataset.from_frames([9, 1], [[[0, 0, 0], [0, 0, 0.9]]]), list(warnings.filters)
    streams = [dft.prefetch(lambda _: molecule(data, 0, "def2-svp"), range(40)) for _ in range(2)]
    assert {mol.nao for pair in zip(*streams, strict=True) for mol in pair} == {19}
    assert warnings.filters == before
