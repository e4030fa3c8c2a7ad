"""The documents of one split as text, for a model that brings its own vocabulary."""

import logging
from collections.abc import Iterator

from cohlab.platform.corpus.leaks import keeps_leaks
from cohlab.platform.corpus.pipeline import ensure_tokens
from cohlab.platform.corpus.reading import locate
from cohlab.platform.corpus.records import Record, Split
from cohlab.platform.corpus.settings import ReadConfig, SplitConfig
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.tokenized import Tokenized
from cohlab.platform.corpus.stored_corpus import stored_record

_BYTES_WITHOUT_RAY = 16 << 20  # a smaller input is tokenized in less time than Ray would save


def split_records(data: str, reading: ReadConfig, split: Split, cluster: Cluster) -> Iterator[Record]:
    """The very documents that `prepare` puts in `split`. No word vectors are trained."""
    from cohlab.platform.corpus.stages.splits import assign_splits

    source = locate(data, reading=reading)
    is_large = sum(part.size for part in source.parts) > _BYTES_WITHOUT_RAY
    corpus = Tokenized(ensure_tokens(source, reading, keeps_leaks(data, reading), cluster if is_large else None))
    splits = assign_splits(corpus, source.name, isinstance(reading, SplitConfig) and reading.keep_splits)
    for warning in corpus.warnings:
        logging.getLogger("cohlab").warning(warning)
    chosen = splits.masks[split]
    for batch, _ in corpus.texts(chosen, splits.groups(chosen), "where"):
        for row in batch.to_pylist():
            yield stored_record(row, row["where"])
