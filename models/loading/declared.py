"""Read a model's fields from its source, since importing torch takes longer than `--help` may."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from cohlab.models.loading import registry

Declared = tuple[Any, str]  # a field's default and description


def model_options(name: str) -> dict[str, Declared]:
    if not (plugin := registry.plugin_of(name)):
        return _declared(ast.parse((registry.FOLDER / f"{name.lower()}.py").read_bytes()))
    try:
        return _declared(ast.parse(plugin.source), [ast.parse(each.text) for each in plugin.others])
    except (SyntaxError, LookupError, ValueError, RecursionError):  # a computed default, or a broken file
        return {
            key: (spec.default, spec.about) for key, spec in registry.model_type(name).config_type.options().items()
        }


def _declared(own: ast.Module, others: Sequence[ast.Module] = ()) -> dict[str, Declared]:
    trees = [*(ast.parse(path.read_bytes()) for path in registry.FOLDER.rglob("*.py")), *others, own]
    classes = {node.name: node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)}
    (config,) = (
        ast.unparse(node.value)
        for node in ast.walk(own)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "config_type"
    )
    return _fields(classes[config], classes)


def _fields(definition: ast.ClassDef, classes: Mapping[str, ast.ClassDef]) -> dict[str, Declared]:
    rows: dict[str, Declared] = {}
    for base in reversed(definition.bases):
        rows |= _fields(classes[ast.unparse(base)], classes)
    for line in definition.body:
        if isinstance(line, ast.AnnAssign) and line.value:
            name = ast.unparse(line.target)
            if isinstance(line.value, ast.Call):  # option(default, about, ...)
                rows[name] = ast.literal_eval(line.value.args[0]), ast.literal_eval(line.value.args[1])
            else:
                rows[name] = ast.literal_eval(line.value), rows.get(name, (None, ""))[1]
    return rows
