import ast
from pathlib import Path

import jaxnn

LAYERS = [
    "core",
    "networks",
    "domains",
    "dictionaries",
    "problems",
    "greedy",
    "equations",
    "sampling",
    "training",
    "constructions",
    "analysis",
    "interop",
]


def test_folders_import_only_from_those_before_them():
    root = Path(jaxnn.__file__).parent
    for path in root.glob("*/**/*.py"):
        allowed = LAYERS[: LAYERS.index(path.relative_to(root).parts[0]) + 1]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "jaxnn":
                assert node.module.partition(".")[2].split(".")[0] in allowed, (path, node.module)
