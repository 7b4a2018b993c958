import numpy as np
import pytest

from mfjax import Dataset, MfjaxError
from mfjax.dft.boundary.meanfield import molecule
from mfjax.hamiltonian.equivariant.layout import Layout

NUMBERS = np.array([*range(1, 19), 1])
ALL_ELEMENTS = Dataset.from_frames(NUMBERS, [3.0 * np.arange(57).reshape(19, 3)])


@pytest.mark.parametrize("basis", ["sto-3g", "6-31g*", "def2-svp", "cc-pvdz"])
def test_slots_follow_pyscfs_orbital_order_from_hydrogen_to_argon(basis):
    layout = Layout.for_basis(basis, [ALL_ELEMENTS])
    names = {0: "s", 1: "py", 2: "pz", 3: "px", 4: "dxy", 5: "dyz", 6: "dz^2", 7: "dxz", 8: "dx2-y2"}
    ours = [names[harmonic] for number in NUMBERS for harmonic in layout.slots[layout.filled[number - 1], 1]]
    labels = molecule(ALL_ELEMENTS, 0, basis).ao_labels(fmt=False)
    assert ours == [shell[-1] + component for _, _, shell, component in labels]


@pytest.mark.parametrize("basis", ["def2-svp", "def2-tzvp"])
def test_the_irreps_are_an_orthonormal_basis_of_a_block(basis):
    layout = Layout.for_basis(basis, [ALL_ELEMENTS])
    rows = layout.expansion.reshape(-1, len(layout.slots) ** 2)
    rows = rows[rows.any(axis=1)]
    np.testing.assert_allclose(rows @ rows.T, np.eye(rows.shape[1]), atol=1e-12)


def test_diffuse_functions_lengthen_the_cutoff(water):
    assert Layout.for_basis("6-31++g", [water]).cutoff > Layout.for_basis("def2-svp", [water]).cutoff


def test_g_shells_are_refused(water):
    with pytest.raises(MfjaxError, match="cc-pvqz gives O shells beyond f"):
        Layout.for_basis("cc-pvqz", [water])
