"""Small neural networks with a known error, by construction."""

from jaxnn._names_elements import *
from jaxnn._names_interop import *
from jaxnn._names_pde import *
from jaxnn._names_sampling import *
from jaxnn._names_training import *
from jaxnn._names_variation import *
from jaxnn.core.functions import HostFunction
from jaxnn.core.status import Outcome, Status
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.dictionaries.terms import Derivative, Term
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain
from jaxnn.domains.integration import integrate
from jaxnn.domains.quadrature import Quadrature
from jaxnn.greedy.columns import ColumnSpan
from jaxnn.greedy.driver import greedy
from jaxnn.greedy.gram import GramSpan
from jaxnn.greedy.method import Method
from jaxnn.greedy.orthogonal import OrthogonalGreedy
from jaxnn.greedy.refit import refit
from jaxnn.greedy.solution import ConvergenceError, History, Solution
from jaxnn.greedy.span import Candidates, Span
from jaxnn.greedy.verbs import approximate, fit
from jaxnn.networks.activations import GELU, Activation, Cosine, ReLU, Sigmoid, Softplus, Tanh
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.derivatives import gradient, hessian, laplacian
from jaxnn.networks.network import Network
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.problems.data import DataProblem
from jaxnn.problems.error import error
from jaxnn.problems.function import FunctionProblem
from jaxnn.problems.norms import Sobolev
from jaxnn.problems.objective import Objective
from jaxnn.problems.problem import Frame, Problem, Split
