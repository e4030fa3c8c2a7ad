"""What cannot be made again, and which studies and saved models would lose their texts with it.

Texts that were given from Python are in no other file. A prepared corpus is the only copy of its documents if an
earlier release prepared it, or if its input is gone.
"""

import glob
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cohlab.models.errors import UserError
from cohlab.platform.corpus.featurizer import TEXT_RULES
from cohlab.platform.store.migrations.corpora import upgraded_featurizer
from cohlab.platform.store.relocation import ARTIFACTS, followed_sources
from cohlab.platform.store.storage import IN_HOME, home, read_json

ON_A_SERVER = "perhaps a run at MLFLOW_TRACKING_URI"


class TrainedOn(NamedTuple):
    """The data of a study or of a saved model."""

    corpus: str  # the fingerprint
    inputs: list[str]  # the paths, patterns, URLs or names from which that corpus was prepared

    @classmethod
    def recorded(cls, corpus: str, data: Mapping[str, Any]) -> "TrainedOn":
        """Read the inputs from recorded `data.*` settings."""
        settings = followed_sources(data)
        inputs = filter(None, (settings.get("source"), settings.get("train")))
        return cls(corpus, [location.replace(IN_HOME, f"{home()}/", 1) for location in inputs])

    def includes(self, folder: Path) -> bool:
        """Tell whether an input lies in this folder."""
        return any(Path(location).is_relative_to(folder) for location in self.inputs)

    def has_lost_an_input(self) -> bool:
        """Tell whether a local input is no longer where it was. Its content is not read, so a changed one passes."""
        paths = filter(os.path.isabs, self.inputs)
        return not all(os.path.exists(path) or any(glob.iglob(path, recursive=True)) for path in paths)


class Dependents:
    """The home's saved models, and the studies that are added. If `disregarded`, none of them needs anything."""

    def __init__(self, disregarded: bool) -> None:
        self._disregarded = disregarded
        self._studies: dict[str, TrainedOn] = {}
        self._runs = _saved_models()

    def add_study(self, name: str, notes: Mapping[str, Any]) -> None:
        """Add a study by its user attributes. One that another program made has none, and needs nothing."""
        data = notes.get("data") or (notes.get("winner") or {}).get("data") or {}
        self._studies[name] = TrainedOn.recorded(notes.get("identity", {}).get("corpus", ""), data)

    def remove_study(self, name: str) -> None:
        """Forget a study that has been deleted."""
        del self._studies[name]

    def needing_given_texts(self, folder: Path) -> list[str]:
        """Return the names of those that were trained on the texts in this folder of inputs/given/."""
        return self._names(lambda data: data.includes(folder)) + self._unseen()

    def needing_corpus(self, fingerprint: str, manifest: Mapping[str, Any]) -> list[str]:
        """Return the names of those that were trained on this corpus, and could not prepare it again."""
        if upgraded_featurizer(manifest.get("featurizer", {}))["text_rules"] != TEXT_RULES:
            return self._names(lambda data: data.corpus == fingerprint) + self._unseen()
        return self._names(lambda data: data.corpus == fingerprint and data.has_lost_an_input())

    def _names(self, is_in_need: Callable[[TrainedOn], bool]) -> list[str]:
        if self._disregarded:
            return []
        studies = [f"studies/{name}" for name, data in self._studies.items() if is_in_need(data)]
        return studies + [f"the MLflow run {run_id}" for run_id, data in self._runs.items() if is_in_need(data)]

    def _unseen(self) -> list[str]:
        """Return what stands for the models on an MLflow server, whose files are not read here."""
        return [ON_A_SERVER] if os.environ.get("MLFLOW_TRACKING_URI") and not self._disregarded else []


def _saved_models() -> dict[str, TrainedOn]:
    """Return the data of each model that MLflow keeps in the home, by the id of its run."""
    models = {}
    for data_file in sorted(home().glob(f"{ARTIFACTS}/*/artifacts/data.json")):
        with suppress(OSError, UserError, ValueError, KeyError):  # a damaged run cannot find its data anyway
            corpus = read_json(data_file.with_name("config.json"))["corpus"]
            models[data_file.parents[1].name] = TrainedOn.recorded(corpus, read_json(data_file))
    return models
