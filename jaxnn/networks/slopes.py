"""Refusing activations whose weights no gradient can move."""

import jax
import numpy as np

from jaxnn.networks.activations import Activation, ReLU


def require_slope(activation: object, action: str) -> None:
    """Raise a ValueError if `activation` is flat wherever it has a derivative, as a step is."""
    flat = isinstance(activation, ReLU) and activation.k == 0
    if isinstance(activation, Activation):
        with jax.ensure_compile_time_eval():
            flat = not np.any(activation.derivative(jax.numpy.linspace(-8.01, 8, 1024)))
    if flat:
        name = activation.name if isinstance(activation, Activation) else "ReLU(0), the step,"
        raise ValueError(
            f"{action} moves inner weights along their gradient, but the activation {name} has "
            "slope zero: use ReLU(1) or Sigmoid(), or fit only the outer coefficients"
        )
