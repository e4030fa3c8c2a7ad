"""The documents of one split as text, for a model that brings its own vocabulary."""

from collections.abc import Iterator

from cohlab.platform.corpus.documents import TEXT_SCHEMA
from cohlab.platform.corpus.pipeline import ensure_tokens
from cohlab.platform.corpus.reading import locate
from cohlab.platform.corpus.records import Record, Split
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.splits import assign_splits
from cohlab.platform.corpus.stages.tokenized import Tokenized


def split_records(data: str, reading: ReadConfig, split: Split, cluster: Cluster) -> Iterator[Record]:
    """The very documents that `prepare` puts in `split`. No word vectors are trained."""
    source = locate(data, reading=reading)
    corpus = Tokenized(ensure_tokens(source, reading, cluster))
    for batch, _ in corpus.blocks(assign_splits(corpus, source.name)[split], *TEXT_SCHEMA.names, "where"):
        for row in batch.to_pylist():
            yield Record(row["id"], row["sentences"], row["where"], tuple(row["categories"]), row["permutations"])
