"""A model that is ready to use: logged in an MLflow run, exported to a folder, or in no need of training."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import checked_name, model_type, short_name
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.document_hashes import dev_hashes, training_hashes
from cohlab.platform.corpus.leaks import Removal
from cohlab.platform.corpus.pieces import Hashes
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stored_corpus import find_corpus, warnings_of
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.store.damage import Damaged, reading
from cohlab.platform.store.migrations.corpora import is_uncleaned
from cohlab.platform.store.migrations.models import upgraded_job_record
from cohlab.platform.store.outside_drafts import atomically_outside
from cohlab.platform.store.relocation import followed_sources
from cohlab.platform.store.storage import read_json
from cohlab.platform.tracking.run_files import MODEL_FOLDER, RunFiles, files_of_model_run
from cohlab.platform.trained import exported_folder
from cohlab.platform.trained.exported_folder import CONFIG
from cohlab.platform.trained.model_description import DESCRIPTION, read_description
from cohlab.platform.trained.predictor import Ordering, Predictor, Score, ScoreBySentence
from cohlab.platform.trained.seen_documents import CHOSEN_ON, TRAINED_ON, read_hashes, write_seen_documents
from cohlab.platform.trained.stored_code import STORED
from cohlab.platform.trained.untrained_predictor import UntrainedPredictor, featurizer_settings, untrained_config
from cohlab.platform.training.inventory import MODEL_REMEDY


class TrainedModel:
    """What `run=` names: the model of a run, the winner of a study, or an exported folder.

    Opening one reads only its records. Its weights load, and its code runs, when `predictor` is first used.
    `model_file` is a file to run in place of a user's stored code, or "stored" to trust that code. `decoding` changes
    fields that do not depend on training, such as `beam_width`.
    """

    def __init__(self, named: str, model_file: str | None = None, decoding: Mapping[str, Any] | None = None) -> None:
        self.model_file = model_file
        self.decoding = dict(decoding or {})
        self.folder = _exported_folder(named)  # None for a model in MLflow
        if self.folder:
            self._exported_config = exported_folder.read_config(self.folder / CONFIG)
            self.files = RunFiles(str(self._exported_config.get("run") or self.folder), {}, self.folder)
        else:
            self.files = files_of_model_run(named)
        self.run_id = self.files.id  # for an exported folder, the run that it came from

    @staticmethod
    def load(request: Request[Any]) -> "TrainedModel":
        """Load the model that a command's `run=`, `model=` and `model.*` keys describe."""
        settings, fields = request.settings, request.model
        if fields:
            from cohlab.platform.config.grammar import single_values  # Hydra is slow to import

            fields = single_values(fields)
        if settings.run is None:
            model: TrainedModel = ModelWithoutRun(settings.model, fields)
        else:
            model = TrainedModel(settings.run, settings.model, fields)
        model.predictor = model.load_predictor(model.model_file)  # now, so that a mistake shows before text is read
        return model

    @property
    def location(self) -> str:
        """The value of `run=` that opens this model again."""
        return str(self.folder) if self.folder else self.run_id

    @property
    def is_logged(self) -> bool:
        """Whether `run_id` is a run in this home's MLflow. That of an exported folder may be in another."""
        return not self.folder

    # Using the model

    @cached_property
    def predictor(self) -> Predictor:
        """The network with its weights, ready for raw text."""
        return self.load_predictor(self.model_file)

    def load_predictor(self, model_file: str | None) -> Predictor:
        """Load a new predictor that runs the code in `model_file`, or by default the model's own."""
        with self._saved_folder() as folder:
            return Predictor(folder, model_file, **self.decoding)

    def order(self, texts: Iterable[Record]) -> Iterator[Ordering]:
        """Yield the predicted order of each text's sentences."""
        return self.predictor.stream_orders(texts)

    def score(self, texts: Iterable[Record]) -> Iterator[Score]:
        """Yield how coherent each text is as given."""
        return self.predictor.stream_scores(texts)

    def score_by_sentence(self, texts: Iterable[Record]) -> Iterator[ScoreBySentence]:
        """Yield how coherent each text is, and how well each of its sentences follows what precedes it."""
        return self.predictor.stream_scores_by_sentence(texts)

    def evaluate(self, documents: Iterable[Record], harder: bool = False) -> Results:
        """Return the results of both tasks on documents that are in their true order."""
        return self.predictor.evaluate(documents, harder)

    # How it was trained

    @cached_property
    def description(self) -> dict[str, Any]:
        """The content of its model.json."""
        with self._saved_file(DESCRIPTION) as path:
            return read_description(path.parent)

    @cached_property
    def job_record(self) -> dict[str, Any]:
        """The job that trained it: `model`, `config`, `corpus` (a fingerprint), `metric`, `seed` and `lineage`."""
        if self.folder:
            return exported_folder.job_record(self._exported_config)
        return upgraded_job_record(self._logged_json("config.json"))

    @cached_property
    def data_settings(self) -> dict[str, Any]:
        """The `data.*` values that it was trained with."""
        if not self.folder:
            return followed_sources(self._logged_json("data.json"))
        if "source" not in self._exported_config["data"]:
            raise UserError(f"{self.folder / CONFIG} does not say what the run's data were. Name them with data=.")
        return self._exported_config["data"]

    @property
    def lineage(self) -> dict[str, Any] | None:
        """The model that it was fine-tuned from, with that one's lineage under `before`; None if there is none."""
        return self.job_record["lineage"]

    @property
    def is_ensemble(self) -> bool:
        """Whether it joins the models of several seeds."""
        return "members" in self.description

    # What it was trained on

    def corpus(self) -> Corpus | None:
        """Return the prepared corpus that it was trained on, or None if that is no longer stored."""
        return find_corpus(self.job_record["corpus"])

    @property
    def has_uncleaned_corpus(self) -> bool:
        """Whether its corpus may hold position leaks, and near copies in two splits."""
        return is_uncleaned(self.description["featurizer"])

    @property
    def removal(self) -> Removal:
        """The position leaks that were removed from its corpus, and that it removes from any text."""
        return Removal.stored(self.description["featurizer"])

    def corpus_warnings(self) -> list[str]:
        """Return the warnings of its corpus. An uncleaned one is searched for leaks now."""
        warnings = list(self.description["warnings"])
        if not self.has_uncleaned_corpus:
            return warnings
        if corpus := self.corpus():
            return list(warnings_of(corpus))
        warnings.append(
            "The model's corpus was prepared by an earlier cohlab and is no longer stored, "
            "so it cannot be searched for position leaks."
        )
        return warnings

    def trained_on(self) -> Hashes | None:
        """Return the hashes of its training documents and its ancestors', or None if they are no longer known."""
        hashes = self._saved_hashes(TRAINED_ON)
        if hashes is None and (corpus := self.corpus()):
            return training_hashes(corpus)
        return hashes

    def chosen_on(self) -> Hashes | None:
        """Return the hashes of its dev documents and its ancestors', or None if they are no longer known."""
        hashes = self._saved_hashes(CHOSEN_ON)
        if hashes is None and (corpus := self.corpus()):
            return dev_hashes(corpus)
        return hashes

    # Exporting it

    def export(self, target: Path) -> list[str]:
        """Write a folder that needs neither MLflow nor this home, and return the warnings that go with it."""
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise UserError(f"{target} exists, and nothing is overwritten. Give to= a new or empty folder.")
        if target == Path.cwd() or (self.folder and target.is_relative_to(self.folder.resolve())):
            raise UserError(f"{target} is in use. Give to= a new folder, outside the one that is exported.")
        warnings = self.corpus_warnings()
        with atomically_outside(target) as draft:
            with self._saved_folder() as saved:
                shutil.copytree(saved, draft)
            if not self.folder:  # an exported folder is complete already
                warnings += self._complete_export(draft, warnings)
        return warnings

    def _complete_export(self, folder: Path, corpus_warnings: list[str]) -> list[str]:
        """Add to a copy of the saved model what only its run and this home know. Return any new warnings."""
        exported_folder.complete_code(folder, self.predictor, is_other_code=self.model_file not in (None, STORED))
        test_report = self._logged_json("test/report.json")
        corpus = self.corpus() or self._prepare_corpus_again()
        exported_folder.write_config_and_card(
            folder, self.run_id, self.job_record, self.data_settings, corpus, test_report, corpus_warnings
        )
        if (folder / TRAINED_ON).exists():
            return []
        if corpus:
            write_seen_documents(corpus, folder)
            return []
        return ["What the model was trained on is no longer known, so `evaluate` and `compare` need unchecked=true."]

    def _prepare_corpus_again(self) -> Corpus | None:
        """Return its corpus if its input still gives the very same one, and else None."""
        if self.lineage or self.has_uncleaned_corpus:
            return None
        from cohlab.platform.execution.preparing import prepare  # which may start Ray

        with suppress(UserError):
            prepare(DataConfig.within(self.data_settings))
        return self.corpus()

    # Its files. Those on an MLflow server are downloaded, and last only as long as the `with` block.

    def _saved_folder(self) -> AbstractContextManager[Path]:
        return self.files.artifact("." if self.folder else MODEL_FOLDER)

    def _saved_file(self, name: str) -> AbstractContextManager[Path]:
        return self.files.artifact(name if self.folder else f"{MODEL_FOLDER}/{name}")

    def _saved_hashes(self, name: str) -> Hashes | None:
        """Return None if the model lacks the file. One that is there but damaged is an error."""
        with ExitStack() as stack:
            try:
                path = stack.enter_context(self._saved_file(name))
            except Damaged:  # the MLflow server has no such file
                return None
            return read_hashes(path) if path.exists() else None

    def _logged_json(self, name: str) -> dict[str, Any]:
        with self.files.artifact(name) as path, reading(path, MODEL_REMEDY):
            return read_json(path)


