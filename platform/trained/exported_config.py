"""`train config=FILE`: the request that repeats an exported run, and the checks that it really is the same."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from cohlab.models.errors import UserError, unknown
from cohlab.models.loading import plugins
from cohlab.models.loading.registry import model_type
from cohlab.platform.config.command_settings import TrainCommandSettings
from cohlab.platform.config.grammar import format_value
from cohlab.platform.config.requests import Request, parse_value
from cohlab.platform.corpus.description import describe_corpus, first_difference
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.reports.notices import warn
from cohlab.platform.store.versions import versions
from cohlab.platform.trained.exported_folder import CONFIG, SECTIONS, read_config
from cohlab.platform.trained.stored_code import STORED, offer_encoders, trusted_file

_NOT_SETTINGS = ("format", "run", "warnings", "lineage", *SECTIONS)
# The packages whose version may change a training's numbers, and those whose version may change a corpus.
_TRAINING_PACKAGES = ("cohlab", "torch", "numpy")
_CORPUS_PACKAGES = ("cohlab", "gensim", "nltk", "sentencex")


@dataclass(frozen=True)
class ExportedConfig:
    """The config.yaml of an exported model, which a user may have edited."""

    path: Path
    content: dict[str, Any]

    @classmethod
    def read(cls, named: str) -> Self:
        """Read the file that `config=` names, or the one in that folder."""
        path = Path(os.path.expanduser(named))
        if os.path.isdir(path):
            path = path / CONFIG
        offer_encoders(path.parent)
        return cls(path, read_config(path))

    def fill_in(self, request: Request[TrainCommandSettings]) -> Request[TrainCommandSettings]:
        """Return the request with this file's value for each key that was not typed."""
        stored = self._settings()
        typed = {name: value for name, value in request.settings.values().items() if name in request.given}
        is_trusted = typed.get("model") == STORED
        if is_trusted:
            del typed["model"]

        if plugins.is_file(stored["model"]) and "model" not in typed:
            stored["model"] = trusted_file(self.path.parent / os.path.expanduser(stored["model"]), is_trusted)
        for name, value in self.content["params"].items():
            if isinstance(value, str) and plugins.is_file(value) and name not in request.model:  # such as a base model
                trusted_file(Path(value), is_trusted)

        settings = TrainCommandSettings.from_values(stored | typed)
        return replace(
            request,
            settings=settings,
            given=request.given | {"model"},
            model=self._model_fields(settings.model) | request.model,
            data=DataConfig.from_values(self.content["data"] | request.data, "data.").values(),
        )

    def check(self, corpus: Corpus, data: dict[str, Any]) -> list[str]:
        """Refuse another corpus than the file's, and return a warning for each library of another version."""
        self._check_corpus(corpus, data)
        return warn([f"{change}, so the numbers may differ." for change in self._changed_versions(_TRAINING_PACKAGES)])

    def _settings(self) -> dict[str, Any]:
        """Return the entries that are keys of `train`. Any that is unknown is refused."""
        keys = [name for name in TrainCommandSettings.options() if name not in ("config", "preset")]
        settings = {name: value for name, value in self.content.items() if name not in _NOT_SETTINGS}
        for name in settings:
            if name not in keys:
                raise unknown(f"entry in {self.path}", str(name), [*keys, *SECTIONS])
        return settings

    def _model_fields(self, model: str) -> dict[str, Any]:
        options = model_type(model).config_type.options()
        fields = dict(self.content["params"])
        for name, value in fields.items():
            if name in options and options[name].kind is float:  # YAML 1.1 reads 1e-3 as text
                fields[name] = parse_value(f"model.{name}", value, options[name])
        return fields

    def _check_corpus(self, corpus: Corpus, data: dict[str, Any]) -> None:
        cause = self._corpus_difference(corpus)
        if not cause:
            return
        stored_data = self.content["data"]
        changed_settings = [
            f"data.{name} is {format_value(value)}, and was {format_value(stored_data[name])}"
            for name, value in data.items()
            if value != stored_data.get(name, value)
        ]
        likely_reasons = changed_settings or self._changed_versions(_CORPUS_PACKAGES)
        raise UserError(
            f"The corpus differs from the one in {self.path}: {'; '.join([cause, *likely_reasons])}. "
            "Give the run's own with data=; or, to train on this one, remove 'corpus' from a copy of the file."
        )

    def _corpus_difference(self, corpus: Corpus) -> str | None:
        """Say how `corpus` differs, if it does. The same documents in another place or format are the same corpus."""
        stored = self.content["corpus"]
        if not stored:
            return None
        if "texts" not in stored:  # the corpus was gone when the model was exported
            return None if stored.get("fingerprint") == corpus.fingerprint else "its fingerprint differs"
        try:
            return first_difference(stored, describe_corpus(corpus))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"'corpus' in {self.path} is not as `cohlab export` wrote it.") from error

    def _changed_versions(self, packages: tuple[str, ...]) -> list[str]:
        stored = self.content["versions"]
        installed = versions()
        return [
            f"{name} is {installed[name]}, and was {stored[name]}"
            for name in packages
            if stored.get(name, installed[name]) != installed[name]
        ]
