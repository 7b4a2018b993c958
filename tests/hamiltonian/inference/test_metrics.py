import json

import numpy as np
import pytest
import scipy.linalg

from mfjax import hamiltonian
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.hamiltonian.inference.metrics import frame_errors


def test_metrics_equal_their_definitions_in_scipy_and_pyscf(supervised, water):
    net, data, rows = supervised[0], water[20:23], []
    for row in range(3):
        mol = molecule(data, row, "sto-3g")
        h, label = net.predict(mol, refine=0), data.hamiltonians[net.level.name][row]
        (e, c), (true_e, true_c) = (scipy.linalg.eigh(m, mol.intor("int1e_ovlp")) for m in (h, label))
        c, true_c = c[:, :5], true_c[:, :5]
        cosines = [abs(1 - scipy.spatial.distance.cosine(a, b)) for a, b in zip(c.T, true_c.T, strict=True)]
        cycles = [mean_field(mol, net.level).run(dm0).cycles for dm0 in (2 * c @ c.T, None)]
        rows.append(
            {
                "hamiltonian": 1e6 * np.abs(h - label).mean(),
                "orbital_energies": 1e6 * np.abs(e - true_e)[:5].mean(),
                "coefficients": 100 * np.mean(cosines),
                "homo": 1e6 * abs(e[4] - true_e[4]),
                "lumo": 1e6 * abs(e[5] - true_e[5]),
                "gap": 1e6 * abs((e[5] - e[4]) - (true_e[5] - true_e[4])),
                "scf_ratio": 100 * cycles[0] / cycles[1],
                "density": 2e6 * np.abs(c @ c.T - true_c @ true_c.T).mean(),
            }
        )
    report = json.loads(json.dumps(hamiltonian.evaluate(net, data, scf_frames=None), allow_nan=False))
    expected = {name: np.mean([row[name] for row in rows]) for name in hamiltonian.METRICS}
    assert report["metrics"] == pytest.approx(expected, abs=0.05)
    assert report["metrics"]["scf_ratio"] < 100
    assert report["units"].keys() == expected.keys()
    assert (report["frames"], report["scf_frames"], report["scf"]["converged"]) == (3, 3, 1)


def test_errors_of_a_case_worked_by_hand():
    """The occupied orbital is turned by 60°, and the levels move by 1 and 3 µEh."""
    turn = np.array([[0.5, -(0.75**0.5)], [0.75**0.5, 0.5]])
    h = turn @ np.diag([-1 + 1e-6, 1 + 3e-6]) @ turn.T
    errors = frame_errors(h, np.diag([-1.0, 1.0]), np.eye(2), 1)
    assert [errors[name] for name in ("homo", "lumo", "gap", "coefficients")] == pytest.approx([1, 3, 2, 50])


def test_a_redundant_function_is_dropped_and_a_full_basis_has_no_lumo():
    errors = frame_errors(np.full((2, 2), -1 + 2e-6), np.full((2, 2), -1.0), np.ones((2, 2)), 1)
    assert errors["homo"] == pytest.approx(2)
    assert "lumo" not in errors
