"""What mfjax's callable pytrees share."""

import equinox as eqx


class Function(eqx.Module):
    """A pytree that is called. Like any function it equals only itself, so that `jax.jit` can hash it."""

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other

    # Equinox would make each bound method a pytree that is compared by value, which fails within `jit`.
    __getattribute__ = object.__getattribute__
