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
from cohlab.platform.config.training_settings import TrainSettings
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
    "AWS_REGION": "The region of S3; `AWS_DEFAULT_REGION` serves too",
    "AWS_ENDPOINT_URL": "An S3 server other than AWS's",
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(each.replace("|", r"\|") for each in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def meaning(spec: Option) -> str:
    values = [", ".join(f"`{each}`" for each in spec.choices)] if spec.choices else []
    values += [f"{word} {end:,}" for word, end in (("at least", spec.low), ("at most", spec.high)) if end is not None]
    values += ["decoding"] * spec.decoding
    return spec.about + (f" ({'; '.join(values)})" if values else "")


def default(spec: Option) -> str:
    return "" if spec.default is None else f"`{format_value(spec.default)}`"


def keys_table(options: Mapping[str, Option]) -> str:
    rows = [(f"`{SHORT_NAMES.get(key, key)}`", default(spec), meaning(spec)) for key, spec in options.items()]
    return table(["key", "default", "meaning"], rows)


def data_options() -> dict[str, Option]:
    return {f"data.{name}": spec for name, spec in DataConfig.options().items()}


def command(entry: Command) -> Iterator[str]:
    """Its keys, less those that another table has, and its JSON keys."""
    yield f"### {entry.name}\n\n{entry.summary}"
    own, also = entry.keys.options(), []
    if entry.name != "train" and issubclass(entry.keys.settings, TrainSettings):
        own = {key: spec for key, spec in own.items() if spec != TrainSettings.options().get(key)}
        also.append("the keys of [`train`](#train)")
    if entry.keys.data is DataConfig:
        own = {key: spec for key, spec in own.items() if key not in data_options()}
        also.append("the [data keys](#data-keys)")
    if entry.keys.model:
        also.append(f"the model's [{'fields' if entry.keys.model == 'all' else 'decoding fields'}](#model-fields)")
    if own:
        yield keys_table(own)
    if also:
        yield f"It {'also ' * bool(own)}takes {'; '.join(also)}."
    workflow = resolve_name(f"cohlab.platform.commands.{entry.name}:{entry.name}")
    for kind in _dataclasses(get_type_hints(workflow)["return"]):
        yield from json_keys(kind)


def _dataclasses(hint: Any) -> list[type]:
    return [hint] if is_dataclass(hint) else [found for each in get_args(hint) for found in _dataclasses(each)]


def json_keys(kind: type) -> Iterator[str]:
    """A comment at the end of a field's line is its note."""
    source = "".join(inspect.getsource(each) for each in reversed(kind.__mro__) if is_dataclass(each))
    notes = dict(re.findall(r"(?m)^    (\w+): .*  # (.*)$", source))
    rows = [
        (f"`{each.name}`", f"`{_type(each.type)}`", notes.get(each.name, ""))
        for each in fields(kind)
        if each.metadata != results.HIDDEN
    ]
    about = "" if kind.__doc__.startswith(f"{kind.__name__}(") else _summary(kind)
    gives = "Each line of JSON is a" if not issubclass(kind, results.Result) else "It gives a"
    yield f"{gives}{'n' * (kind.__name__[0] in 'AEIO')} `{kind.__name__}`. {about}".strip()
    yield table(["JSON key", "type", "note"], rows)


def _type(hint: Any) -> str:
    return hint.__name__ if type(hint) is type else re.sub(r"\w+\.", "", str(hint))


def _summary(thing: Any) -> str:
    return " ".join((thing.__doc__ or "").partition("\n\n")[0].split())


def model_fields() -> str:
    """A row for each field, shared by the models that describe it alike."""
    found: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for model in registry.model_names():
        for name, spec in registry.model_type(model).config_type.options().items():
            found[name, meaning(spec)][default(spec) or "unset"].append(model)
    rows = [
        (f"`{name}`", about, "; ".join(f"{value}: {', '.join(models)}" for value, models in defaults.items()))
        for (name, about), defaults in sorted(found.items())
    ]
    return table(["field", "meaning", "defaults"], rows)


def variables() -> str:
    files = [path for folder in ("platform", "models", "cluster") for path in (ROOT / folder).rglob("*.py")]
    read = {name for path in files for name in re.findall(r'"(COHLAB_[A-Z_]+)"', path.read_text())}
    if differing := read ^ {name for name in VARIABLES if name.startswith("COHLAB_")}:
        raise LookupError(f"The code and VARIABLES in {__file__} differ in {sorted(differing)}.")
    return table(["variable", "meaning"], [(f"`{name}`", about) for name, about in VARIABLES.items()])


def _call(name: str, thing: Any) -> str:
    if not inspect.isfunction(thing):
        return f"`{name}`"
    taken = (each for each in inspect.signature(thing).parameters.values() if each.name != "self")
    return f"`{name}({', '.join('**' * (each.kind is each.VAR_KEYWORD) + each.name for each in taken)})`"


def python() -> Iterator[str]:
    offered = {name: getattr(cohlab, name) for name in cohlab.__all__}
    yield table(["in `cohlab`", "what it is"], [(_call(name, each), _summary(each)) for name, each in offered.items()])
    methods = [
        (_call(f"{kind.__name__}.{name}", each), _summary(each))
        for kind in (results.Result, results.TableResult, results.Lines)
        for name, each in vars(kind).items()
        if inspect.isfunction(each) and not name.startswith("_")
    ]
    yield table(["method of a result", "what it gives"], methods)


def reference() -> str:
    parts = [
        INTRODUCTION,
        "## Commands",
        table(["command", "what it does"], [(f"[`{name}`](#{name})", each.summary) for name, each in COMMANDS.items()]),
        *(part for each in COMMANDS.values() for part in command(each)),
        "## Data keys",
        keys_table(data_options()),
        "## Model fields",
        "Each is the key `model.FIELD`; `epochs` needs no prefix. A decoding field can change after training.",
        model_fields(),
        "## Environment variables",
        variables(),
        "## Python",
        "[Your first result](first-result.md#python) says how keys become keywords.",
        *python(),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
