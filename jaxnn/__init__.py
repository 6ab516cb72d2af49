"""Small neural networks with a known error, by construction."""

from jaxnn.analysis.barron import barron_norm
from jaxnn.analysis.closed_forms import closed_form_variation_norm
from jaxnn.analysis.compression import compress
from jaxnn.analysis.maurey import SampledSolution
from jaxnn.analysis.rates import theoretical_rate
from jaxnn.analysis.study import Study, convergence_study
from jaxnn.analysis.variation import VariationNorm, variation_norm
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
from jaxnn.core.functions import HostFunction
from jaxnn.core.status import Outcome, Status
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.expansion import Expansion
from jaxnn.dictionaries.finite import FiniteDictionary
from jaxnn.dictionaries.fourier import FourierDictionary
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.dictionaries.terms import Derivative, Term
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain
from jaxnn.domains.integration import integrate
from jaxnn.domains.mesh import Mesh
from jaxnn.domains.quadrature import Quadrature
from jaxnn.domains.structured import box_mesh
from jaxnn.equations.biharmonic import Biharmonic
from jaxnn.equations.conditions import Clamped, Dirichlet, Neumann, Robin
from jaxnn.equations.elliptic import Elliptic
from jaxnn.equations.energy import Energy
from jaxnn.equations.linear import LinearEquation
from jaxnn.equations.solve import solve
from jaxnn.greedy.columns import ColumnSpan
from jaxnn.greedy.driver import greedy
from jaxnn.greedy.gram import GramSpan
from jaxnn.greedy.method import Method
from jaxnn.greedy.orthogonal import OrthogonalGreedy
from jaxnn.greedy.refine import refine
from jaxnn.greedy.refit import refit
from jaxnn.greedy.relaxed import RelaxedGreedy
from jaxnn.greedy.solution import ConvergenceError, History, Solution
from jaxnn.greedy.span import Candidates, Span
from jaxnn.greedy.stepwise import PureGreedy
from jaxnn.greedy.verbs import approximate, fit
from jaxnn.interop.mesh_files import read_mesh, write_mesh
from jaxnn.interop.onnx_export import to_onnx
from jaxnn.interop.plot_functions import plot_error, plot_fit, plot_kinks, plot_mesh, plot_regions
from jaxnn.interop.plot_runs import plot_convergence, plot_frequencies, plot_history
from jaxnn.interop.storage import load, save
from jaxnn.networks.activations import GELU, Activation, Cosine, ReLU, Sigmoid, Softplus, Tanh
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
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.derivatives import gradient, hessian, laplacian
from jaxnn.networks.network import Network
from jaxnn.networks.polynomials import polynomial_count
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.networks.sparse import SparseLayer, SparseNetwork
from jaxnn.networks.taylor import TaylorNetwork, as_shallow
from jaxnn.problems.data import DataProblem
from jaxnn.problems.error import error
from jaxnn.problems.function import FunctionProblem
from jaxnn.problems.norms import Sobolev
from jaxnn.problems.objective import Objective
from jaxnn.problems.problem import Frame, Problem, Split
from jaxnn.sampling.expected import expected_error, neurons_needed
from jaxnn.sampling.families import GaussianSpectrum, LaplaceSpectrum, MaternSpectrum
from jaxnn.sampling.features import FourierFeatures, fourier_features
from jaxnn.sampling.fitted import spectrum_of
from jaxnn.sampling.monte_carlo import MonteCarloEstimate, monte_carlo
from jaxnn.sampling.plane_waves import PlaneWaves
from jaxnn.sampling.sample import sample_network
from jaxnn.sampling.spectrum import Spectrum, Waves
from jaxnn.sampling.sums import SpectrumSum
from jaxnn.sampling.transform import TransformSpectrum
from jaxnn.training.classification import (
    accuracy,
    class_labels,
    class_probabilities,
    linearly_separable,
    logistic_regression,
    train_classifier,
)
from jaxnn.training.constraints import path_norm
from jaxnn.training.initial import initial_network, warm_start
from jaxnn.training.result import TrainingError, TrainingHistory, TrainingResult, TrainingState
from jaxnn.training.train import train

