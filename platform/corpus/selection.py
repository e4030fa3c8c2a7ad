"""The documents of one split as text, for a model that brings its own vocabulary."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.documents import TEXT_SCHEMA
from cohlab.platform.corpus.featurizer import has_earlier_rules
from cohlab.platform.corpus.own_split import prepared_corpus, prepared_records
from cohlab.platform.corpus.pipeline import earlier_corpus, ensure_tokens
from cohlab.platform.corpus.reading import locate
from cohlab.platform.corpus.records import Record, Split
from cohlab.platform.corpus.settings import DataConfig, ReadConfig, SplitConfig
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.splits import assign_splits
from cohlab.platform.corpus.stages.tokenized import Tokenized


def split_records(data: str, reading: ReadConfig, split: Split, cluster: Cluster) -> Iterator[Record]:
    """The very documents that `prepare` puts in `split`. No word vectors are trained."""
    source = locate(data, reading=reading)
    corpus = Tokenized(ensure_tokens(source, reading, cluster))
    masks = assign_splits(corpus, source.name, isinstance(reading, SplitConfig) and reading.keep_splits)
    for each in corpus.warnings:
        logging.getLogger("cohlab").warning(each)
    for batch, _ in corpus.blocks(masks[split], *TEXT_SCHEMA.names, "where"):
        for row in batch.to_pylist():
            yield Record(row["id"], row["sentences"], row["where"], tuple(row["categories"]), row["permutations"])


def records_as_trained(fingerprint: str, data: dict[str, Any], split: Split) -> Iterator[Record] | None:
    """The stored split of the input that `data` names, if earlier text rules made both it and a model's corpus.

    Splits are drawn by a hash of the text, so today's rules could move the model's training documents into test.
    """
    trained = prepared_corpus(fingerprint)
    if split == "train" or not (trained and has_earlier_rules(trained.featurizer)):
        return None
    with suppress(UserError):  # such as word vectors that have since been moved
        config = DataConfig.within(data)
        if same := earlier_corpus(locate(config.source, reading=config), config):
            return prepared_records(same, split)
    return None
