"""Fock-matrix labels beside their frames, and the check that they are what they claim to be."""

import numpy as np

from mfjax import dft
from mfjax.data import Level, Matrices
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.inputs.prepared import Frame, PreparedFrames
from mfjax.hamiltonian.inputs.refinement import Matrix

# Another grid or auxiliary basis stays below both; another orbital order, unit or functional does not.
# The mean over all entries falls as a molecule grows, until a similar functional would pass. The median on
# the diagonal does not, and it ignores the few core functions that grids and fitting move most.
_LARGEST_MEAN = 1e-4  # Eh
_LARGEST_DIAGONAL = 5e-4  # Eh


def padded_label(
    frames: PreparedFrames, frame: Frame, labels: Matrices, *, check: dft.System | None = None
) -> Matrix:
    """The label of `frame`, padded as it is.

    Given the frame's system, it must be self-consistent there, and all labels must have their frames' sizes.
    """
    level, size = frames.level, frame.n_orbitals
    if check is not None and (wrong := np.flatnonzero(labels.sizes != frames.n_orbitals)).size:
        raise MfjaxError(
            f"The label of frame {frames.data.ids[wrong[0]]} has {labels.sizes[wrong[0]]} orbitals, and "
            f"{level.basis} gives the frame {frames.n_orbitals[wrong[0]]}. "
            "Store the labels under the basis that they were computed in, with `Dataset.with_hamiltonians`."
        )
    label = np.pad(labels[frame.row], (0, len(frame.baseline) - size))
    if check is not None:
        residual = frames.residual(check, label, "checks")
        check_residual(residual[:size, :size], frames.data.ids[frame.row], level)
    return label


def check_residual(residual: Matrix, name: str, level: Level) -> None:
    """Refuse the label H of the frame `name` unless its unpadded H - F(D(H)) is small."""
    mean, diagonal = np.abs(residual).mean(), np.median(np.abs(residual.diagonal()))
    if not (mean < _LARGEST_MEAN and diagonal < _LARGEST_DIAGONAL):
        variants = " (b3lyp has VWN-RPA correlation, and b3lyp5 has VWN5)" if "b3lyp" in level.method else ""
        raise MfjaxError(
            f"The label of frame {name} is not a solution at {level}: it differs from its own Fock matrix by "
            f"{1e6 * mean:.0f} µEh on average and by a median of {1e6 * diagonal:.0f} µEh on the diagonal. "
            f"Check its functional{variants}, its unit (hartree), its orbital order (PySCF's) and its "
            "geometry (in Å)."
        )
