"""A trained network as a level of theory: the energy of its predicted density, for two Fock builds."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mfjax.data import Dataset, Level
from mfjax.dft.boundary.meanfield import molecule

METHOD = "network"


@dataclass(frozen=True)
class NetworkFile:
    """What a worker needs to find a network. `digest` stands for its weights."""

    path: Path
    digest: str

    @classmethod
    def open(cls, path: str | Path) -> "NetworkFile":
        from mfjax import hamiltonian
        from mfjax.hamiltonian.storage import digest

        return cls(Path(path).resolve(), digest(hamiltonian.load(path).model)[:12])

    @property
    def net(self) -> Any:
        return _load(self)

    @property
    def level(self) -> Level:
        return replace(self.net.level, method=METHOD, network=self.digest)

    def energy(self, frame: Dataset) -> float:
        """E[D(H)] in hartree, for the network's own output."""
        from mfjax import hamiltonian

        return hamiltonian.observables(self.net, molecule(frame, 0, self.net.level.basis), refine=0).energy

    def prepare(self, frame: Dataset) -> None:
        """Load and compile ahead of a job, so that its recorded cost is its own."""
        key = self, tuple(sorted(frame.frame(0)[0].tolist()))
        if key not in _prepared:
            self.energy(frame)
            _prepared.add(key)


_prepared: set[tuple] = set()


@lru_cache(maxsize=1)
def _load(file: NetworkFile) -> Any:
    from mfjax import hamiltonian

    return hamiltonian.load(file.path)
