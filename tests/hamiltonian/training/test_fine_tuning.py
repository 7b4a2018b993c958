"""A start gains elements, charges and another functional."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from ase.build import molecule as g2_molecule

import mfjax
from mfjax import Dataset, Level, dft, hamiltonian
from mfjax.hamiltonian.equivariant.correction import Padding, correction
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.equivariant.widening import _most_similar, widened


@pytest.mark.parametrize(("basis", "added"), [("sto-3g", "CH3Cl"), ("cc-pvtz", "HF")])
def test_room_for_an_element_changes_no_prediction_for_the_others(random_network, shaken, basis, added):
    """Chlorine brings more shells, and fluorine the f shells that hydrogen lacks."""
    own = shaken(["H2O" if basis == "sto-3g" else "H2"], 1, seed=0)
    model = random_network(Level.parse(f"hf/{basis}"), own).model
    layout = model.layout.including(Layout.for_basis(basis, [shaken([added], 1, seed=0)]))
    assert len(layout.irreps) > len(model.layout.irreps) and layout.cutoff == model.layout.cutoff
    padding = Padding(dft.molecule(own, 0, basis).nao, int(own.n_atoms[0]) - 1)
    before, after = (correction(m, own.batch([0]), padding) for m in (model, widened(model, layout, basis)))
    assert np.abs(before).max() > 1e-3
    np.testing.assert_allclose(after, before, atol=2e-6 * np.abs(before).max())


def test_a_new_element_starts_as_its_nearest_relative():
    known = (1, 6, 7, 8, 9, 15, 16, 17)
    assert [known[i] for i in _most_similar((*known, 5, 14, 34, 35), known)] == [*known, 6, 6, 16, 17]


@pytest.mark.slow
def test_fine_tuning_adds_an_element_and_a_charge(supervised, shaken, with_labels):
    ammonia = shaken(["NH3"], 22, seed=0)
    amide = Dataset.from_frames([7, 1, 1], ammonia.positions[:4, :3], charges=-1)
    test, start = with_labels(ammonia[20:]), supervised[0]
    frames = Dataset.from_frames(
        [*ammonia.numbers[:20], *amide.numbers],
        [*ammonia.positions[:20], *amide.positions],
        charges=[0] * 20 + [-1] * 4,
    )
    nets = [hamiltonian.train(unlabelled=frames, start=start, steps=steps)[0] for steps in (0, 150)]
    assert nets[1].elements == (1, 7, 8) and nets[1].charges == (-1, 0) and start.elements == (1, 8)
    before, after = (hamiltonian.evaluate(net, test, scf_frames=0)["metrics"]["hamiltonian"] for net in nets)
    assert after < before / 2
    own = [jax.tree.leaves(net.model.calibration)[0] for net in (start, nets[1])]
    np.testing.assert_array_equal(np.asarray(own[1])[[0, 2]], own[0])


def test_a_start_takes_the_level_that_is_asked_for_or_that_of_the_labels(supervised, water, level):
    start = supervised[0]
    net = hamiltonian.train(unlabelled=water, start=start, level="pbe/sto-3g", grid_level=0, steps=0)[0]
    assert net.level == Level.parse("pbe/sto-3g", grid_level=0)
    assert hamiltonian.train(unlabelled=water, start=net, steps=0)[0].level == net.level
    assert hamiltonian.train(water, start=net, steps=0)[0].level == level


def test_a_new_network_mentions_the_shipped_one_only_if_that_fits(shaken, supervised):
    class Stop(Exception):
        pass

    def stop(_, status):
        raise Stop(status)

    water = shaken(["H2O"], 1, seed=0)
    for frames, level, fits in [
        (water, "PBE/def2svp", True),
        (water, "pbe/sto-3g", False),
        (mfjax.read(g2_molecule("SiH4")), "pbe/def2-svp", False),
    ]:
        with pytest.raises(Stop) as stopped:
            hamiltonian.train(unlabelled=frames, level=level, progress=stop)
        assert ("pbe/def2-svp ships" in str(stopped.value)) == fits
    assert "--start" not in repr(supervised[1])
    assert "--start pbe/def2-svp" in repr(replace(supervised[1], shipped="pbe/def2-svp"))
