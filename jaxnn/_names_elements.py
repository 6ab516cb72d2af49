"""Public names."""

from jaxnn.constructions.extrema import hexagon_network, max_network, min_network
from jaxnn.constructions.independence import KinkTest, kink_test, neuron_rank
from jaxnn.constructions.mesh_network import MeshNetwork, mesh_to_network
from jaxnn.constructions.polynomials import polynomial_network
from jaxnn.constructions.regions import (
    LinearRegions,
    count_regions,
    linear_regions,
    network_to_mesh,
)
from jaxnn.constructions.splines import (
    network_to_spline,
    piecewise_linear_network,
    spline_to_network,
)
from jaxnn.domains.mesh import Mesh
from jaxnn.domains.structured import box_mesh
from jaxnn.interop.mesh_files import read_mesh, write_mesh
from jaxnn.networks.algebra import (
    add_networks,
    as_deep,
    change_input,
    compose,
    deepen,
    scale_network,
    stack_networks,
)
from jaxnn.networks.composites import NetworkChain, NetworkStack, NetworkSum
from jaxnn.networks.sparse import SparseLayer, SparseNetwork
