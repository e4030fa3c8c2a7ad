"""Add to a prepared corpus what one model reads and the others do not."""

from typing import Any

from cohlab.models.base import Model
from cohlab.models.config import Config
from cohlab.platform.corpus.prepare import with_parses
from cohlab.platform.corpus.store import Corpus


def corpus_for(kind: type[Model[Any]], config: Config, corpus: Corpus) -> Corpus:
    """Raises a `UserError` that says what to install if the model reads parses and there is no parser."""
    return with_parses(corpus) if "parses" in kind.reads(config) else corpus
