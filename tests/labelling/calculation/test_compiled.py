import jax
import numpy as np
import pytest
from ase.build import molecule as g2_molecule

import mfjax
from mfjax import Dataset, Level
from mfjax.labelling.calculation import compiled, job
from mfjax.labelling.calculation.properties import parse_properties

WATER = [[0.0, 0.0, 0.0], [0.0, 0.76, 0.59], [0.1, -0.76, 0.55]]


@pytest.mark.slow
def test_both_routes_give_the_same_labels_even_without_float64(monkeypatch):
    frames = Dataset.from_frames([[8, 1, 1], [9, 1]], [WATER, WATER[:2]])  # the second is padded
    options = {"properties": "electronic_dipole,forces", "hamiltonian": True, "grid_level": 1, "workers": 1}
    expected = mfjax.label(frames, "b3lyp/6-31g", **options)
    monkeypatch.setattr(compiled, "WORK_PER_COMPILATION", 0)
    monkeypatch.setattr(job, "_converge", None)
    with jax.enable_x64(False):
        data = mfjax.label(frames, "b3lyp/6-31g", **options)
    for name, tolerance in {"energy": 1e-9, "electronic_dipole": 1e-5}.items():
        np.testing.assert_allclose(
            data.labels[name].values, expected.labels[name].values, atol=tolerance, rtol=0
        )
    for row in range(2):
        matrices = (d.hamiltonians["b3lyp/6-31g"][row] for d in (data, expected))
        np.testing.assert_allclose(*matrices, atol=2e-6, rtol=0)
    forces = (jax.tree.leaves(d.labels["energy"].forces) for d in (data, expected))
    np.testing.assert_allclose(*(np.concatenate([np.ravel(x) for x in f]) for f in forces), atol=2e-6)


def test_pyscf_takes_over_a_job_that_does_not_fit(monkeypatch):
    def refuse(*_):
        raise mfjax.MfjaxError("no room")

    monkeypatch.setattr(compiled, "WORK_PER_COMPILATION", 0)
    monkeypatch.setattr("mfjax.dft.system.require_memory", refuse)
    data = mfjax.label(Dataset.from_frames([8, 1, 1], [WATER]), "lda/sto-3g", grid_level=0, workers=1)
    assert data.labels["energy"].mask.all()


def test_only_many_frames_at_a_supported_level_are_compiled():
    frames = Dataset.from_frames([8, 1, 1], [WATER] * 200)

    def count(level, workers=1, properties=()):
        wanted = parse_properties(properties, True)
        return sum(map(bool, compiled.compiled_shapes(frames, Level.parse(level), wanted, workers)))

    assert count("pbe/def2-svp") == count("m06-2x/def2-svp") == 200
    assert count("pbe/def2-svp", workers=64) == 0
    assert count("pbe/def2-svp", properties=["excitation_1"]) == 0
    assert count("wb97m-v/def2-svp") == count("mp2/def2-svp") == 0


def test_different_molecules_share_a_shape_but_a_tiny_one_or_a_radical_does_not():
    names = ["C6H6", "C5H5N", "C4H4O", "C4H4NH", "C4H4S", "butadiene", "H2", "C2H5"]
    frames = mfjax.read([g2_molecule(name) for name in names])
    *rings, tiny, radical = compiled.compiled_shapes(frames, Level.parse("pbe/def2-svp"), [], 1)
    assert len(set(rings)) == 1 and rings[0].n_orbitals == 114
    assert tiny is None and radical is None
