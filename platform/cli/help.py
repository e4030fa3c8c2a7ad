"""`--help`."""

from collections.abc import Mapping, Sequence
from typing import Literal

from cohlab.models.config import Option
from cohlab.models.loading import plugins, registry
from cohlab.models.loading.declared import Declared, model_options
from cohlab.platform.workflows.commands import COMMANDS, Command
from cohlab.platform.workflows.requests import SHORT

FORMAT = Option(Literal["table", "json"], False, "table", "what goes to stdout")


def overview() -> str:
    lines = [f"  {name:9} {each.summary}" for name, each in COMMANDS.items()]
    return "\n".join(
        ["usage: cohlab COMMAND key=value ...", "", *lines, "", "`cohlab COMMAND --help` lists a command's keys."]
    )


def command_help(command: Command, words: Sequence[str]) -> str:
    name, summary, keys = command.name, command.summary, command.keys
    rows = {
        SHORT.get(key, key): (
            spec.default,
            spec.about + (f": {', '.join(spec.choices)}" if spec.choices else ""),
        )
        for key, spec in (keys.options() | {"format": FORMAT}).items()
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


def _table(rows: Mapping[str, Declared]) -> list[str]:
    settings = [f"{key}={'null' if default is None else str(default).lower()}" for key, (default, _) in rows.items()]
    width = max(map(len, settings), default=0)
    return [f"  {setting:{width}}  {about}" for setting, (_, about) in zip(settings, rows.values(), strict=True)]
