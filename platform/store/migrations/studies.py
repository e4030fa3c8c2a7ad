"""Upgrade a study in memory, and tell whether the trials of a release ran today's code."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohlab.models.errors import UserError
from cohlab.models.loading.plugins import Plugin
from cohlab.models.loading.sources import is_installed
from cohlab.models.loading.syntax import code_hash
from cohlab.platform.store.migrations.first_code_keys import OTHER_SPELLINGS
from cohlab.platform.store.storage import Location, digest, home, read_json

if TYPE_CHECKING:
    from optuna import Study
    from optuna.trial import FrozenTrial

_DEFAULT_SEEDS = 3  # of the releases, which did not record how many seeds chose the winner


def upgraded_notes(notes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a study's user attributes, with every key that today's studies have.

    A study with no `identity` has not been started by cohlab, and is returned as it is.
    """
    if "identity" not in notes:
        return dict(notes)
    text_rules = 2 if notes.get("confirms") else 1  # `confirms` came with the second release
    upgraded = {"data": None, "lag": None, "text_rules": text_rules} | dict(notes)
    upgraded["identity"] = {"precision": "fp32"} | notes["identity"]
    if notes.get("winner"):
        fresh_seed = notes["identity"]["seed"] + _DEFAULT_SEEDS
        upgraded["winner"] = {"init": None, "fresh_seed": fresh_seed} | notes["winner"]
    return upgraded


def upgraded_trials(study: "Study") -> list["FrozenTrial"]:
    """Return a study's trials, each with the user attributes `number`, `config` and `job`.

    `job` is None if the trial is open, or if a release ended it: see `ran_todays_code`.
    """
    identity = study.user_attrs.get("identity", {})
    fields = {key.removeprefix("model."): value for key, value in identity.items() if key.startswith("model.")}
    fixed_fields = {name: value for name, value in fields.items() if not isinstance(value, dict)}
    trials = []
    for stored in study.get_trials(deepcopy=False):
        # A trial of the first release has the space that its study started with.
        config = fixed_fields | stored.system_attrs.get("fixed_params", {}) | stored.params
        trial = copy(stored)
        trial.user_attrs = {"number": stored.number, "config": config, "job": None} | stored.user_attrs
        trials.append(trial)
    return trials


def ran_todays_code(notes: Mapping[str, Any], identity: dict[str, Any], root: Location, plugin: Plugin | None) -> bool:
    """Return whether a trial that a release ended ran the code of today's job, which has `identity` and lies in `root`.

    The releases recorded no job for a trial, only one `code` for the study: that of its last command. A user's model
    may have been edited since the trial ended, so for that the trial's outcome must be stored under this code too.
    """
    code = notes.get("code", "")
    if not plugin:
        return bool(OTHER_SPELLINGS.get(code, code) == identity["code"])
    if code == identity["code"]:
        return _has_history(identity, root)
    if not _is_as_in_first_release(plugin, identity["code"], code):
        return False
    first_identity = identity | {"model": notes["identity"]["model"], "code": code}
    first_identity.pop("revisions", None)
    return _has_history(first_identity, root)


def _has_history(identity: dict[str, Any], root: Location) -> bool:
    return (root / "runs" / digest(identity) / "history.json").exists()


def _is_as_in_first_release(plugin: Plugin, todays_code: str, first_code: str) -> bool:
    """Return whether a user's model is surely what the first release called `first_code`.

    That release recorded the text of the model's own file and its package's version, and nothing of other files.
    """
    if todays_code != digest([1, {}, plugin.code]):  # a version has been raised since, or the model reads files
        return False
    if any(code_hash(source.text) and not is_installed(source.path) for source in plugin.others):
        return False
    return (plugin.digest, first_code) in _saved_by_first_release(home())


@cache
def _saved_by_first_release(folder: Path) -> set[tuple[str, str]]:
    """Return the `Plugin.digest` and the job's `code` of each user's model that the first release saved in a home."""
    saved = set()
    for run in folder.glob("artifacts/*/artifacts"):
        with suppress(OSError, UserError, ValueError, KeyError):  # a run without a model, or a damaged one
            description = read_json(run / "model/data/cohlab/model.json")
            if "code" not in description:
                saved.add((description["source"], read_json(run / "config.json")["code"]))
    return saved
