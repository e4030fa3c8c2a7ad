"""What stands for the code in a job's key: versions raised by hand, and a hash of whatever code is the user's."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.models.loading.registry import model_type, plugin_of, short_name
from cohlab.models.loading.sources import is_installed
from cohlab.models.loading.syntax import code_hash
from cohlab.models.loading.versions import raised_versions
from cohlab.platform.store.migrations.first_code_keys import FIRST_CODE_KEYS
from cohlab.platform.store.storage import digest, home, read_json

LOOP_VERSION = 1  # raise it when a change to training/ or evaluation/ changes the numbers of a job


class CodeKey(NamedTuple):
    model: str
    code: str


def code_keys(model: str, config: Config | None = None, file_hashes: Sequence[str] = ()) -> list[CodeKey]:
    """Return the key of new jobs, then any under which the first release stored jobs of the same code.

    `file_hashes` stand for the files that the model reads. No release recorded those, so its jobs are not reused.
    """
    keys = _keys_of_code(model, config)
    if file_hashes:
        return [CodeKey(keys[0].model, digest([keys[0].code, *file_hashes]))]
    return keys


def _keys_of_code(model: str, config: Config | None) -> list[CodeKey]:
    extended = [each.__module__ for each in model_type(model, config).__mro__]
    plugin = plugin_of(model, config)
    versions = raised_versions([*extended, *(plugin.imports if plugin else ())])
    as_released = LOOP_VERSION == 1 and not versions
    if plugin:
        current = CodeKey(short_name(model), digest([LOOP_VERSION, versions, plugin.code]))
        return [current, *(_released(plugin) if as_released else ())]
    if as_released and model in FIRST_CODE_KEYS:
        return [CodeKey(model, FIRST_CODE_KEYS[model])]
    return [CodeKey(model, digest([LOOP_VERSION, versions]))]


def _released(plugin: plugins.Plugin) -> list[CodeKey]:
    """The release noted the text of the model's own file and its package's version, and nothing of other files."""
    if any(code_hash(each.text) and not is_installed(each.path) for each in plugin.others):
        return []
    found = _saved_by_the_release(home()).get(plugin.digest, ())
    return sorted(
        each for each in found if each.model == plugin.name or all(map(plugins.is_file, (each.model, plugin.name)))
    )


@cache
def _saved_by_the_release(folder: Path) -> dict[str, set[CodeKey]]:
    """By `Plugin.digest`: a saved model holds that, and the run that saved it holds the job's identity."""
    found: dict[str, set[CodeKey]] = {}
    for run in folder.glob("artifacts/*/artifacts"):
        with suppress(OSError, UserError, ValueError, KeyError):  # a run without a model, or a damaged one
            saved = read_json(run / "model/data/cohlab/model.json")
            if "source" in saved and "code" not in saved:
                found.setdefault(saved["source"], set()).add(
                    CodeKey(saved["model"], read_json(run / "config.json")["code"])
                )
    return found
