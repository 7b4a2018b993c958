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
    """What a worker needs to find a network: a file or a shipped level, and the level at which it predicts.

    `digest` stands for its weights.
    """

    source: Path
    predicts: Level
    digest: str

    @classmethod
    def open(
        cls, path: str | Path, grid_level: int | None = None, auxbasis: str | None = None
    ) -> "NetworkFile":
        """A file has a grid and an auxiliary basis of its own. A shipped network takes those given."""
        from mfjax import hamiltonian
        from mfjax.hamiltonian.loading import shipped_as
        from mfjax.hamiltonian.storage import digest

        net, name = hamiltonian.load(path), shipped_as(path)
        level = Level.parse(name, grid_level=grid_level, auxbasis=auxbasis) if name else net.level
        return cls(Path(name) if name else Path(path).resolve(), level, digest(net.model)[:12])

    @property
    def net(self) -> Any:
        return _load(self)

    @property
    def level(self) -> Level:
        return replace(self.predicts, method=METHOD, network=self.digest)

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

    return hamiltonian.load(file.source).at_level(file.predicts)
