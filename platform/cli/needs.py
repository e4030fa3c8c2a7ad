"""Add to a prepared corpus what one model reads and the others do not."""

from typing import Any

from cohlab.models.base import Model
from cohlab.models.config import Config
from cohlab.platform.corpus.store import Corpus


def corpus_for(kind: type[Model[Any]], config: Config, corpus: Corpus) -> Corpus:
    return corpus
