"""The overlap matrix as a smooth function of the geometry, and how the network's output is shaped by it."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float
from pyscf import gto

from mfjax.hamiltonian.equivariant.graph import CLOSEST_ATOMS, N_KNOTS, Graph, envelope, knot_of, spline
from mfjax.hamiltonian.equivariant.layout import Layout

Matrix = Float[Array, "size size"]
_SAMPLES = 4 * N_KNOTS
_NEARLY_DEPENDENT = 0.1  # the eigenvalue of the overlap below which the output is damped


class Overlaps(eqx.Module):
    """Each element's own block, and for each pair of elements splines in distance of the irreps of order 0.

    An overlap has no other irreps in an edge's frame. The result is PySCF's to about 1e-3, which is enough
    for `with_potentials` and `damped`, and keeps the network a pure function of the geometry.
    """

    onsite: Float[Array, "species slots slots"]
    pairs: Float[Array, "species species knots irreps"]

    @classmethod
    def tabulate(cls, layout: Layout, basis: str) -> "Overlaps":
        lengths = np.linspace(CLOSEST_ATOMS**0.5, layout.cutoff**0.5, _SAMPLES) ** 2
        design = np.zeros((_SAMPLES, N_KNOTS))
        knots, weights = spline(knot_of(lengths, layout.cutoff, np), np)
        np.put_along_axis(
            design, np.asarray(knots), weights * envelope(lengths, layout.cutoff, np)[:, None], axis=1
        )
        count, slots = layout.filled.shape
        blocks = np.zeros((count, count, _SAMPLES + 1, slots, slots))
        on_axis = [(0, 0, z) for z in (0, *lengths)]
        for b, other in enumerate(layout.elements):
            chain = gto.M(atom=[(other, place) for place in on_axis], basis=basis, spin=None, verbose=0)
            for a, number in enumerate(layout.elements):
                atom = gto.M(atom=[(number, on_axis[0])], basis=basis, spin=None, verbose=0)
                rows = gto.intor_cross("int1e_ovlp", chain, atom).reshape(len(on_axis), -1, atom.nao)
                blocks[a, b][np.ix_(range(len(on_axis)), layout.filled[a], layout.filled[b])] = rows.mT
        pairs = np.linalg.pinv(design) @ np.tensordot(
            blocks[:, :, 1:], layout.expansion[0, 0].T, ([4, 3], [0, 1])
        )
        onsite = blocks[range(count), range(count), 0]
        return cls(*jax.device_put((onsite.astype(np.float32), pairs.astype(np.float32))))

    def matrix(self, layout: Layout, graph: Graph, size: int) -> Matrix:
        irreps = graph.along_edges(self.pairs) * graph.envelope[:, None]
        blocks = jnp.tensordot(irreps, layout.expansion[0, 0].astype(np.float32), axes=1)
        pairs = graph.slot_rotations.mT @ blocks @ graph.slot_rotations
        return graph.assemble(self.onsite[graph.species], pairs, size)


def with_potentials(h: Matrix, one_sided: Matrix, two_sided: Matrix, overlap: Matrix) -> Matrix:
    """H + (AS + SA) / 2 + SBS / 2, where A and B have blocks on the atoms only.

    A potential at one atom so reaches every pair of orbitals that overlap there, with the right decay.
    """
    half = (one_sided + overlap @ two_sided / 2) @ overlap
    return h + (half + half.T) / 2


def damped(h: Matrix, overlap: Matrix) -> Matrix:
    """H - QHQ with Q = τ / (S + τ): H with little left between nearly dependent combinations of orbitals.

    A potential hardly acts on a combination of small norm λ, but an error δ there moves its orbital energy
    by δ / λ, and can drop it among the frontier orbitals. Damping cuts that to about 2δ / τ.
    """
    unit = jnp.eye(len(h), dtype=h.dtype)
    projector = cho_solve(cho_factor(unit + overlap / _NEARLY_DEPENDENT), unit)
    removed = projector @ h @ projector
    return h - (removed + removed.T) / 2
