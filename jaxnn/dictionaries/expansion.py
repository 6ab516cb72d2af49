"""Sums of atoms that are not neurons."""

from jaxtyping import Array, Float

from jaxnn.core.linear_algebra import matmul
from jaxnn.core.sums import map_over_points
from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.networks.network import Network, standardised


class Expansion(Network):
    """The sum of coefficients[i] times the dictionary's atom with the parameters atoms[i].

    It is called like any network, and `gradient`, `hessian` and `laplacian` take it.
    """

    dictionary: Dictionary
    atoms: Float[Array, "n p"]
    coefficients: Float[Array, "n ..."]
    center: Float[Array, " d"]
    scale: Float[Array, " d"]

    @property
    def width(self) -> int:
        """The number of atoms, n."""
        return self.atoms.shape[-2]

    @property
    def dimension(self) -> int:
        return self.center.shape[-1]

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, "N ..."]:
        def on_chunk(chunk: Array) -> Array:
            z = standardised(chunk, self.center, self.scale)
            return matmul(self.dictionary.evaluate(self.atoms, z), self.coefficients)

        return map_over_points(on_chunk, x, self.width)
