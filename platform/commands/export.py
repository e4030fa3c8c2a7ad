"""The `export` command."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohlab.platform.config.command_settings import ExportSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.reports.notices import warn
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block, Section
from cohlab.platform.store.storage import entries
from cohlab.platform.trained.trained_model import TrainedModel


@dataclass(frozen=True, kw_only=True, repr=False)
class ExportResult(Result):
    """What `export` returns. Its frame has a row for each file."""

    path: str
    files: list[dict[str, Any]]
    warnings: list[str]

    @property
    def run(self) -> str:
        """The folder, so that this result can be given wherever a run can."""
        return self.path


def export(request: Request[ExportSettings]) -> ExportResult:
    """Write a trained model as a folder that stands alone."""
    model = TrainedModel.load(request)
    target = Path(os.path.expanduser(str(request.settings.to))).resolve()
    warnings = model.export(target)
    warn(warnings)
    return _result(target, warnings)


def _result(folder: Path, warnings: list[str]) -> ExportResult:
    files = [{"file": entry.name, "bytes": entry.size} for entry in sorted(entries(folder))]
    blocks: list[Block] = [
        Section(f"Exported to {folder}", ["file", "bytes"], [list(file.values()) for file in files]),
        f"Use it: cohlab order run={shlex.quote(str(folder))} input=FILE",
    ]
    return ExportResult(path=str(folder), files=files, warnings=warnings, blocks=blocks, records=files)
