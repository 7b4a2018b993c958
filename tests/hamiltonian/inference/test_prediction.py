from dataclasses import replace

import numpy as np
import pytest

import mfjax
from mfjax import Dataset, Labels, MfjaxError, hamiltonian
from mfjax.cli import app
from mfjax.dft.boundary.meanfield import dipoles, mean_field, molecule
from mfjax.hamiltonian.inference.observables import spectrum_of

NAME = "predicted:hf/sto-3g"


@pytest.fixture
def net(supervised):
    return supervised[0]


def test_observables_are_pyscfs_and_the_energy_is_second_order(net, water):
    mol = molecule(water, 20, "sto-3g")
    found, solver = hamiltonian.observables(net, mol, refine=0), mean_field(mol, net.level)
    energies, orbitals = solver.eig(net.predict(mol, refine=0), solver.get_ovlp())
    density = solver.make_rdm1(orbitals, solver.get_occ(energies, orbitals))
    np.testing.assert_allclose(found.orbital_energies, energies, atol=1e-9)
    np.testing.assert_allclose(np.abs(found.orbitals), np.abs(orbitals), atol=1e-8)
    np.testing.assert_allclose(found.density, density, atol=1e-9)
    np.testing.assert_allclose(found.dipole, solver.dip_moment(mol, density, verbose=0), atol=1e-6)
    assert [found.homo, found.lumo, found.gap] == pytest.approx([*energies[4:6], energies[5] - energies[4]])
    assert found.energy == pytest.approx(solver.energy_tot(density), abs=1e-9)
    assert found.residual == pytest.approx(np.abs(found.fock - solver.get_fock(dm=density)).mean())
    solver.run(conv_tol=1e-12)
    assert 0 < found.energy - solver.e_tot < np.abs(found.orbital_energies - solver.mo_energy).max() / 30
    assert f"{found.energy:.6f} Eh" in repr(found)


def test_an_ions_dipole_moves_with_it_and_a_full_basis_has_no_lumo():
    totals = []
    for shift in (0.0, 9.0):
        ion = Dataset.from_frames([8, 1], [shift + np.array([[0, 0, 0], [0, 0, 1.0]])], charges=-1)
        mol = molecule(ion, 0, "sto-3g")
        totals.append(dipoles(mol, spectrum_of(mol, mol.intor("int1e_nuc")).density).sum(axis=0))
    assert abs(totals[0][2]) > 0.1
    np.testing.assert_allclose(*totals, atol=1e-7)
    helium = molecule(Dataset.from_frames([2], [np.zeros((1, 3))]), 0, "sto-3g")
    assert np.isnan(spectrum_of(helium, -np.ones((1, 1))).gap)


def test_a_molecule_in_bohr_is_refused_as_a_dataset_is(net, water):
    with pytest.raises(MfjaxError, match="bohr"):
        net.initial_guess(molecule(replace(water, positions=water.positions / 0.529), 0, "sto-3g"))


def test_the_figure_holds_the_prediction(net, water):
    mol = molecule(water, 20, "sto-3g")
    drawn = net.plot(mol).axes[0].images[0].get_array()
    np.testing.assert_allclose(drawn, np.maximum(1e6 * np.abs(net.predict(mol, refine=0)), 1))
    assert "H, O" in repr(net) and "150 steps, 20 labels" in repr(net)


def test_stored_properties_are_the_observables(net, water):
    data = hamiltonian.predict(net, water[20:22], residuals=True)
    found = hamiltonian.observables(net, molecule(water, 21, "sto-3g"))
    expected = {
        f"predicted:{name}": getattr(found, name) for name in ("homo", "lumo", "gap", "energy", "residual")
    }
    expected |= {"predicted:dipole": np.linalg.norm(found.dipole)}
    assert {key: labels.at([NAME]).values[1, 0] for key, labels in data.labels.items()} == pytest.approx(
        expected, abs=1e-6
    )
    with pytest.raises(MfjaxError, match="no property 'energy'"):
        data.property_name()


def test_predictions_replace_only_earlier_ones_at_their_level(net, water):
    own = Labels.from_array([[1.0]], ["hf/sto-3g"], unit="eV")
    data = water[20:21]
    for key in ("energy", "gap", "residual"):
        data = data.with_labels(key, own)
    earlier = Labels.from_array([[2.0, 3.0]], [NAME, "predicted:pbe/sto-3g"], unit="hartree")
    predicted = hamiltonian.predict(net, data.with_labels("predicted:energy", earlier))
    assert all(predicted.labels[key] is own for key in data.labels)
    kept = predicted.labels["predicted:energy"]
    assert (kept.levels, kept.values.tolist()) == (("predicted:pbe/sto-3g",), [[3.0]])


def test_the_command_replaces_nothing_but_predictions(net, water, tmp_path, monkeypatch):
    def predict(output):
        app(["hamiltonian", "predict", "net.h5", "frames.h5", "-o", output], standalone_mode=False)

    monkeypatch.chdir(tmp_path)
    bare = replace(water[:1], hamiltonians={}, theory=())
    net.save("net.h5")
    mfjax.write(bare, "frames.h5")
    predict("out.h5")
    predict("out.h5")
    predicted = mfjax.read("out.h5")
    mfjax.write(water[:1], "labels.h5")
    mfjax.write(bare, "bare.h5")
    mfjax.write(predicted.with_labels("energy", Labels.from_array([[1.0]], ["ccsd"])), "both.h5")
    (tmp_path / "other.dat").write_text("1\nccsd=-2.9\nHe 0 0 0\n")
    for name in ("labels.h5", "bare.h5", "both.h5", "other.dat"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(MfjaxError, match=f"{name} holds more than predictions"):
            predict(name)
        assert (tmp_path / name).read_bytes() == before
