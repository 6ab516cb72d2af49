"""Public names."""

from jaxnn.equations.biharmonic import Biharmonic
from jaxnn.equations.conditions import Clamped, Dirichlet, Neumann, Robin
from jaxnn.equations.elliptic import Elliptic
from jaxnn.equations.energy import Energy
from jaxnn.equations.linear import LinearEquation
from jaxnn.equations.solve import solve
