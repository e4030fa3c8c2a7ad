"""Read a model's fields from its source, since importing torch takes longer than `--help` may."""

import ast
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from cohlab.models.loading import registry

Declared = tuple[Any, str]  # a field's default and description


def model_options(name: str) -> dict[str, Declared]:
    """Return the default and the description of each of a model's fields."""
    plugin = registry.plugin_of(name)
    if not plugin:
        return _config_fields(ast.parse((registry.FOLDER / f"{name.lower()}.py").read_bytes()))
    try:
        return _config_fields(ast.parse(plugin.source), [ast.parse(source.text) for source in plugin.others])
    except (SyntaxError, LookupError, ValueError, RecursionError):  # a computed default, or a broken file
        options = registry.model_type(name).config_type.options()
        return {key: (option.default, option.about) for key, option in options.items()}


def _config_fields(model_file: ast.Module, imported_files: Sequence[ast.Module] = ()) -> dict[str, Declared]:
    """Return the fields of the class that the model's file assigns to `config_type`."""
    classes = _built_in_classes() | _classes([*imported_files, model_file])
    (config_name,) = (
        ast.unparse(node.value)
        for node in ast.walk(model_file)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "config_type"
    )
    return _class_fields(classes[config_name], classes)


@cache
def _built_in_classes() -> dict[str, ast.ClassDef]:
    return _classes([ast.parse(path.read_bytes()) for path in registry.FOLDER.rglob("*.py")])


def _classes(files: Sequence[ast.Module]) -> dict[str, ast.ClassDef]:
    """Return the files' classes by name. Of two with one name, the later counts."""
    return {node.name: node for tree in files for node in tree.body if isinstance(node, ast.ClassDef)}


def _class_fields(definition: ast.ClassDef, classes: Mapping[str, ast.ClassDef]) -> dict[str, Declared]:
    """Return the fields that a class declares or inherits."""
    fields: dict[str, Declared] = {}
    for base in reversed(definition.bases):
        fields |= _class_fields(classes[ast.unparse(base)], classes)
    for statement in definition.body:
        if not isinstance(statement, ast.AnnAssign) or not statement.value:
            continue
        name = ast.unparse(statement.target)
        if isinstance(statement.value, ast.Call):  # option(default, description, ...)
            fields[name] = ast.literal_eval(statement.value.args[0]), ast.literal_eval(statement.value.args[1])
        else:  # a plain default, which keeps any inherited description
            description = fields[name][1] if name in fields else ""
            fields[name] = ast.literal_eval(statement.value), description
    return fields
