"""Coulomb and exchange matrices from stored integrals, which hold each orbital pair i ≥ j once."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mfjax.dft.blocks import accumulate, keep
from mfjax.runtime.devices import on_cpu


def auxiliary_block() -> int:
    """How many auxiliary functions are unpacked at a time. Their number is padded to a multiple of it."""
    return 16 if on_cpu() else 128


def pair_index(n: int) -> np.ndarray:
    """Where the pair (i, j) lies in a packed lower triangle."""
    i, j = np.indices((n, n), np.int32)
    return np.maximum(i, j) * (np.maximum(i, j) + 1) // 2 + np.minimum(i, j)


def _pack(density: Array) -> Array:
    """The lower triangle, with each off-diagonal element counted twice."""
    rows, columns = np.tril_indices(len(density))
    return (2 * density - jnp.diag(jnp.diag(density)))[rows, columns]


class Fitted(eqx.Module):
    """(ij|kl) ≈ Σ_P B_Pij B_Pkl with B = whitening · three_centre, and whiteningᵀ whitening = (P|Q)⁻¹.

    Forming B takes longer than a whole SCF spends on J, so it is done only where K needs it.
    `three_centre` is then `whitened`: B itself.
    """

    three_centre: Float[Array | np.ndarray, "auxiliary pairs"]
    whitening: Float[Array | np.ndarray, "auxiliary auxiliary"]
    whitened: bool = eqx.field(static=True)

    @property
    def has_exchange(self) -> bool:
        return self.whitened

    def coulomb(self, density: Float[Array, "n n"]) -> Float[Array, "n n"]:
        fit = self.three_centre @ _pack(density)
        if not self.whitened:
            fit = (self.whitening @ fit) @ self.whitening
        return jnp.matmul(fit, self.three_centre)[pair_index(len(density))]

    def exchange(
        self, density: Float[Array, "n n"], occupied: Float[Array, "n k"] | None
    ) -> Float[Array, "n n"]:
        """K = Σ_P B_P D B_P, which for D = 2CCᵀ is 2 Σ_P (B_P C)(B_P C)ᵀ."""
        n, size = len(density), auxiliary_block()
        pairs = pair_index(n)

        def add_block(total: Array, packed: Array) -> Array:
            # Whole rows are gathered, and each product sums over last axes, so that no factor is transposed.
            block = packed.T[pairs].transpose(0, 2, 1).reshape(n * size, n)
            if occupied is None:
                return total + (block @ density).reshape(n, -1) @ block.reshape(n, -1).T
            half = keep((block @ occupied).reshape(n, -1))
            return total + 2 * (half @ half.T)

        return accumulate(
            add_block, jnp.zeros_like(density), self.three_centre.reshape(-1, size, n * (n + 1) // 2)
        )


class Exact(eqx.Module):
    """Four-centre integrals as matrices over pairs: (ij|kl) for J, and ½(ik|jl) + ½(il|jk) for K."""

    direct: Float[Array | np.ndarray, "pairs pairs"] | None
    crossed: Float[Array | np.ndarray, "pairs pairs"] | None

    @property
    def has_exchange(self) -> bool:
        return self.crossed is not None

    def coulomb(self, density: Float[Array, "n n"]) -> Float[Array, "n n"]:
        assert self.direct is not None
        return jnp.matmul(self.direct, _pack(density))[pair_index(len(density))]

    def exchange(
        self, density: Float[Array, "n n"], occupied: Float[Array, "n k"] | None
    ) -> Float[Array, "n n"]:
        assert self.crossed is not None
        return jnp.matmul(self.crossed, _pack(density))[pair_index(len(density))]
