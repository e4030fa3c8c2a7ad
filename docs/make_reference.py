"""Write docs/reference.md from the code: `python docs/make_reference.py`."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args, get_type_hints

import cohlab
from cohlab.models.config import Option
from cohlab.models.loading import registry
from cohlab.platform.config.commands import COMMANDS, Command
from cohlab.platform.config.grammar import format_value
from cohlab.platform.config.requests import SHORT_NAMES
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.reports import results

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "reference.md"

INTRODUCTION = """# Reference

`python docs/make_reference.py` writes this page from the code; do not edit it. Every command also takes `format=json`.
A key that has no default is unset."""

VARIABLES = {
    "COHLAB_HOME": "Where [everything is stored](store.md); `~/.cohlab` by default",
    "COHLAB_DATA": "The folder that holds the [named corpora](formats.md)",
    "COHLAB_STORAGE": "A shared folder or S3 prefix for a [cluster](cluster.md)",
    "COHLAB_OPTUNA_URI": "A PostgreSQL database for [studies](search.md)",
    "COHLAB_CHECKPOINT_SECONDS": "The least time between two [checkpoints](store.md)",
    "COHLAB_MLFLOW_WAIT": "Seconds that a finished command [waits for MLflow](store.md)",
    "COHLAB_MODEL_FILE": "Which code MLflow runs for [your own model](own-model.md)",
    "COHLAB_FIREWALLED": "Lets a [cluster's](cluster.md) node have a public address",
    "MLFLOW_TRACKING_URI": "An MLflow server or database, in place of the home's",
    "RAY_ADDRESS": "A Ray [cluster](cluster.md) to join, in place of a local one",
    "GENSIM_DATA_DIR": "Where downloaded [word vectors](own-data.md) are kept",
    "AWS_REGION": "The region of S3, unless the server names it; `AWS_DEFAULT_REGION` serves too",
    "AWS_ENDPOINT_URL": "An S3 server other than AWS's",
}

DATA_KEYS = {f"data.{name}": option for name, option in DataConfig.options().items()}
MODEL_KEYS = {
    "all": "It takes `model.FIELD` for any of the model's [fields](#model-fields).",
    "decoding": "It takes `model.FIELD` for the model's [decoding fields](#model-fields), and without a run for any.",
}


def reference() -> str:
    """Return the whole page."""
    overview = [(f"[`{name}`](#{name})", command.summary) for name, command in COMMANDS.items()]
    parts = [INTRODUCTION, "## Commands", table(["command", "what it does"], overview)]
    for command in COMMANDS.values():
        parts += [f"### {command.name}", command.summary, *command_keys(command), *command_results(command)]
    parts += [
        "## Data keys",
        keys_table(DATA_KEYS),
        "## Model fields",
        "Each is the key `model.FIELD`; `epochs` needs no prefix. A decoding field can change after training.",
        model_fields_table(),
        "## Environment variables",
        variables_table(),
        "## Python",
        "[Your first result](first-result.md#python) says how keys become keywords.",
        python_names_table(),
        result_methods_table(),
    ]
    return "\n\n".join(parts) + "\n"


def command_keys(command: Command) -> Iterator[str]:
    """Yield the paragraphs that name every key of a command. Those that "Data keys" describes are only named."""
    options = command.keys.options()
    data_keys = [key for key, option in options.items() if DATA_KEYS.get(key) == option]
    other_options = {key: option for key, option in options.items() if key not in data_keys}
    if other_options:
        yield keys_table(other_options)
    if data_keys:
        yield f"It takes these [data keys](#data-keys): {', '.join(map(typed_key, data_keys))}."
    if command.keys.model:
        yield MODEL_KEYS[command.keys.model]


def command_results(command: Command) -> Iterator[str]:
    """Yield a sentence and a table of JSON keys for each class that the command can return."""
    function = resolve_name(f"cohlab.platform.commands.{command.name}:{command.name}")
    for result_type in dataclasses_in(get_type_hints(function)["return"]):
        label = "Result" if issubclass(result_type, results.Result) else "Each line of JSON"
        sentences = [f"{label}: `{result_type.__name__}`."]
        if not result_type.__doc__.startswith(f"{result_type.__name__}("):  # the signature stands in for no docstring
            sentences.append(first_paragraph(result_type))
        yield " ".join(sentences)
        yield json_keys_table(result_type)


def dataclasses_in(hint: Any) -> Iterator[type]:
    """Yield the dataclasses that a type hint names, as in a union."""
    if is_dataclass(hint):
        yield hint
    else:
        for argument in get_args(hint):
            yield from dataclasses_in(argument)


def json_keys_table(result_type: type) -> str:
    """Return the table of a result's fields. A comment at the end of a field's line is its note."""
    source = "".join(inspect.getsource(base) for base in reversed(result_type.__mro__) if is_dataclass(base))
    notes = dict(re.findall(r"(?m)^    (\w+): .*  # (.*)$", source))
    rows = [
        (f"`{field.name}`", f"`{type_name(field.type)}`", notes.get(field.name, ""))
        for field in fields(result_type)
        if field.metadata != results.HIDDEN
    ]
    return table(["JSON key", "type", "note"], rows)


def keys_table(options: Mapping[str, Option]) -> str:
    """Return the table of these keys, with their defaults and meanings."""
    rows = [(typed_key(key), default(option), meaning(option)) for key, option in options.items()]
    return table(["key", "default", "meaning"], rows)


def model_fields_table() -> str:
    """Return the table of all models' fields. Models that describe a field alike share its row."""
    models_by_default: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for model in registry.model_names():
        for name, option in registry.model_type(model).config_type.options().items():
            models_by_default[name, meaning(option)][default(option) or "unset"].append(model)
    rows = []
    for (name, about), defaults in sorted(models_by_default.items()):
        listed = "; ".join(f"{value}: {', '.join(models)}" for value, models in defaults.items())
        rows.append((f"`{name}`", about, listed))
    return table(["field", "meaning", "defaults"], rows)


