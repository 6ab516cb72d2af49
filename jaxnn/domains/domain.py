"""What every domain provides."""

import abc
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import float_dtype, random_key, require_instance, whole_number
from jaxnn.core.keys import light_key
from jaxnn.core.memory import require_memory
from jaxnn.domains.quadrature import Quadrature
from jaxnn.domains.sobol import sobol_points
from jaxnn.networks.network import Network


class Domain(eqx.Module):
    """A bounded region of R^d."""

    @property
    @abc.abstractmethod
    def dimension(self) -> int:
        """The dimension d."""

    @property
    @abc.abstractmethod
    def log_volume(self) -> Array:
        """The logarithm of the volume, which itself overflows in high dimension."""

    @abc.abstractmethod
    def coordinates(self) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        """The center and scale with which (x - center) / scale lies in the unit ball."""

    @abc.abstractmethod
    def from_cube(self, cube: Float[Array, "N m"]) -> Float[Array, "N d"]:
        """Map uniform points of the unit cube of `cube_dimension` to uniform points here."""

    @abc.abstractmethod
    def gauss(self, cells: int = 1, order: int = 4) -> Quadrature:
        """A composite Gauss rule with `order` points along each of `cells` cells per axis."""

    @property
    def cube_dimension(self) -> int:
        """How many uniform numbers `from_cube` takes for one point."""
        return self.dimension

    @property
    def volume(self) -> Array:
        """The length, area or volume."""
        return jnp.exp(self.log_volume)

    def sample(self, n: int, *, key: PRNGKeyArray | None = None) -> Float[Array, "n d"]:
        """`n` independent uniform points."""
        return _draw(self, self._checked_count(n), random_key(key), False)

    def sobol_points(self, n: int, *, key: PRNGKeyArray | None = None) -> Float[Array, "n d"]:
        """`n` scrambled Sobol points; a power of two spreads most evenly."""
        return _draw(self, self._checked_count(n), random_key(key), True)

    def sobol(self, n: int, *, key: PRNGKeyArray | None = None) -> Quadrature:
        """The unbiased rule with equal weights on `sobol_points`."""
        points = self.sobol_points(n, key=key)
        return Quadrature(points, jnp.full(len(points), self.volume / len(points)))

    def _checked_count(self, n: int) -> int:
        n = whole_number("n", n)
        require_memory(f"a rule of {n} points", 2 * n * self.cube_dimension)
        return n


def require_domain(domain: object) -> None:
    """Raise a TypeError unless `domain` is one."""
    require_instance("domain", domain, Domain, "jaxnn.Box([0, 0], [1, 1])")


def require_domain_of(network: Network, domain: Domain) -> None:
    """Refuse a `domain` that is none, or whose points `network` cannot take."""
    require_domain(domain)
    if network.dimension != domain.dimension:
        raise ValueError(
            f"the network has {network.dimension} inputs, but the domain has dimension "
            f"{domain.dimension}"
        )


@functools.partial(jax.jit, static_argnames=("count", "quasi_random"))
def _draw(domain: Domain, count: int, key: PRNGKeyArray, quasi_random: bool) -> Array:
    key = jax.lax.optimization_barrier(key)  # Keeps a constant key from being folded at length.
    if quasi_random:
        return domain.from_cube(sobol_points(count, domain.cube_dimension, key))
    shape, above_zero = (count, domain.cube_dimension), jnp.finfo(float_dtype()).tiny
    return domain.from_cube(jax.random.uniform(light_key(key), shape, minval=above_zero))
