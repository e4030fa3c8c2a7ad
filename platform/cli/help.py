"""Write the text that `--help` prints."""

from collections.abc import Mapping, Sequence
from typing import Literal

from cohlab.models.config import Option
from cohlab.models.loading import plugins, registry
from cohlab.models.loading.declared import Declared, model_options
from cohlab.platform.config.commands import COMMANDS, Command
from cohlab.platform.config.requests import SHORT_NAMES

FORMAT = Option(Literal["table", "json"], False, "table", "what goes to stdout")


def overview() -> str:
    """Return the list of commands."""
    width = max(map(len, COMMANDS))
    lines = [f"  {name:{width}} {command.summary}" for name, command in COMMANDS.items()]
    return "\n".join(
        ["usage: cohlab COMMAND key=value ...", "", *lines, "", "`cohlab COMMAND --help` lists a command's keys."]
    )


def command_help(command: Command, words: Sequence[str]) -> str:
    """Return a command's keys with their defaults, and the fields of the model that the typed `words` name."""
    rows = {}
    for key, option in (command.keys.options() | {"format": FORMAT}).items():
        choices = f": {', '.join(option.choices)}" if option.choices else ""
        rows[SHORT_NAMES.get(key, key)] = (option.default, option.about + choices)
    usage = f"usage: cohlab {command.name} key=value ...    (or python -m platform.{command.name})"
    lines = [usage, "", command.summary, "", *_table(rows)]
    if command.keys.model == "all":
        model = _named_model(words)
        names = ", ".join([*registry.model_names(), *plugins.entry_points()])
        lines += ["", f"Models: {names}, or the path of your own .py file.", f"Fields of model={model}:", ""]
        lines += _table({f"model.{key}": row for key, row in model_options(model).items()})
        lines += ["", "epochs= is short for model.epochs=."]
    elif command.keys.model:
        lines += ["", "The model's decoding fields can be set too, such as model.beam_width=100."]
        lines += ["Without run=, all of its fields can; `cohlab train model=NAME --help` lists them."]
    return "\n".join(lines)


def _named_model(words: Sequence[str]) -> str:
    """Return the first model that `model=` names, or the default one."""
    for word in words:
        if word.startswith("model="):
            return word.removeprefix("model=").split(",")[0]
    return "dcm"


def _table(rows: Mapping[str, Declared]) -> list[str]:
    """Return a line for each key: `key=default`, and its description in an aligned column."""
    descriptions = {}
    for key, (default, about) in rows.items():
        value = "null" if default is None else str(default).lower()
        descriptions[f"{key}={value}"] = about
    width = max(map(len, descriptions), default=0)
    return [f"  {setting:{width}}  {about}" for setting, about in descriptions.items()]
