"""Public names."""

from jaxnn.interop.onnx_export import to_onnx
from jaxnn.interop.storage import load, save
