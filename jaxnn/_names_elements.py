"""Public names."""

from jaxnn.domains.mesh import Mesh
from jaxnn.domains.structured import box_mesh
