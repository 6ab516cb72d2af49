"""Public names."""

from jaxnn.analysis.barron import barron_norm
from jaxnn.networks.taylor import TaylorNetwork, as_shallow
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
