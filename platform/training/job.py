"""A job is one configuration, seed and corpus. Its key names the folder where its outcome is kept."""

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
from cohlab.models.parts import hub
from cohlab.platform.config.training_settings import Precision
from cohlab.platform.corpus.cache import on_this_node
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.store.file_copies import keep
from cohlab.platform.store.storage import Location, digest, storage
from cohlab.platform.training.code_keys import CodeKey, code_keys
from cohlab.platform.training.rehearsal import check_without_vectors, files_opened

FORMAT = 1


@dataclass(frozen=True)
class Job:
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

    def __post_init__(self) -> None:
        if not isinstance(self.config, GradientConfig):
            object.__setattr__(self, "precision", "fp32")

    @property
    def corpus(self) -> Corpus:
        return Corpus(on_this_node(self.corpus_path, self.root))

    @cached_property
    def code_keys(self) -> list[CodeKey]:
        """What stands for the code in a new job's key, then what stood for the same code in earlier ones."""
        file_hashes = [folder.hash for folder in self.encoder_folders]
        if self.files.key:
            file_hashes.append(self.files.key)
        if plugin := plugin_of(self.model, self.config):
            file_hashes += plugin.unstored_packages.values()
        return code_keys(self.model, self.config, file_hashes)

    @cached_property
    def files(self) -> ModelFiles:
        """The files that a user's model opens with this config."""
        if not (plugin := plugin_of(self.model, self.config)):
            return ModelFiles()
        return files_opened(plugin, self.config, self.corpus, lambda: self._lexicon(self._pins))

    @cached_property
    def encoder_folders(self) -> list[TrackedFile]:
        """The Hugging Face models that it loads from folders."""
        return [folder for pin in self._pins.values() if (folder := hub.folder_of(pin))]

    @cached_property
    def _pins(self) -> dict[str, str]:
        pins = {name: hub.pinned(name) for name in model_type(self.model, self.config).downloads(self.config)}
        for folder in filter(None, map(hub.folder_of, pins.values())):
            keep(folder)
        return pins

    def __getstate__(self) -> dict[str, Any]:
        """Take along what only the driver can find out: earlier keys, commits, and the files that the model reads."""
        return vars(self) | {name: getattr(self, name) for name in ("code_keys", "_pins", "files", "encoder_folders")}

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that the trained weights depend on. A job that is stored only under an earlier key keeps that one."""
        current, *earlier = map(self._identity, self.code_keys)
        if self.encoder_folders:
            return current | {"revisions": sorted(map(self._portable, self._pins.values()))}
        if self._pins:
            current, earlier = current | {"revisions": self._pins}, [current, *earlier]
        stored = next(filter(self._is_stored, earlier), None)
        return stored if stored and not self._is_stored(current) else current

    @property
    def revisions(self) -> dict[str, str]:
        """NAME@COMMIT for each Hugging Face model that it loads. A job of the first release has none."""
        return self._pins if self._pins and "revisions" in self.identity else {}

    def _portable(self, value: Any) -> Any:
        """Return a field's value for the key, without the place where a tracked file or folder lies."""
        if not isinstance(value, str):
            return value
        pin = self._pins.get(value, value)
        if pin in self._pins.values() and (folder := hub.folder_of(pin)):
            return f"folder@{folder.hash}"
        if os.path.isabs(value) and self.files.holds_opened(os.path.normpath(value)):
            return self.files.portable(value)
        return value

    def _key_values(self, config: Config) -> dict[str, Any]:
        return {name: self._portable(value) for name, value in config.key_values().items()}

    def _is_stored(self, identity: dict[str, Any]) -> bool:
        return (self.root / "runs" / digest(identity) / "job.json").exists()

    def _identity(self, code: CodeKey) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "model": code.model,
            "config": self._key_values(self.config.with_default_decoding()),
            "corpus": self.corpus.fingerprint,
            "metric": self.metric,
            "seed": self.seed,
            "folds": self.folds,
            "workers": self.workers,
            "code": code.code,
            **({} if self.precision == "fp32" else {"precision": self.precision}),
        } | ({"base": self.base.key, "base_config": self.base._key_values(self.base.config)} if self.base else {})

    @property
    def key(self) -> str:
        return digest(self.identity)

    @property
    def folder(self) -> Location:
        return self.root / "runs" / self.key

    @property
    def epochs(self) -> int:
        return max(1, self.config.epochs) if isinstance(self.config, GradientConfig) else 1

    @property
    def vector_size(self) -> int:
        vectors = self.corpus.split("dev").vectors
        return 0 if vectors is None else vectors.shape[1]

    def build(self, config: Config | None = None) -> Model[Any]:
        """The model with its first weights; so is its base."""
        config, kind = config or self.config, model_type(self.model, self.config)
        if (plugin := plugin_of(self.model, self.config)) and plugin.mode != "stored":
            kind = plugins.model_type(replace(plugin, files=self.files, mode="training"))  # it sees only these files
            config = kind.config_type(**config.values())
        lexicon = self._lexicon(self.revisions)
        torch.manual_seed(self.seed)
        return kind(config, lexicon)

    def _lexicon(self, pins: dict[str, str]) -> Lexicon:
        corpus, base = self.corpus, self.base.build() if self.base else None
        return Lexicon(corpus.vocabulary, corpus.embeddings, self.vector_size, base, pins, unpinned=not pins)

    @property
    def can_fold(self) -> bool:
        """Whether all of train is new to what the job starts from."""
        return not self.base and not (self.corpus.lineage and self.corpus.lineage["seen"]["train"])

    def partitions(self) -> list[tuple[Documents, Documents]]:
        """Training and held-out documents: train and dev, or each fold's. The same for every seed."""
        train = self.corpus.split("train")
        if not self.folds:
            return [(train, self.corpus.split("dev"))]
        fold = self.corpus.folds(self.folds)
        return [(train[fold != each], train[fold == each]) for each in range(self.folds)]

    def seeded(self, count: int, skipping: int = 0) -> list["Job"]:
        """This job on `count` seeds in a row, from its own on."""
        return [replace(self, seed=self.seed + skipping + number) for number in range(count)]

    def on_all_of_train(self, epochs: int) -> "Job":
        """The job that follows a cross-validation: as many epochs as it found best, with no early stopping."""
        config = self.config
        if isinstance(config, GradientConfig):
            config = replace(config, epochs=epochs, patience=0)
        return replace(self, config=config, folds=None)

    def check(self) -> None:
        """Raise a `UserError` if the job cannot run."""
        counts = self.corpus.manifest["documents"]
        for split, count in counts.items():
            if not count:
                raise UserError(f"{self.corpus.name} has no {split} document of two or more sentences.")
        if isinstance(self.config, GradientConfig) and self.config.epochs == 0 and not self.corpus.lineage:
            raise UserError("epochs=0 would leave the model untrained. It is only for init=, whose model it keeps.")
        if self.folds and self.folds > counts["train"]:
            raise UserError(f"folds={self.folds} is more than the {counts['train']} training documents.")
        if self.folds:
            self.corpus.folds(self.folds)  # there may be too few groups
        if self.folds and self.base:
            raise UserError("folds= cannot be used with model.base, whose training has seen every fold.")
        if self.folds and not self.can_fold:
            raise UserError("folds= cannot be used here: the run of init= was trained on documents of these folds.")
        model = self.build()
        if plugin_of(self.model, self.config) and "vectors" in model.reads(model.config) and not self.vector_size:
            check_without_vectors(model, self.corpus)
