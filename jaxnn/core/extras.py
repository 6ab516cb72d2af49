"""Importing the optional dependencies."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """The module, or an ImportError that gives the command that installs its extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as cause:
        raise ImportError(
            f'this needs {module.partition(".")[0]}: run pip install ".[{extra}]" in the jaxnn '
            "checkout"
        ) from cause
