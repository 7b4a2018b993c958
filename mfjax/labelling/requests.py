"""What to compute: levels with their counts, checked before any job starts."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float
from pyscf.dft import libxc
from pyscf.lib.exceptions import BasisNotFoundError
from pyscf.scf.dispersion import parse_dft

from mfjax.data import Dataset, Level
from mfjax.data.levels import CORRELATED_METHODS
from mfjax.dft.boundary.cores import potential_for
from mfjax.dft.boundary.meanfield import molecule
from mfjax.dft.functionals.dispersion import correction_of, dispersion_energy, pyscf_spelling
from mfjax.errors import MfjaxError
from mfjax.labelling.calculation import tight_binding
from mfjax.labelling.calculation.networks import METHOD, NetworkFile
from mfjax.labelling.calculation.properties import ENERGY, SPIN, Property
from mfjax.names import find_name, name_key


def parse_requests(
    data: Dataset,
    requests: Sequence[str] | Mapping[str, Sequence[str]],
    order: Sequence[int],
    grid_level: int | None,
    auxbasis: str | None,
    network: NetworkFile | None,
) -> dict[Level, list[int]]:
    """The rows to label at each level: the first COUNT of `order`, or those of a plan."""
    chosen: dict[Level, list[int]] = {}
    for request in requests:
        name, colon, count = request.partition(":")
        if colon and not (count.strip().isdecimal() and 1 <= int(count) <= len(data)):
            raise MfjaxError(
                f"The count in {request!r} must be a whole number from 1 to the {len(data)} frames."
            )
        known = data.level(name.strip())
        if name_key(name.partition("/")[0]) == METHOD:
            if network is None or name_key(name) not in (METHOD, name_key(network.level.name)):
                raise MfjaxError(f"The level {name} needs its network's file: --network, or network=.")
            level = network.level
        elif known and isinstance(requests, Mapping) and grid_level is None and auxbasis is None:
            level = known  # a plan goes on with the settings of its pilot
        else:
            level = tight_binding.level_named(name) or Level.parse(
                name, grid_level=grid_level, auxbasis=auxbasis
            )
        if find_name(level.name, [other.name for other in chosen]) is not None:
            raise MfjaxError(f"The level {level.name} is listed twice. List it once.")
        rows = (
            _rows(data, requests[request])
            if isinstance(requests, Mapping)
            else order[: int(count or len(data))]
        )
        chosen[known if known and known.matches(level) else level] = list(rows)
    if not chosen and not isinstance(requests, Mapping):
        raise MfjaxError("There is nothing to label. Name at least one level, such as pbe/def2-svp.")
    if network and network.level not in chosen and not isinstance(requests, Mapping):
        raise MfjaxError("No level reads the network. Add the level network, or leave the file out.")
    return chosen


def _rows(data: Dataset, ids: Sequence[str]) -> list[int]:
    places = {frame: row for row, frame in enumerate(data.ids)}
    if strangers := [frame for frame in ids if frame not in places]:
        raise MfjaxError(
            f"The plan names the frame {strangers[0]!r}, which is not here. "
            "Label the frames that it was made for."
        )
    return [places[frame] for frame in dict.fromkeys(ids)]


def rough_costs(data: Dataset, level: Level) -> Float[np.ndarray, " frames"]:
    """Each job's orbitals to the power with which its method grows: enough to put jobs in order."""
    if not len(data) or tight_binding.is_tight_binding(level):
        return data.n_atoms**3.0
    (firsts, kinds), powers = data.kinds(), {METHOD: 3, "mp2": 5, "ccsd": 6, "ccsd(t)": 7}
    orbitals = np.array([molecule(data, row, level.basis).nao for row in firsts.tolist()], float)
    return orbitals[kinds] ** powers.get(level.method, 4)


def with_potentials(level: Level, data: Dataset, rows: Sequence[int]) -> Level:
    """`level`, naming the core potentials that its basis brings to these frames."""
    names = {
        z: name
        for z in np.unique(data.numbers[rows]).tolist()
        if z and level.basis and (name := potential_for(level.basis, z))
    }
    if not names or level.ecp:
        return level
    heavy = np.isin(data.numbers, list(names)).any(axis=1)
    for labels in data.labels.values() if data.level(level.name) else ():
        if (column := find_name(level.name, labels.levels)) is not None and labels.mask[heavy, column].any():
            raise MfjaxError(
                f"The {level.name} labels that are already there lack the core potentials of that basis. "
                "Label the frames alone, from their structure file or as data.bare(), into another output."
            )
    return replace(level, ecp=", ".join(sorted(set(names.values()))))


def has_fock_matrix(level: Level) -> bool:
    return level.method not in (*CORRELATED_METHODS, METHOD) and not tight_binding.is_tight_binding(level)


def check_request(
    data: Dataset, level: Level, properties: Sequence[Property], hamiltonian: bool, forces: bool
) -> None:
    """Refuse now what would make the jobs for the frames in `data` fail one after another."""
    if forces and level.network:
        raise MfjaxError(f"{level.name} gives energies only. Ask for forces at another level.")
    if not has_fock_matrix(level):
        if beyond := [wanted.name for wanted in properties if wanted not in (ENERGY, SPIN)]:
            raise MfjaxError(f"{level.name} does not give {beyond[0]}. Ask for it at an HF or DFT level.")
        if tight_binding.is_tight_binding(level):
            tight_binding.check_frames(data, level)
            return
    else:
        spelled, disp = pyscf_spelling(level.method)
        try:
            libxc.parse_xc(parse_dft(spelled)[0])
        except (KeyError, ValueError, NotImplementedError) as error:
            raise MfjaxError(
                f"{level.method!r} is not a method. "
                "Choose gfn2-xtb, hf, mp2, ccsd, ccsd(t) or a functional that PySCF knows."
            ) from error
        if correction := correction_of(spelled, disp):
            dispersion_energy(molecule(data, 0, level.basis), correction)
    if data.spins.any() and (hamiltonian or any(wanted.state for wanted in properties)):
        raise MfjaxError(
            f"Frame {data.ids[data.spins.argmax()]} is open-shell, and Fock matrices and singlet "
            "excitations are stored for closed shells alone. Leave those out or, for an ion, give its charge."
        )
    for row in sorted(data.kinds()[0].tolist()):
        mol = molecule(data, row, level.basis)
        try:
            with warnings.catch_warnings(action="ignore"):
                if level.auxbasis is not None:
                    mol.format_basis(dict.fromkeys(mol.elements, level.auxbasis))
        except (BasisNotFoundError, KeyError, OSError) as error:
            raise MfjaxError(
                f"PySCF has no auxiliary basis {level.auxbasis!r} for the elements of frame {data.ids[row]}. "
                "Choose another, or 'none' for exact integrals."
            ) from error
