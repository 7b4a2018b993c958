"""Fock-matrix labels beside their frames, and the check that they are what they claim to be."""

import numpy as np

from mfjax import dft
from mfjax.data import Matrices
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.frames import Frame, Frames, Matrix

# Another grid or auxiliary basis stays below this; another functional, orbital order or unit does not.
_LARGEST_RESIDUAL = 1e-4  # Eh


def padded_label(
    frames: Frames, frame: Frame, labels: Matrices, *, check: dft.System | None = None
) -> Matrix:
    """The label of `frame`, padded as it is.

    Given the frame's system, it must be self-consistent there, and all labels must have their frames' sizes.
    """
    name, level = frames.data.ids[frame.row], frames.level
    if check is not None and (wrong := np.flatnonzero(labels.sizes != frames.n_orbitals)).size:
        raise MfjaxError(
            f"The label of frame {frames.data.ids[wrong[0]]} has {labels.sizes[wrong[0]]} orbitals, and "
            f"{level.basis} gives the frame {frames.n_orbitals[wrong[0]]}. "
            "State the basis that the labels were computed in."
        )
    label = np.pad(labels[frame.row], (0, frame.padding.orbitals - frame.n_orbitals))
    if (
        check is not None
        and not (residual := frames.residual(frame, check, label, "checks")) < _LARGEST_RESIDUAL
    ):
        raise MfjaxError(
            f"The label of frame {name} is not a solution at {level}: it differs from its own Fock matrix by "
            f"{1e6 * residual:.0f} µEh on average. Check its functional, its unit (hartree), its orbital "
            "order (PySCF's) and its geometry (in Å)."
        )
    return label
