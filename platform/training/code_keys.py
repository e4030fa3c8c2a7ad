"""What stands for the code in a job's key: versions raised by hand, and a hash of whatever code is the user's."""

from collections.abc import Sequence
from typing import NamedTuple

from cohlab.models.config import Config
from cohlab.models.loading.registry import model_type, plugin_of, short_name
from cohlab.models.loading.versions import raised_versions
from cohlab.platform.store.migrations.first_code_keys import FIRST_CODE_KEYS
from cohlab.platform.store.storage import digest

LOOP_VERSION = 1  # raise it when a change to training/ or evaluation/ changes the numbers of a job


class CodeKey(NamedTuple):
    """The `model` and `code` entries of a job's identity."""

    model: str
    code: str


def code_key(model: str, config: Config | None = None, file_hashes: Sequence[str] = ()) -> CodeKey:
    """Return what stands for a model's code, and for the files that it reads, whose hashes are `file_hashes`."""
    modules = [ancestor.__module__ for ancestor in model_type(model, config).__mro__]
    if plugin := plugin_of(model, config):
        name = short_name(model)
        code = digest([LOOP_VERSION, raised_versions([*modules, *plugin.imports]), plugin.code])
    else:
        name = model
        code = _built_in_code(model, raised_versions(modules))
    if file_hashes:
        code = digest([code, *file_hashes])
    return CodeKey(name, code)


def _built_in_code(model: str, versions: dict[str, int]) -> str:
    if LOOP_VERSION == 1 and not versions and model in FIRST_CODE_KEYS:
        return FIRST_CODE_KEYS[model]
    return digest([LOOP_VERSION, versions])
