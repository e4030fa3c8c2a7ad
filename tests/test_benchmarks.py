"""The scripts of benchmarks/ are too slow to run here, but a renamed module or function must not break one unseen."""

import ast
import importlib
from pathlib import Path
from types import ModuleType

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "benchmarks").glob("*.py"))
assert SCRIPTS


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_imports_and_the_cohlab_names_that_it_uses_exist(path):
    script = importlib.import_module(path.stem)
    assert Path(script.__file__).samefile(path)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):  # such as outcomes.results
            module = getattr(script, node.value.id, None)
            if isinstance(module, ModuleType) and module.__name__.startswith("cohlab."):
                assert hasattr(module, node.attr), f"line {node.lineno} uses {module.__name__}.{node.attr}"
