"""`--help`. A model's fields are read from its source, since importing torch takes longer than help may."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from cohlab.models import plugins, registry
from cohlab.platform.cli.arguments import ALIASES, Keys

Row = tuple[Any, str]  # default, description


def model_options(name: str) -> dict[str, Row]:
    if not (plugin := registry.plugin_of(name)):
        return _declared(ast.parse((registry.FOLDER / f"{name.lower()}.py").read_bytes()))
    try:
        return _declared(ast.parse(plugin.source))
    except (SyntaxError, LookupError, ValueError, RecursionError):  # a computed default, or a broken file
        return {
            key: (spec.default, spec.about) for key, spec in registry.model_type(name).config_type.options().items()
        }


def _declared(own: ast.Module) -> dict[str, Row]:
    trees = [*(ast.parse(path.read_bytes()) for path in registry.FOLDER.glob("*.py")), own]
    classes = {node.name: node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)}
    (config,) = (
        ast.unparse(node.value)
        for node in ast.walk(own)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "config_type"
    )
    return _fields(classes[config], classes)


def _fields(definition: ast.ClassDef, classes: Mapping[str, ast.ClassDef]) -> dict[str, Row]:
    rows: dict[str, Row] = {}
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


def command_help(name: str, summary: str, keys: Keys, words: Sequence[str]) -> str:
    short = {long: short for short, long in ALIASES.items()}
    rows = {
        short.get(key, key): (
            spec.default,
            spec.about + (f": {', '.join(spec.choices)}" if spec.choices else ""),
        )
        for key, spec in keys.options().items()
    }
    lines = [
        f"usage: cohlab {name} key=value ...    (or python -m platform.{name})",
        "",
        summary,
        "",
        *_table(rows),
    ]
    if keys.model == "all":
        model = next((word[6:].split(",")[0] for word in words if word.startswith("model=")), "dcm")
        names = ", ".join([*registry.model_names(), *plugins.entry_points()])
        lines += ["", f"Models: {names}, or the path of your own .py file.", f"Fields of model={model}:", ""]
        lines += _table({f"model.{key}": row for key, row in model_options(model).items()})
        lines += ["", "epochs= is short for model.epochs=."]
    elif keys.model:
        lines += ["", "The model's decoding fields can be set too, such as model.beam_width=100."]
    return "\n".join(lines)


def _table(rows: Mapping[str, Row]) -> list[str]:
    settings = [f"{key}={'null' if default is None else str(default).lower()}" for key, (default, _) in rows.items()]
    width = max(map(len, settings), default=0)
    return [f"  {setting:{width}}  {about}" for setting, (_, about) in zip(settings, rows.values(), strict=True)]
