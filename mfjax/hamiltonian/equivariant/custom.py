"""A user's own Flax NNX module in the place of the backbone's layers."""

import warnings

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PyTree
from scipy.spatial.transform import Rotation

from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.graph import DEGREE, Graph
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.equivariant.rotations import wigner
from mfjax.runtime.tracing import tracing

_HARMONICS = [(degree + 1) ** 2 for degree in range(DEGREE + 1)]
# Four atoms with no symmetry, in Å, and one that pads them.
_PROBE = np.array([[0, 0, 0], [1.1, 0.2, 0], [-0.3, 1.3, 0.1], [0.2, -0.5, 1.4], [0, 0, 0]], np.float32)
_TURN = -Rotation.from_rotvec([0.4, -0.9, 1.3]).as_matrix().astype(np.float32)
Tensors = Float[Array, "atoms harmonics channels"]


class CustomBackbone(eqx.Module):
    """A copy of a module that maps a `Graph` to features of its atoms. `weights` holds its `nnx.Param`s."""

    weights: PyTree
    constants: PyTree
    structure: nnx.GraphDef = eqx.field(static=True)
    name: str = eqx.field(static=True)

    @classmethod
    def from_module(cls, module: object) -> "CustomBackbone":
        if not (isinstance(module, nnx.Module) and callable(module)):
            raise MfjaxError(f"The backbone is {module!r}. Give an instance of a callable `nnx.Module`.")
        copy = nnx.clone(module)
        copy.eval()
        structure, weights, constants = nnx.split(copy, nnx.Param, ...)
        weights = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), weights)
        return cls(weights, jax.tree.map(storable, constants), structure, type(module).__name__)

    def __call__(self, graph: Graph) -> Tensors:
        """The module's features, with zeros for the degrees that it leaves out."""
        module = nnx.merge(self.structure, self.weights, jax.lax.stop_gradient(self.constants), copy=True)
        remedy = "Its `__call__` must take a `hamiltonian.Graph` alone, and be written with jax.numpy."
        with tracing(f"The backbone {self.name} fails on a graph", remedy):
            found, atoms = module(graph), len(graph.species)
        shape = getattr(found, "shape", ())
        if shape[:-1] not in [(atoms,), *((atoms, count) for count in _HARMONICS)]:
            raise MfjaxError(
                f"The backbone {self.name} gave {shape or type(found).__name__} for {atoms} atoms. Return "
                "one array of shape (atoms, channels), (atoms, 4, channels) or (atoms, 9, channels)."
            )
        tensors = found.reshape(atoms, -1, found.shape[-1]).astype(jnp.float32)
        return jnp.pad(tensors, [(0, 0), (0, _HARMONICS[-1] - tensors.shape[1]), (0, 0)])

    def probe(self, layout: Layout) -> Float[np.ndarray, "atoms harmonics channels"]:
        """Its features on a fixed molecule, by which one module is told from another."""
        return np.asarray(_probed(self, layout)[0])

    def check_symmetry(self, layout: Layout) -> None:
        features, turned_back = map(np.asarray, _probed(self, layout))
        if not np.abs(features - turned_back).max() <= 1e-3 * np.abs(features).max():
            warnings.warn(
                f"The features of {self.name} are not finite, or do not follow a molecule that is turned, "
                "mirrored and padded, and so neither will the predictions. Weight each edge by "
                "`graph.envelope`, and scale or mix the harmonics of a degree only all alike, with no bias.",
                stacklevel=4,
            )


@jax.jit(static_argnames="layout")
@jax.default_matmul_precision("highest")
def _probed(backbone: CustomBackbone, layout: Layout) -> tuple[Tensors, Tensors]:
    """The probe's features, and those of its image with an edge of padding on each atom, turned back."""
    numbers = jnp.array([*np.resize(layout.elements, 4), 0])
    plain, image = (
        backbone(Graph.from_frame(layout, numbers, jnp.asarray(positions), numbers.sum() // 2, edges))[:4]
        for positions, edges in [(_PROBE, 3), (_PROBE @ _TURN.T, 4)]
    )
    return plain, jnp.einsum("ji,ajc->aic", wigner(jnp.asarray(_TURN[None]), DEGREE)[0], image)


def is_key(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def storable(leaf: object) -> Array:
    """A random key becomes its integers, which `jax.random` takes as well."""
    array = jnp.asarray(leaf)
    return jax.random.key_data(array) if is_key(array) else array
