"""`train config=FILE`: the request that repeats an exported run, and the checks that it really is the same."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError, unknown
from cohlab.models.loading import plugins
from cohlab.models.loading.registry import model_type
from cohlab.platform.config.command_settings import TrainCommandSettings
from cohlab.platform.config.grammar import format_value
from cohlab.platform.config.requests import Request, parse_value
from cohlab.platform.corpus import document_hashes
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.reports.notices import warn
from cohlab.platform.store.versions import versions
from cohlab.platform.trained.exported import CONFIG, SECTIONS, read_config, trusted_file
from cohlab.platform.training.stored_code import STORED, offer_encoders

RECORDS = ("format", "run", "warnings", "lineage")  # entries of the file that are not settings
NUMERIC = ("cohlab", "torch", "numpy")  # packages whose version may change a training's numbers
PREPARING = ("cohlab", "gensim", "nltk", "sentencex")


@dataclass(frozen=True)
class ExportedConfig:
    path: Path
    content: dict[str, Any]

    @classmethod
    def read(cls, named: str) -> "ExportedConfig":
        path = Path(os.path.expanduser(named))
        path = path / CONFIG if os.path.isdir(path) else path
        offer_encoders(path.parent)
        return cls(path, read_config(path))

    def under(self, request: Request[TrainCommandSettings]) -> Request[TrainCommandSettings]:
        """The keys that were typed win over the file's."""
        options = {
            name: spec for name, spec in TrainCommandSettings.options().items() if name not in ("config", "preset")
        }
        own = {name: value for name, value in self.content.items() if name not in (*SECTIONS, *RECORDS)}
        for name in own.keys() - options.keys():
            raise unknown(f"entry in {self.path}", str(name), [*options, *SECTIONS])
        typed = {name: value for name, value in request.settings.values().items() if name in request.given}
        if trusted := typed.get("model") == STORED:
            del typed["model"]
        if plugins.is_file(own["model"]) and "model" not in typed:
            own["model"] = trusted_file(self.path.parent / os.path.expanduser(own["model"]), trusted)
        for name, value in self.content["params"].items():
            if isinstance(value, str) and plugins.is_file(value) and name not in request.model:  # such as a base model
                trusted_file(Path(value), trusted)
        settings = TrainCommandSettings.from_values(own | typed)
        kinds = model_type(settings.model).config_type.options()
        # YAML 1.1 reads 1e-3 as text.
        params = {
            name: parse_value(f"model.{name}", value, kinds[name])
            if name in kinds and kinds[name].kind is float
            else value
            for name, value in self.content["params"].items()
        }
        data = DataConfig.from_values(self.content["data"] | request.data, "data.").values()
        return replace(
            request, settings=settings, given=request.given | {"model"}, model=params | request.model, data=data
        )

    def check(self, corpus: Corpus, data: dict[str, Any]) -> list[str]:
        """Another corpus is refused; other versions of the libraries give warnings."""
        self._check_corpus(corpus, data)
        return warn([f"{each}, so the numbers may differ." for each in self._other_versions(NUMERIC)])

    def _check_corpus(self, corpus: Corpus, data: dict[str, Any]) -> None:
        """Its content decides, so the same documents in another place or format are the same corpus."""
        was = self.content["corpus"]
        if not was or (was.get("fingerprint") == corpus.fingerprint and "texts" not in was):
            return
        settings = [
            f"data.{name} is {format_value(value)}, and was {format_value(self.content['data'][name])}"
            for name, value in data.items()
            if value != self.content["data"].get(name, value)
        ]
        try:
            cause = (
                document_hashes.first_difference(was, document_hashes.describe_corpus(corpus))
                if "texts" in was
                else "its fingerprint differs"
            )
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"'corpus' in {self.path} is not as `cohlab export` wrote it.") from error
        if cause:
            raise UserError(
                f"The corpus differs from the one in {self.path}: "
                f"{'; '.join([cause, *(settings or self._other_versions(PREPARING))])}. Give the run's own with data=; "
                "or, to train on this one, remove 'corpus' from a copy of the file."
            )

    def _other_versions(self, packages: tuple[str, ...]) -> list[str]:
        was, now = self.content["versions"], versions()
        return [
            f"{name} is {now[name]}, and was {was[name]}" for name in packages if was.get(name, now[name]) != now[name]
        ]
