"""Public names."""

from jaxnn.analysis.closed_forms import closed_form_variation_norm
from jaxnn.analysis.compression import compress
from jaxnn.analysis.maurey import SampledSolution
from jaxnn.analysis.rates import theoretical_rate
from jaxnn.analysis.study import Study, convergence_study
from jaxnn.analysis.variation import VariationNorm, variation_norm
from jaxnn.dictionaries.expansion import Expansion
from jaxnn.dictionaries.finite import FiniteDictionary
from jaxnn.dictionaries.fourier import FourierDictionary
from jaxnn.greedy.relaxed import RelaxedGreedy
from jaxnn.greedy.stepwise import PureGreedy
from jaxnn.networks.polynomials import polynomial_count
