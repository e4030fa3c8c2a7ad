"""The `export` command."""

import os
import shlex
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.platform.config.command_settings import ExportSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus import document_hashes
from cohlab.platform.corpus.featurizer import has_earlier_rules
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stored_corpus import prepared_corpus
from cohlab.platform.reports.model_card import model_card
from cohlab.platform.reports.notices import warn
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block, Section
from cohlab.platform.store.damage import reading
from cohlab.platform.store.storage import atomically, entries, read_json, write_json
from cohlab.platform.tracking.saved_models import MODEL_FOLDER, ModelRun
from cohlab.platform.trained.exported import CONFIG, FORMAT, ExportedRun
from cohlab.platform.trained.using import open_model, training_warnings
from cohlab.platform.training.inventory import MODEL_REMEDY
from cohlab.platform.training.predictor import Predictor
from cohlab.platform.training.seen import TRAINED_ON, write_seen
from cohlab.platform.training.stored_code import STORED, main_file, store_running_code

REHEARSAL = ["A fire began on Monday.", "It is now out."]


@dataclass(frozen=True, kw_only=True, repr=False)
class ExportResult(Result):
    """The rows are the files."""

    path: str
    files: list[dict[str, Any]]
    warnings: list[str]

    @property
    def run(self) -> str:
        """So that the result serves wherever a run does."""
        return self.path


def export(request: Request[ExportSettings]) -> ExportResult:
    settings = request.settings
    (run, model), target = open_model(request), Path(os.path.expanduser(str(settings.to))).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UserError(f"{target} exists, and nothing is overwritten. Give to= a new or empty folder.")
    if target == Path.cwd() or (isinstance(run, ExportedRun) and target.is_relative_to(run.folder.resolve())):
        raise UserError(f"{target} is in use. Give to= a new folder, outside the one that is exported.")
    warnings = list(training_warnings(run, model))
    with atomically(target) as draft:
        if isinstance(run, ExportedRun):
            shutil.copytree(run.folder, draft)
        else:
            _copy_model(run, model, draft, other_code=settings.model not in (None, STORED))
            warnings += _describe(run, draft, warnings)
    warn(warnings)
    files = [{"file": each.name, "bytes": each.size} for each in sorted(entries(target))]
    listing = Section(f"Exported to {target}", ["file", "bytes"], [list(each.values()) for each in files])
    blocks: list[Block] = [listing, f"Use it: cohlab order run={shlex.quote(str(target))} input=FILE"]
    return ExportResult(path=str(target), files=files, warnings=warnings, blocks=blocks, records=files)


def _copy_model(run: ModelRun, model: Predictor, folder: Path, other_code: bool) -> None:
    """Copy the saved model, with the code that `model` runs and the files that it opens.

    A model of an earlier release may hold neither, and `model=` may name other code.
    """
    with run.files.artifact(MODEL_FOLDER) as stored:
        shutil.copytree(stored, folder)
    description = read_json(folder / "model.json")
    if plugins.is_file(model.name) and (other_code or "files" not in description.get("code", {})):
        model.score([REHEARSAL])  # some files are opened only when the model is used
        model.order([REHEARSAL])
        shutil.rmtree(folder / "code", ignore_errors=True)
        code = store_running_code(model.name, model.model, folder)
        write_json(folder / "model.json", description | {"model": model.name} | code)


def _describe(run: ModelRun, folder: Path, warnings: list[str]) -> list[str]:
    """Write the files that say what the model is. Returns warnings of its own."""
    with run.files.artifact("test/report.json") as path, reading(path, MODEL_REMEDY):
        test = read_json(path)
    logged, data, corpus = run.config(), run.data_settings(), _own_corpus(run)
    description = read_json(folder / "model.json")
    name, lineage, pins = description["model"], logged.get("lineage"), description.get("revisions", {})
    encoder = description["featurizer"]["sentence_vectors"]
    config = {
        "format": FORMAT,
        "model": main_file(description["code"]).as_posix() if plugins.is_file(name) else name,
        **{name: logged[name] for name in ("metric", "seed", "workers")},
        "precision": logged.get("precision", "fp32"),
        **({"ensemble": description["members"]} if "members" in description else {}),
        **({"init": lineage["init"], "lineage": lineage} if lineage else {}),
        "params": {field: pins.get(value, value) for field, value in logged["config"].items()},
        "data": data | ({"sentence_vectors": encoder} if data.get("sentence_vectors") else {}),
        "corpus": {"name": corpus.name if corpus else data["source"], "fingerprint": logged["corpus"]}
        | (document_hashes.describe_corpus(corpus) if corpus else {}),
        "run": run.id,
        "test": {name: test[name] for name in ("documents", "metrics", "intervals")},
        "warnings": warnings,
        "versions": logged["versions"],
    }
    (folder / CONFIG).write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), "utf-8")
    (folder / "README.md").write_text(model_card(config, description), "utf-8")
    if (folder / TRAINED_ON).exists():
        return []
    if corpus:  # a model of an earlier release
        write_seen(corpus, folder)
        return []
    return ["What the model was trained on is no longer known, so `evaluate` and `compare` need unchecked=true."]


def _own_corpus(run: ModelRun) -> Corpus | None:
    """Return the run's very corpus, prepared again if it has been removed and its input still gives it."""
    logged = run.config()
    can_be_prepared = not logged.get("lineage") and not has_earlier_rules(run.description()["featurizer"])
    if can_be_prepared and not prepared_corpus(logged["corpus"]):
        from cohlab.platform.execution.preparing import prepare

        with suppress(UserError):
            prepare(DataConfig.within(run.data_settings()))
    return prepared_corpus(logged["corpus"])
