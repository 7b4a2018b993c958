"""A network as an ASE calculator."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms, units
from ase.calculators import calculator

from mfjax import dft
from mfjax.data import read
from mfjax.dft.gradients import forces_by_pyscf, repays_compilation
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.inference.observables import observed
from mfjax.hamiltonian.inputs.refinement import check_refine, no_solution, refined
from mfjax.hamiltonian.network import Network
from mfjax.runtime.precision import working_precision


class Calculator(calculator.Calculator):
    """Energies, forces and dipoles at the network's level, in ASE's units.

    Each prediction is checked and refined as by `Network.predict`. The forces are those of `dft.forces`, so
    their error is linear in that of H, and the energy's is quadratic. The dipole is about the centre of mass.
    """

    implemented_properties = ["energy", "free_energy", "forces", "dipole"]  # noqa: RUF012

    def __init__(self, net: Network, *, refine: int | None = None) -> None:
        check_refine(refine)
        super().__init__()
        self.net, self.refine = net, refine
        self._last: tuple | None = None

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: Sequence[str] | None = None,
    ) -> None:
        super().calculate(atoms)
        if system_changes != [] or not (self.results and self._last):
            self._predict()
        if self._last and "forces" in (properties or ()):
            mol, system, fock = self._last
            with working_precision(), dft.serial_blas():
                if repays_compilation(system.shape):
                    forces = np.array(dft.forces(system, fock), float)[: mol.natm]
                else:
                    forces = forces_by_pyscf(dft.mean_field(mol, self.net.level), fock[: mol.nao, : mol.nao])
            self.results["forces"] = forces * units.Hartree / units.Bohr

    def _predict(self) -> None:
        """The energy and the dipole. What the forces need is kept, in case they are asked for next."""
        self.results, self._last, frame = {}, None, read(self.atoms)
        with working_precision():
            self.net.frames(frame)
        mol = dft.molecule(frame, 0, self.net.level.basis)
        with self.net.predicting(mol) as (system, h, baseline):
            final = refined(system, h, baseline, self.refine)
        if (found := observed(mol, final)) is None:
            raise MfjaxError(no_solution("these atoms", self.refine))
        energy, self._last = found.energy * units.Hartree, (mol, system, final.fock)
        self.results = {"energy": energy, "free_energy": energy, "dipole": found.dipole * units.Debye}