def variables_table() -> str:
    """Return the table of environment variables, after checking that it has those that the code reads."""
    in_code = set()
    for folder in ("platform", "models", "cluster"):
        for path in (ROOT / folder).rglob("*.py"):
            in_code.update(re.findall(r'"(COHLAB_[A-Z_]+)"', path.read_text()))
    differing = in_code ^ {name for name in VARIABLES if name.startswith("COHLAB_")}
    if differing:
        raise LookupError(f"The code and VARIABLES differ in {sorted(differing)}. Mend VARIABLES in {__file__}.")
    return table(["variable", "meaning"], [(f"`{name}`", about) for name, about in VARIABLES.items()])


def python_names_table() -> str:
    """Return the table of what `import cohlab` offers."""
    offered = {name: getattr(cohlab, name) for name in cohlab.__all__}
    rows = [(signature(name, value), first_paragraph(value)) for name, value in offered.items()]
    return table(["in `cohlab`", "what it is"], rows)


def result_methods_table() -> str:
    """Return the table of the public methods of results."""
    rows = []
    for result_type in (results.Result, results.TableResult, results.Lines):
        for name, method in vars(result_type).items():
            if inspect.isfunction(method) and not name.startswith("_"):
                rows.append((signature(f"{result_type.__name__}.{name}", method), first_paragraph(method)))
    return table(["method of a result", "what it does"], rows)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table."""
    lines = []
    for row in (header, *rows):
        cells = [cell.replace("|", r"\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


def typed_key(key: str) -> str:
    """Return a key as users type it, in backticks."""
    return f"`{SHORT_NAMES.get(key, key)}`"


def default(option: Option) -> str:
    """Return a key's default in backticks, or nothing if it has none."""
    return "" if option.default is None else f"`{format_value(option.default)}`"


def meaning(option: Option) -> str:
    """Return a key's description, followed by the values that it allows."""
    remarks = []
    if option.choices:
        remarks.append(", ".join(f"`{choice}`" for choice in option.choices))
    if option.low is not None:
        remarks.append(f"at least {option.low:,}")
    if option.high is not None:
        remarks.append(f"at most {option.high:,}")
    if option.decoding:
        remarks.append("decoding")
    return f"{option.about} ({'; '.join(remarks)})" if remarks else option.about


def type_name(hint: Any) -> str:
    """Return a type hint without its modules' names."""
    return hint.__name__ if type(hint) is type else re.sub(r"\w+\.", "", str(hint))


def first_paragraph(documented: Any) -> str:
    """Return the first paragraph of a docstring, on one line."""
    return " ".join((documented.__doc__ or "").partition("\n\n")[0].split())


def signature(name: str, value: Any) -> str:
    """Return a function's name with those of its parameters, or any other name alone, in backticks."""
    if not inspect.isfunction(value):
        return f"`{name}`"
    names = []
    for parameter in inspect.signature(value).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            names.append(f"**{parameter.name}")
        elif parameter.name != "self":
            names.append(parameter.name)
    return f"`{name}({', '.join(names)})`"


if __name__ == "__main__":
    PAGE.write_text(reference())