__all__ = [
    "GELU",
    "Activation",
    "Ball",
    "Biharmonic",
    "Box",
    "Candidates",
    "Clamped",
    "ColumnSpan",
    "Combination",
    "ConvergenceError",
    "Cosine",
    "DataProblem",
    "DeepNetwork",
    "Derivative",
    "Dictionary",
    "Dirichlet",
    "Domain",
    "Elliptic",
    "Energy",
    "Expansion",
    "FiniteDictionary",
    "FourierDictionary",
    "FourierFeatures",
    "Frame",
    "FunctionProblem",
    "GaussianSpectrum",
    "GramSpan",
    "History",
    "HostFunction",
    "KinkTest",
    "LaplaceSpectrum",
    "LinearEquation",
    "LinearRegions",
    "MaternSpectrum",
    "Mesh",
    "MeshNetwork",
    "Method",
    "MonteCarloEstimate",
    "Network",
    "NetworkChain",
    "NetworkStack",
    "NetworkSum",
    "Neumann",
    "Objective",
    "OrthogonalGreedy",
    "Outcome",
    "PlaneWaves",
    "Problem",
    "PureGreedy",
    "Quadrature",
    "ReLU",
    "RelaxedGreedy",
    "RidgeDictionary",
    "Robin",
    "SampledSolution",
    "ShallowNetwork",
    "Sigmoid",
    "Sobolev",
    "Softplus",
    "Solution",
    "Span",
    "SparseLayer",
    "SparseNetwork",
    "Spectrum",
    "SpectrumSum",
    "Split",
    "Status",
    "Study",
    "Tanh",
    "TaylorNetwork",
    "Term",
    "TrainingError",
    "TrainingHistory",
    "TrainingResult",
    "TrainingState",
    "TransformSpectrum",
    "VariationNorm",
    "Waves",
    "accuracy",
    "add_networks",
    "approximate",
    "as_deep",
    "as_shallow",
    "barron_norm",
    "box_mesh",
    "change_input",
    "class_labels",
    "class_probabilities",
    "closed_form_variation_norm",
    "compose",
    "compress",
    "convergence_study",
    "count_regions",
    "deepen",
    "error",
    "expected_error",
    "fit",
    "fourier_features",
    "gradient",
    "greedy",
    "hessian",
    "hexagon_network",
    "initial_network",
    "integrate",
    "kink_test",
    "laplacian",
    "linear_regions",
    "linearly_separable",
    "load",
    "logistic_regression",
    "max_network",
    "mesh_to_network",
    "min_network",
    "monte_carlo",
    "network_to_mesh",
    "network_to_spline",
    "neuron_rank",
    "neurons_needed",
    "path_norm",
    "piecewise_linear_network",
    "plot_convergence",
    "plot_error",
    "plot_fit",
    "plot_frequencies",
    "plot_history",
    "plot_kinks",
    "plot_mesh",
    "plot_regions",
    "polynomial_count",
    "polynomial_network",
    "read_mesh",
    "refine",
    "refit",
    "sample_network",
    "save",
    "scale_network",
    "solve",
    "spectrum_of",
    "spline_to_network",
    "stack_networks",
    "theoretical_rate",
    "to_onnx",
    "train",
    "train_classifier",
    "variation_norm",
    "warm_start",
    "write_mesh",
]


def __getattr__(name: str) -> type:
    """The scikit-learn estimators, which import that extra when they are first used."""
    if name not in ("FourierFeatureTransformer", "GreedyRegressor", "NetworkClassifier"):
        raise AttributeError(f"module 'jaxnn' has no attribute {name!r}")
    from jaxnn.interop import estimators

    return getattr(estimators, name)
