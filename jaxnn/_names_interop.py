"""Public names."""

from jaxnn.interop.onnx_export import to_onnx
from jaxnn.interop.plot_functions import plot_error, plot_fit, plot_kinks, plot_mesh, plot_regions
from jaxnn.interop.plot_runs import plot_convergence, plot_frequencies, plot_history
from jaxnn.interop.storage import load, save
