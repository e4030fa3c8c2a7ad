"""The records of one split of an input, for a model that brings its own vocabulary."""

import logging
from collections.abc import Iterator

from cohlab.platform.corpus.pipeline import ensure_tokenized
from cohlab.platform.corpus.reading import locate
from cohlab.platform.corpus.records import Record, Split
from cohlab.platform.corpus.settings import SplitConfig
from cohlab.platform.corpus.stages.cluster import Cluster

log = logging.getLogger("cohlab")

_MAX_BYTES_WITHOUT_RAY = 16 << 20  # a smaller input is tokenized in less time than Ray would save


def split_records(data: str, reading: SplitConfig, split: Split, cluster: Cluster) -> Iterator[Record]:
    """Yield the very documents that `prepare` puts in `split`, without training word vectors."""
    from cohlab.platform.corpus.stages.splits import assign_splits  # SciPy is slow to import

    source = locate(data, reading=reading)
    is_large = sum(part.size for part in source.parts) > _MAX_BYTES_WITHOUT_RAY
    tokenized = ensure_tokenized(data, source, reading, cluster if is_large else None)
    splits = assign_splits(tokenized, source.name, reading.keep_splits)
    for warning in tokenized.warnings:
        log.warning(warning)
    yield from splits.records(tokenized, splits.masks[split])