class ModelWithoutRun(TrainedModel):
    """What `model=` names without `run=`: a model whose `fitting` is "none", with any of its `fields` set.

    It answers as a trained model does that has seen no document. Its name stands in for a run's id.
    """

    def __init__(self, named: str, fields: Mapping[str, Any] | None = None) -> None:
        self.name = checked_name(named)
        self.config = untrained_config(self.name, fields or {})
        self.run_id = self.name
        self.folder = None
        self.model_file = None
        self.decoding = {}

    @property
    def is_logged(self) -> bool:
        return False

    def load_predictor(self, model_file: str | None) -> Predictor:
        """Build a new predictor. There is no stored code for `model_file` to replace."""
        return UntrainedPredictor(self.name, self.config)

    @cached_property
    def description(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "config": self.config.values(),
            "featurizer": featurizer_settings(self.name, self.config),
            "input": None,
            "warnings": [],
        }

    @cached_property
    def job_record(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "config": self.config.values(),
            "corpus": None,
            "metric": model_type(self.name, self.config).metric,
            "seed": 0,
            "lineage": None,
        }

    @cached_property
    def data_settings(self) -> dict[str, Any]:
        raise UserError(f"{short_name(self.name)} has no run, and so no data of its own. Name the texts with data=.")

    def corpus(self) -> None:
        return None

    def trained_on(self) -> Hashes:
        return np.zeros(0, np.uint64)

    def chosen_on(self) -> Hashes:
        return np.zeros(0, np.uint64)

    def export(self, target: Path) -> list[str]:
        raise UserError(f"{short_name(self.name)} has no run to export. Make one with `cohlab train`.")


def _exported_folder(named: str) -> Path | None:
    """Return the folder that `run=` names, or None if it names a run."""
    path = Path(os.path.expanduser(named))
    if os.path.isdir(path):
        return path.absolute()
    if os.sep in named or os.path.exists(path):
        raise UserError(f"{named} is not a folder. run= takes a run's id, or a folder that `cohlab export` wrote.")
    return None
