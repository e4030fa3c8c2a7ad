"""Find the model in a user's file, and name whatever it lacks before any work starts."""

import inspect
from collections.abc import Iterator
from dataclasses import MISSING
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, get_args

from cohlab.models.base import GradientConfig, Model, Reads
from cohlab.models.config import Config
from cohlab.models.errors import UserError

METRICS = ("tau", "pmr", "position_accuracy", "discrimination")
NEEDS = {"gradient": "loss", "direct": "fit", "none": None}  # the method that each way of fitting calls
PARTS = get_args(get_args(Reads)[0])


class Origin(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def wanted(self) -> str | None: ...


def checked_model(module: ModuleType, plugin: Origin) -> type[Model[Any]]:
    kind = _the_model(module, plugin)
    if faults := list(_faults(kind)):
        raise UserError(f"{kind.__name__} in {plugin.path} {'; it '.join(faults)}.")
    return kind


def _the_model(module: ModuleType, plugin: Origin) -> type[Model[Any]]:
    """The file's subclass of `Model`, or else one that it imports from the user's other files; of a chain, the last."""
    root = module.__name__.partition(".")[0]
    users = {
        each
        for each in vars(module).values()
        if inspect.isclass(each) and issubclass(each, Model) and each.__module__.partition(".")[0] == root
    }
    own = {each for each in users if each.__module__ == module.__name__} or users
    if plugin.wanted:
        found = [each for each in users if each.__name__ == plugin.wanted]
    else:
        found = [each for each in own if not any(each in other.__mro__[1:] for other in own)]
    if not found:
        called = f" called {plugin.wanted}" if plugin.wanted else ""
        raise UserError(f"{plugin.path} defines no subclass of cohlab.models.base.Model{called}.")
    if len(found) > 1:
        names = " and ".join(sorted(each.__name__ for each in found))
        raise UserError(f"{plugin.path} defines several models, {names}. Give each a file of its own.")
    return found[0]


def _faults(kind: type[Model[Any]]) -> Iterator[str]:
    missing = sorted(kind.__abstractmethods__)
    if missing:
        yield f"lacks the method{'s' * (len(missing) > 1)} {', '.join(missing)}"
    if kind.fitting not in NEEDS:
        yield f"has fitting = {kind.fitting!r}, which must be one of {', '.join(NEEDS)}"
    elif (method := NEEDS[kind.fitting]) and getattr(kind, method) is getattr(Model, method):
        yield f'lacks the method {method}, which fitting = "{kind.fitting}" needs'
    if kind.metric not in METRICS:
        yield f"has metric = {kind.metric!r}, which must be one of {', '.join(METRICS)}"
    try:
        inspect.signature(kind).bind("config", "lexicon")
    except TypeError:
        yield "needs an __init__ that takes (config, lexicon)"
    config = getattr(kind, "config_type", None)
    if not inspect.isclass(config) or not issubclass(config, Config):
        yield "lacks `config_type = ...`, naming a subclass of cohlab.models.config.Config"
    elif faults := list(_config_faults(config)):
        yield from (f"has a config, {config.__name__}, {each}" for each in faults)
    else:
        if kind.fitting == "gradient" and not issubclass(config, GradientConfig):
            yield f"is fitted by gradients, so {config.__name__} must extend cohlab.models.base.GradientConfig"
        if not inspect.ismethod(kind.reads):
            yield "lacks @classmethod on reads"
        elif not isinstance(parts := kind.reads(config()), frozenset | set) or not parts <= set(PARTS):
            yield f"reads {parts!r}, which must be a frozenset of {', '.join(PARTS)}"


def _config_faults(config: type[Config]) -> Iterator[str]:
    if any(inspect.get_annotations(each) and "__dataclass_fields__" not in vars(each) for each in config.__mro__):
        yield "that lacks @dataclass(frozen=True, kw_only=True)"
        return
    try:
        options = config.options()
    except NameError as error:
        yield f"with a type that is not imported: {error}"
        return
    for name, spec in options.items():
        if name in vars(config) and name not in inspect.get_annotations(config):
            yield f"whose field {name} lacks its type, as in `{name}: int = 3`"
        elif spec.kind not in (bool, int, float, str) and not (
            spec.choices and all(isinstance(each, str) for each in spec.choices)
        ):
            yield f"whose field {name} must be a bool, int, float, str, or a Literal of strings"
        elif spec.default is MISSING:
            yield f"whose field {name} lacks a default"
        else:
            try:
                spec.check(name, spec.default)
            except UserError as error:
                yield f"with a wrong default: {str(error).rstrip('.')}"
