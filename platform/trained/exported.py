"""An exported folder, which stands for a run without MLflow or a home. docs/using.md describes its files."""

import os
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.store.storage import check_format, home
from cohlab.platform.tracking.run_files import RunFiles
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.training.predictor import Predictor
from cohlab.platform.training.stored_code import STORED, is_known

FORMAT = 1
CONFIG = "config.yaml"
MAX_BYTES = 1_000_000
SECTIONS = ("params", "data", "corpus", "versions", "test")


def read_config(path: Path) -> dict[str, Any]:
    """A `config.yaml` as exported, or as a user has edited it. Every section is there, if only empty."""
    import yaml

    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES:,} bytes, too large for a file of settings.")
        content = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. `cohlab export` writes such a file.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict) or not isinstance(content.get("model"), str):
        raise UserError(f"{path} names no model, so it is not the {CONFIG} that `cohlab export` writes.")
    check_format(str(path), content.get("format", FORMAT), FORMAT)
    for name in SECTIONS:
        if not isinstance(content.setdefault(name, {}), dict):
            raise UserError(f"'{name}' in {path} must map names to values.")
    return content


def trusted_file(path: Path, trusted: bool) -> str:
    """Return the name of a model's file that a folder asks to run, if the user trusts it or has trained that code."""
    if trusted or is_known(str(path)):
        return str(path)
    raise UserError(
        f"This asks to run {path}, which nothing in {home()} was trained with. Read it, and the files that it imports. "
        f"If you trust them, add model={STORED}."
    )


class ExportedRun(ModelRun):
    """A folder may come from anyone, so the code that it holds runs only as training/stored_code.py allows."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = str(self.content.get("run") or folder)
        self.files = RunFiles(self.id, {}, folder)

    @cached_property
    def content(self) -> dict[str, Any]:
        return read_config(self.folder / CONFIG)

    def predictor(self, /, **changes: Any) -> Predictor:
        return Predictor(self.folder, **changes)

    def model_file(self, name: str) -> AbstractContextManager[Path]:
        return self.files.artifact(name)

    def data_settings(self) -> dict[str, Any]:
        if "source" not in self.content["data"]:
            raise UserError(f"{self.folder / CONFIG} does not say what the run's data were. Name them with data=.")
        return self.content["data"]

    def config(self) -> dict[str, Any]:
        defaults = {"metric": None, "seed": 0, "workers": 1}
        own = {"config": self.content["params"], "corpus": self.content["corpus"].get("fingerprint")}
        return defaults | self.content | own


def open_run(named: str) -> ModelRun:
    """What `run=` stands for: an exported folder, or a run's id."""
    folder = Path(os.path.expanduser(named))
    if os.path.isdir(folder):
        return ExportedRun(folder.absolute())
    if os.sep in named or os.path.exists(folder):
        raise UserError(f"{named} is not a folder. run= takes a run's id, or a folder that `cohlab export` wrote.")
    return ModelRun(named)
