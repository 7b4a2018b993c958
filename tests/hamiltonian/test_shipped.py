"""The networks that ship, against PySCF. Every molecule here is held out from their training."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ase import units
from ase.build import molecule as g2_molecule
from pyscf import mp
from pyscf.tools import molden

import mfjax
from mfjax import Level, Matrices, MfjaxError, dft, hamiltonian
from mfjax.cli import app
from mfjax.hamiltonian.loading import file_of, shipped_for

COARSE = {"grid_level": 1, "auxbasis": "def2-universal-jfit"}


@pytest.fixture(scope="module")
def ethanol(shaken):
    frames = shaken(["CH3CH2OH"], 1, seed=0)
    level = Level.parse("pbe/def2-svp", **COARSE)
    return frames, level, dft.mean_field(dft.molecule(frames, 0, "def2-svp"), level).run(conv_tol=1e-10)


@pytest.mark.parametrize("name", hamiltonian.PRETRAINED)
def test_a_level_names_a_small_file_that_was_trained_without_labels(name):
    net = hamiltonian.pretrained(name.upper())
    assert net.level == hamiltonian.load(Path(name)).level == Level.parse(name)
    assert file_of(name).stat().st_size < 10e6
    assert net.charges == (0,) and not any(run["labels"] for run in net.provenance)
    known = [
        z for z in range(1, 37) if shipped_for(net.level, [mfjax.Dataset.from_frames([z], [[[0, 0, 0]]])])
    ]
    assert tuple(known) == net.elements


def test_other_names_are_refused_with_the_choices_and_a_file_comes_first(supervised, tmp_path, monkeypatch):
    for call in (hamiltonian.pretrained, hamiltonian.load):
        with pytest.raises(MfjaxError, match=r"pbe0/def2-svp.*pbe/def2-svp.*b3lyp/def2-svp"):
            call("pbe0/def2-svp")
    with pytest.raises(MfjaxError, match="another functional, fine-tune"):
        hamiltonian.pretrained("pbe/def2-svp").at_level(Level.parse("pbe0/def2-svp"))
    monkeypatch.chdir(tmp_path)
    Path("b3lyp/def2-svp").mkdir(parents=True)
    assert hamiltonian.load("b3lyp/def2-svp").level.method == "b3lyp"
    supervised[0].save("pbe/def2-svp")
    assert hamiltonian.load("pbe/def2-svp").level == supervised[0].level


@pytest.mark.slow
def test_evaluate_takes_the_grid_and_auxiliary_basis_of_the_labels(ethanol):
    frames, level, solver = ethanol
    labelled = frames.with_hamiltonians(level, Matrices.from_list([solver.get_fock()]))
    result = hamiltonian.evaluate(hamiltonian.pretrained("pbe/def2-svp"), labelled, scf_frames=0)
    assert result["level"] == str(level) and result["metrics"]["hamiltonian"] < 40


@pytest.mark.slow
def test_the_hybrid_is_close_to_its_scf(ethanol):
    net = hamiltonian.pretrained("b3lyp/def2-svp", grid_level=1)
    mol = ethanol[2].mol
    assert np.abs(net.predict(mol, refine=0) - dft.mean_field(mol, net.level).run().get_fock()).mean() < 1e-4


@pytest.mark.slow
def test_a_filled_mean_field_serves_pyscf_as_its_own_does(ethanol, tmp_path):
    _, _, solver = ethanol
    filled = hamiltonian.mean_field(hamiltonian.pretrained("pbe/def2-svp", **COARSE), solver.mol)
    assert filled.e_tot == pytest.approx(solver.e_tot, abs=2e-6)
    np.testing.assert_allclose(filled.dip_moment(verbose=0), solver.dip_moment(verbose=0), atol=2e-3)
    ours, theirs = (mp.dfmp2.DFMP2(one).kernel(with_t2=False)[0] for one in (filled, solver))
    assert ours == pytest.approx(theirs, abs=5e-5)
    ours, theirs = (one.TDA().run(nstates=1, conv_tol=1e-3).e[0] for one in (filled, solver))
    assert ours == pytest.approx(theirs, abs=1e-4)
    molden.from_scf(filled, str(tmp_path / "orbitals.molden"))
    np.testing.assert_allclose(molden.load(str(tmp_path / "orbitals.molden"))[1], solver.mo_energy, atol=2e-4)


@pytest.mark.slow
def test_one_command_screens_different_molecules_into_a_table(ethanol, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    level, others = ethanol[1], mfjax.read([g2_molecule(name) for name in ("CH3OCH3", "CH3CH2OH")])
    frames = mfjax.Dataset.from_frames(others.numbers, others.positions, ids=["=ether", "alcohol"])
    mfjax.write(frames, "frames.h5")
    line = (
        "hamiltonian predict pbe/def2-svp frames.h5 --grid-level 1 --auxbasis def2-universal-jfit -o out.csv"
    )
    for _ in range(2):  # the second replaces the first
        app(line.split(), standalone_mode=False)
    table = pd.read_csv("out.csv")
    assert table["id"].tolist() == ["'=ether", "alcohol"]
    for row, found in table.iterrows():
        solver = dft.mean_field(dft.molecule(frames, row, "def2-svp"), level).run(conv_tol=1e-10)
        assert found["energy_hartree"] == pytest.approx(solver.e_tot, abs=2e-6)
        assert found["gap_ev"] == pytest.approx(np.diff(solver.mo_energy[12:14])[0] * units.Hartree, abs=2e-3)
        assert found["dipole_debye"] == pytest.approx(np.linalg.norm(solver.dip_moment(verbose=0)), abs=2e-3)
    Path("labels.csv").write_text("id,energy\n0,1\n")
    with pytest.raises(MfjaxError, match="another kind of table"):
        app(line.replace("out.csv", "labels.csv").split(), standalone_mode=False)


@pytest.mark.slow
def test_a_shipped_network_is_a_level(ethanol):
    frames, _, solver = ethanol
    data = mfjax.label(frames, "network", network="pbe/def2-svp", workers=1, **COARSE)
    assert data.level("network/def2-svp").grid_level == 1
    assert 0 < data.labels["energy"].values[0, 0] - solver.e_tot < 1e-4
