"""A job is one configuration, seed and corpus. Its key names the folder where its outcome is kept."""

import logging
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from cohlab.models.base import GradientConfig, Lexicon, Model
from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.models.loading.file_contents import TrackedFile
from cohlab.models.loading.model_files import ModelFiles
from cohlab.models.loading.registry import model_type, plugin_of
from cohlab.models.parts import heartbeat, hub
from cohlab.platform.config.training_settings import Precision
from cohlab.platform.corpus.cache import on_this_node
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.evaluation.length_limits import check_lengths
from cohlab.platform.evaluation.metrics import check_metric
from cohlab.platform.store.failure import Stalled
from cohlab.platform.store.file_copies import keep
from cohlab.platform.store.storage import Location, digest, storage
from cohlab.platform.training.code_keys import CodeKey, code_key
from cohlab.platform.training.driver_watch import run_on_driver
from cohlab.platform.training.judged_checks import check_judged_corpus
from cohlab.platform.training.rehearsal import check_without_vectors, files_opened

FORMAT = 1
# Only the driver can find these out, so a pickled job takes them along.
_FOUND_ON_THE_DRIVER = ("code_key", "revisions", "_rehearsal", "encoder_folders")


@dataclass(frozen=True)
class Job:
    """One training: a model's configuration, a seed and a corpus."""

    model: str
    config: Config
    corpus_path: Path  # on the driver
    metric: str  # what early stopping reads
    seed: int = 0
    folds: int | None = None  # cross-validate on train rather than read dev
    workers: int = 1
    root: Location = field(default_factory=storage)
    base: "Job | None" = None  # of the model that this one builds on, which is trained first
    precision: Precision = "fp32"  # of the gradient steps
    test_corpus_path: Path | None = None  # the corpus with another test split, which changes no training

    def __post_init__(self) -> None:
        if not isinstance(self.config, GradientConfig):
            object.__setattr__(self, "precision", "fp32")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {name: getattr(self, name) for name in _FOUND_ON_THE_DRIVER}

    @property
    def corpus(self) -> Corpus:
        """This node's copy of the corpus."""
        with heartbeat.paused():
            return Corpus(on_this_node(self.corpus_path, self.root))

    @property
    def test_corpus(self) -> Corpus:
        """This node's copy of the corpus on whose test split the job is scored."""
        with heartbeat.paused():
            return Corpus(on_this_node(self.test_corpus_path or self.corpus_path, self.root))

    @property
    def key(self) -> str:
        """A hash of the job's identity."""
        return digest(self.identity)

    @property
    def folder(self) -> Location:
        """Where the job's outcome is stored."""
        return self.root / "runs" / self.key

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that the trained weights depend on. Any change to this dictionary has every job trained again."""
        identity = {
            "format": FORMAT,
            "model": self.code_key.model,
            "config": self._key_values(self.config.with_default_decoding()),
            "corpus": self.corpus.fingerprint,
            "metric": self.metric,
            "seed": self.seed,
            "folds": self.folds,
            "workers": self.workers,
            "code": self.code_key.code,
        }
        if self.precision != "fp32":
            identity["precision"] = self.precision
        if self.base:
            identity["base"] = self.base.key
            identity["base_config"] = self.base._key_values(self.base.config)
        if self.encoder_folders:
            identity["revisions"] = sorted(map(self._portable, self.revisions.values()))
        elif self.revisions:
            identity["revisions"] = self.revisions
        return identity

    @cached_property
    def code_key(self) -> CodeKey:
        """What stands for the model's code, and for the files that it reads, in the job's identity."""
        file_hashes = [folder.hash for folder in self.encoder_folders]
        if self.files.key:
            file_hashes.append(self.files.key)
        if plugin := plugin_of(self.model, self.config):
            file_hashes += plugin.unstored_packages.values()
        return code_key(self.model, self.config, file_hashes)

    @cached_property
    def files(self) -> ModelFiles:
        """The files that a user's model opens with this config. None are known if it has hung."""
        return ModelFiles() if isinstance(self._rehearsal, str) else self._rehearsal

    @cached_property
    def _rehearsal(self) -> ModelFiles | str:
        """The files that the model opened on a few documents, or else how it hung."""
        plugin = plugin_of(self.model, self.config)
        try:
            return files_opened(plugin, self.config, self.corpus, self._lexicon) if plugin else ModelFiles()
        except Stalled as error:
            return str(error)

    def raise_if_hung(self) -> None:
        """Raise `Stalled` if the model hung while its files were sought. Only this job is to fail for that."""
        if isinstance(self._rehearsal, str):
            raise Stalled(self._rehearsal)

    @cached_property
    def revisions(self) -> dict[str, str]:
        """NAME@COMMIT or FOLDER@HASH for each Hugging Face model that the job loads, by the name in its config."""
        pins = {name: hub.pinned(name) for name in model_type(self.model, self.config).downloads(self.config)}
        for pin in pins.values():
            if folder := hub.folder_of(pin):
                keep(folder)
        return pins

    @cached_property
    def encoder_folders(self) -> list[TrackedFile]:
        """The Hugging Face models that the job loads from folders."""
        return [folder for pin in self.revisions.values() if (folder := hub.folder_of(pin))]

    def _key_values(self, config: Config) -> dict[str, Any]:
        return {name: self._portable(value) for name, value in config.key_values().items()}

    def _portable(self, value: Any) -> Any:
        """Return a field's value for the key, without the place where a tracked file or folder lies."""
        if not isinstance(value, str):
            return value
        pin = self.revisions.get(value, value)
        if pin in self.revisions.values() and (folder := hub.folder_of(pin)):
            return f"folder@{folder.hash}"
        if os.path.isabs(value) and self.files.holds_opened(os.path.normpath(value)):
            return self.files.portable(value)
        return value

    @property
    def epochs(self) -> int:
        """The most epochs that the job takes. A model that takes no gradient steps has one."""
        return max(1, self.config.epochs) if isinstance(self.config, GradientConfig) else 1

    @property
    def patience(self) -> int:
        """After how many epochs without a gain the training stops early, or 0 if it never does."""
        return getattr(self.config, "patience", 0)

    @property
    def uses_gpu(self) -> bool:
        """Whether the model, or the one that it builds on, computes on a GPU if it has one."""
        return model_type(self.model, self.config).uses_gpu or bool(self.base and self.base.uses_gpu)

    @property
    def vector_size(self) -> int:
        """The size of the corpus's sentence vectors, or 0 if it has none."""
        vectors = self.corpus.split("dev").vectors
        return 0 if vectors is None else vectors.shape[1]

    def build(self, config: Config | None = None) -> Model[Any]:
        """Return the model with its initial weights. Its base, if it has one, is untrained too."""
        config = config or self.config
        kind = model_type(self.model, self.config)
        plugin = plugin_of(self.model, self.config)
        if plugin and plugin.mode != "stored":
            kind = plugins.model_type(replace(plugin, files=self.files, mode="training"))  # it sees only these files
            config = kind.config_type(**config.values())
        lexicon = self._lexicon()
        torch.default_generator.manual_seed(self.seed)  # the host's alone, where a model is built
        return kind(config, lexicon)

    def _lexicon(self) -> Lexicon:
        corpus = self.corpus
        base = self.base.build() if self.base else None
        return Lexicon(corpus.vocabulary, corpus.embeddings, self.vector_size, base, self.revisions)

    @property
    def can_fold(self) -> bool:
        """Whether the job can be cross-validated: what it starts from has seen none of its training documents."""
        if self.corpus.trains_on_other_texts:  # which no one has judged
            return False
        return not self.base and not (self.corpus.lineage and self.corpus.lineage["seen"]["train"])

    def partitions(self) -> list[tuple[Documents, Documents]]:
        """Return the training and held-out documents: train and dev, or those of each fold, whatever the seed."""
        train = self.corpus.split("train")
        if not self.folds:
            return [(train, self.corpus.split("dev"))]
        fold_of = self.corpus.folds(self.folds)
        return [(train[fold_of != fold], train[fold_of == fold]) for fold in range(self.folds)]

    def seeded(self, count: int, skipping: int = 0) -> list["Job"]:
        """Return this job on `count` consecutive seeds. The first is the job's seed plus `skipping`."""
        return [replace(self, seed=self.seed + skipping + number) for number in range(count)]

    def on_all_of_train(self, epochs: int) -> "Job":
        """Return the job that follows a cross-validation: the `epochs` that it found best, with no early stopping."""
        config = self.config
        if isinstance(config, GradientConfig):
            config = replace(config, epochs=epochs, patience=0)
        return replace(self, config=config, folds=None)

    def check(self) -> None:
        """Raise a `UserError` if the job cannot run."""
        counts = self.corpus.manifest["documents"]
        for split, count in counts.items():
            if not count:
                what = "judged text" if self.corpus.judgements else "document of two or more sentences"
                raise UserError(f"{self.corpus.name} has no {split} {what}.")
        check_metric(self.metric, self.corpus.judgements, self.corpus.name)
        if isinstance(self.config, GradientConfig) and self.config.epochs == 0 and not self.corpus.lineage:
            raise UserError("epochs=0 would leave the model untrained. It is only for init=, whose model it keeps.")
        if self.folds:
            self._check_folds(self.folds, counts["train"])
        try:
            self.raise_if_hung()
            run_on_driver(plugin_of(self.model, self.config), self.config, self.corpus, "check", self._check_model)
        except Stalled as error:  # the other jobs go on
            logging.getLogger("cohlab").warning(f"{self.model} could not be checked: {error}.")

    def _check_model(self) -> None:
        model = self.build()
        self._check_lengths(model)
        self.check_vectors()
        if self.corpus.judgements:
            check_judged_corpus(model, self.corpus, self.metric)

    def check_vectors(self) -> None:
        """Refuse a user's model that fails because the corpus has no sentence vectors."""
        if not plugin_of(self.model, self.config) or self.vector_size:
            return
        if "vectors" in model_type(self.model, self.config).reads(self.config):
            check_without_vectors(self.build(), self.corpus)

    def _check_lengths(self, model: Model[Any]) -> None:
        """Refuse a document that the model would have to read whole, and cannot. Training cuts only unjudged ones."""
        trains_on_judged_texts = self.corpus.judgements and not self.corpus.trains_on_other_texts
        for split in SPLITS:
            if split != "train" or self.folds or trains_on_judged_texts:
                check_lengths(model, self.model, self.corpus.split(split), ordering=not self.corpus.judgements)

    def _check_folds(self, folds: int, train_documents: int) -> None:
        if folds > train_documents:
            raise UserError(f"folds={folds} is more than the {train_documents} training documents.")
        self.corpus.folds(folds)  # raises if there are too few groups
        if self.corpus.trains_on_other_texts:
            raise UserError("folds= cannot be used with data.train=, whose texts no one has judged.")
        if self.base:
            raise UserError("folds= cannot be used with model.base, whose training has seen every fold.")
        if not self.can_fold:
            raise UserError("folds= cannot be used here: the run of init= was trained on documents of these folds.")
