"""What stands for the code in a job's key: versions raised by hand, and a hash of whatever code is the user's."""

from typing import NamedTuple

from cohlab.models.loading.registry import code_digest, model_type, plugin_of
from cohlab.models.loading.versions import raised_versions
from cohlab.platform.store.released_keys import RELEASED_CODE
from cohlab.platform.store.storage import digest

LOOP_VERSION = 1  # raise it when a change to training/ or evaluation/ changes the numbers of a job


class CodeKey(NamedTuple):
    model: str
    code: str


def code_keys(model: str) -> list[CodeKey]:
    """The key of new jobs, then any under which the first release stored jobs of the same code."""
    module = model_type(model).__module__
    if plugin_of(model):
        return [CodeKey(model, digest([LOOP_VERSION, code_digest(module)]))]
    versions = raised_versions([module])
    if LOOP_VERSION == 1 and not versions and model in RELEASED_CODE:
        return [CodeKey(model, each) for each in RELEASED_CODE[model]]
    return [CodeKey(model, digest([LOOP_VERSION, versions]))]
