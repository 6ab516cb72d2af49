"""Public names."""

from jaxnn.dictionaries.expansion import Expansion
from jaxnn.dictionaries.finite import FiniteDictionary
from jaxnn.dictionaries.fourier import FourierDictionary
from jaxnn.greedy.relaxed import RelaxedGreedy
from jaxnn.greedy.stepwise import PureGreedy
from jaxnn.networks.polynomials import polynomial_count
