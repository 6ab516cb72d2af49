"""Networks made of others that do not merge into one set of layers."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnn.networks.network import Network


class NetworkSum(Network):
    """The sum of `parts`, which may differ in activation or in kind."""

    parts: tuple[Network, ...]

    @property
    def dimension(self) -> int:
        return self.parts[0].dimension

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, "N ..."]:
        first, *others = (part.on_rows(x) for part in self.parts)
        return sum(others, first)


class NetworkStack(Network):
    """The outputs of `parts`, side by side."""

    parts: tuple[Network, ...]

    @property
    def dimension(self) -> int:
        return self.parts[0].dimension

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, "N c"]:
        return jnp.column_stack([part.on_rows(x) for part in self.parts])


class NetworkChain(Network):
    """`outer` applied to the outputs of `inner`."""

    outer: Network
    inner: Network

    @property
    def dimension(self) -> int:
        return self.inner.dimension

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, "N ..."]:
        return self.outer.on_rows(self.inner.on_rows(x).reshape(len(x), self.outer.dimension))
