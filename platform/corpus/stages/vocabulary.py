"""The vocabulary: the training words are counted, and the frequent ones are kept."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohlab.platform.corpus.featurizer import fold_case
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.token_blocks import TokenBlock, map_blocks
from cohlab.platform.corpus.stages.tokenized_input import Mask, TokenizedInput
from cohlab.platform.corpus.text.tokens import UNKNOWN
from cohlab.platform.corpus.vectors.words import WordVectors


def count_words(tokenized: TokenizedInput, train: Mask, lowercase: bool, cluster: Cluster | None) -> pa.Table:
    """Return a table of `word` and `count` in train, sorted by falling count and then by word."""
    tables = []
    for table in map_blocks(partial(_count_block, lowercase), tokenized, train, cluster):
        tables.append(table)
        if sum(map(len, tables)) > 2 * len(tables[0]) + 1_000_000:  # bounds the memory
            tables = [_summed(tables)]
    total = _summed(tables).filter(pc.field("word") != UNKNOWN)
    return total.sort_by([("count", "descending"), ("word", "ascending")])


def _count_block(lowercase: bool, block: TokenBlock) -> pa.Table:
    counts = np.bincount(block.chosen_documents().flatten().flatten().to_numpy(), minlength=len(block.words))
    return pa.table({"word": fold_case(block.words, lowercase), "count": counts}).filter(counts > 0)


def _summed(tables: list[pa.Table]) -> pa.Table:
    sums = pa.concat_tables(tables).group_by("word", use_threads=False).aggregate([("count", "sum")])
    return pa.table({"word": sums["word"], "count": sums["count_sum"]})


def frequent_words(counts: pa.Table, config: DataConfig) -> pa.Table:
    """Return the rows of `counts` for the words that word2vec is to learn."""
    frequent = counts.filter(pc.field("count") >= config.min_count)
    if len(frequent) < 2:  # a toy corpus keeps every word
        frequent = counts
    return frequent.slice(0, config.max_words)


def coverage(counts: pa.Table, vectors: WordVectors) -> dict[str, float]:
    """Return the shares of training tokens, and of distinct words, that have a vector."""
    covered = pc.is_in(counts["word"], pa.array(vectors.covered, pa.string())).to_numpy()
    return {
        "tokens": float(np.average(covered, weights=counts["count"].to_numpy())),
        "types": float(covered.mean()),
    }
