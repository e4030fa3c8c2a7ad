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
REQUIRED_METHOD = {"gradient": "loss", "direct": "fit", "none": None}  # the method that each way of fitting calls
BATCH_PARTS = get_args(get_args(Reads)[0])


class Origin(Protocol):
    """The model's file, and the class that an entry point names in it. A `Plugin` is one."""

    @property
    def path(self) -> Path: ...

    @property
    def wanted(self) -> str | None: ...


def checked_model(module: ModuleType, plugin: Origin) -> type[Model[Any]]:
    """Return the model class of a user's file, or raise a `UserError` that lists its faults."""
    kind = _find_model(module, plugin)
    if faults := list(_faults(kind)):
        raise UserError(f"{kind.__name__} in {plugin.path} {'; it '.join(faults)}.")
    return kind


def _find_model(module: ModuleType, plugin: Origin) -> type[Model[Any]]:
    """Return the file's subclass of `Model`, or else one that it imports from the user's other files.

    A class that another of them extends does not count.
    """
    root = module.__name__.partition(".")[0]
    users_models = {
        value
        for value in vars(module).values()
        if inspect.isclass(value) and issubclass(value, Model) and value.__module__.partition(".")[0] == root
    }
    if plugin.wanted:
        matches = [kind for kind in users_models if kind.__name__ == plugin.wanted]
    else:
        candidates = {kind for kind in users_models if kind.__module__ == module.__name__} or users_models
        extended = {base for kind in candidates for base in kind.__mro__[1:]}
        matches = [kind for kind in candidates if kind not in extended]
    if not matches:
        called = f" called {plugin.wanted}" if plugin.wanted else ""
        raise UserError(f"{plugin.path} defines no subclass of cohlab.models.base.Model{called}.")
    if len(matches) > 1:
        names = " and ".join(sorted(kind.__name__ for kind in matches))
        raise UserError(f"{plugin.path} defines several models, {names}. Give each a file of its own.")
    return matches[0]


def _faults(kind: type[Model[Any]]) -> Iterator[str]:
    """Yield what is wrong with a model class, each as words that can follow its name."""
    if missing := sorted(kind.__abstractmethods__):
        noun = "methods" if len(missing) > 1 else "method"
        yield f"lacks the {noun} {', '.join(missing)}"
    if kind.fitting not in REQUIRED_METHOD:
        yield f"has fitting = {kind.fitting!r}, which must be one of {', '.join(REQUIRED_METHOD)}"
    elif (method := REQUIRED_METHOD[kind.fitting]) and getattr(kind, method) is getattr(Model, method):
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
        yield from (f"has a config, {config.__name__}, {fault}" for fault in faults)
    else:
        if kind.fitting == "gradient" and not issubclass(config, GradientConfig):
            yield f"is fitted by gradients, so {config.__name__} must extend cohlab.models.base.GradientConfig"
        if not inspect.ismethod(kind.reads):
            yield "lacks @classmethod on reads"
        elif not isinstance(parts := kind.reads(config()), frozenset | set) or not parts <= set(BATCH_PARTS):
            yield f"reads {parts!r}, which must be a frozenset of {', '.join(BATCH_PARTS)}"


def _config_faults(config: type[Config]) -> Iterator[str]:
    """Yield what is wrong with a config class, each as words that can follow its name."""
    if any(inspect.get_annotations(base) and "__dataclass_fields__" not in vars(base) for base in config.__mro__):
        yield "that lacks @dataclass(frozen=True, kw_only=True)"
        return
    try:
        options = config.options()
    except NameError as error:
        yield f"with a type that is not imported: {error}"
        return
    for name, option in options.items():
        is_choice_of_strings = bool(option.choices) and all(isinstance(choice, str) for choice in option.choices)
        if name in vars(config) and name not in inspect.get_annotations(config):
            yield f"whose field {name} lacks its type, as in `{name}: int = 3`"
        elif option.kind not in (bool, int, float, str) and not is_choice_of_strings:
            yield f"whose field {name} must be a bool, int, float, str, or a Literal of strings"
        elif option.default is MISSING:
            yield f"whose field {name} lacks a default"
        else:
            try:
                option.check(name, option.default)
            except UserError as error:
                yield f"with a wrong default: {str(error).rstrip('.')}"
