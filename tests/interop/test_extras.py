import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
WITHOUT_EXTRAS = """
import sys, jaxnn
modules = {"matplotlib", "meshio", "sklearn", "onnx", "pandas"}
assert not modules & set(sys.modules), modules & set(sys.modules)
sys.modules.update(dict.fromkeys(modules))
network = jaxnn.ShallowNetwork([[1]], [0], [1], jaxnn.ReLU())
for use in (
    lambda: jaxnn.plot_convergence(([1], [1])),
    lambda: jaxnn.read_mesh("README.md"),
    lambda: __import__("jaxnn.interop.estimators"),
    lambda: jaxnn.to_onnx(network),
):
    try:
        use()
    except ImportError as error:
        print(error)
"""


def test_no_extra_is_imported_and_a_missing_one_names_its_install_command():
    command = [sys.executable, "-c", WITHOUT_EXTRAS]
    errors = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for extra, error in zip(["plot", "mesh", "sklearn", "onnx"], errors, strict=True):
        assert f'pip install ".[{extra}]"' in error
        assert extra in project["optional-dependencies"]
