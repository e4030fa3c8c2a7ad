"""A prepared corpus, with the settings by which a later command can find it again."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.reading.inputs.names import PUBLISHED
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.execution.preparing import prepare
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.store.storage import IN_HOME
from cohlab.platform.trained.starting_model import StartingModel

logger = logging.getLogger("cohlab")


@dataclass(frozen=True)
class TrainingData:
    """The corpus that a command trains on."""

    corpus: Corpus
    settings: dict[str, Any]  # see `recorded_settings`

    @classmethod
    def prepare(cls, config: DataConfig, starting_model: StartingModel | None = None) -> Self:
        """Prepare the corpus unless it is stored, and log its size and warnings.

        For fine-tuning it is then rewritten in the vocabulary, and with the sentence vectors, of the `starting_model`.
        """
        if starting_model:
            corpus = starting_model.adapt(prepare(replace(config, sentence_vectors=None)).corpus)
        else:
            corpus = prepare(config).corpus
        sizes = corpus.manifest["documents"]
        logger.info(f"{corpus.name}: {sizes['train']:,} train, {sizes['dev']:,} dev, {sizes['test']:,} test documents")
        for warning in corpus.warnings:
            logger.warning(warning)
        return cls(corpus, recorded_settings(config))


def recorded_settings(config: DataConfig) -> dict[str, Any]:
    """Return the `data.*` values as they are stored: valid from any working directory, and free of credentials."""
    return config.values() | {name: _portable(getattr(config, name)) for name in ("source", "train", "vectors")}


def _portable(location: str | None) -> str | None:
    """Make a path absolute, and take the credentials out of a URL. The name of a corpus stays as it is."""
    if location is None or location.startswith(IN_HOME):
        return location
    if "://" in location:
        return without_credentials(location)
    path = Path(location).expanduser()
    is_corpus_name = location in ("lee", *PUBLISHED)
    if "/" in location or "*" in location or (path.exists() and not is_corpus_name):
        return str(path.absolute())
    return location
