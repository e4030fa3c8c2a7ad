"""Train word vectors with gensim: on this machine for a small corpus, and in shards on Ray for a large one."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.platform.corpus import sizes
from cohlab.platform.corpus.featurizer import UNKNOWN_ROW, vocabulary_rows
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.token_blocks import map_blocks
from cohlab.platform.corpus.stages.tokenized_input import Mask, TokenizedInput
from cohlab.platform.corpus.stages.vocabulary import frequent_words
from cohlab.platform.corpus.text.tokens import PADDING, UNKNOWN
from cohlab.platform.corpus.vectors.words import WordVectors

log = logging.getLogger("cohlab")

_COMPONENT_STD = 0.4  # standard deviation of the trained vectors' components
_SKIP_GRAM_TOKENS = 2_000_000  # above this CBOW, which is four times as fast


def train_word2vec(
    tokenized: TokenizedInput,
    train: Mask,
    counts: pa.Table,
    config: DataConfig,
    scratch: Path,
    cluster: Cluster | None,
) -> WordVectors:
    """Train word2vec on train, and return centred and scaled vectors for its frequent words.

    With a `cluster`, whose `data_session` is open, a text of many tokens is trained in shards.
    """
    kept = frequent_words(counts, config)
    words = kept["word"].to_pylist()
    frequencies = kept["count"].to_pylist()
    vocabulary = pa.array([PADDING, UNKNOWN, *words])
    text_file = scratch / "word2vec.text"
    if cluster and pc.sum(counts["count"]).as_py() > sizes.SMALL_TRAIN_TOKENS:
        from cohlab.platform.corpus.stages.sharded_word2vec import flat_rows, train_in_shards

        with text_file.open("wb") as file:
            file.writelines(map_blocks(partial(flat_rows, vocabulary, config.lowercase), tokenized, train, cluster))
        vectors = train_in_shards(text_file, frequencies, config)
    else:
        tokens = _write_lines(tokenized, train, vocabulary, config.lowercase, text_file)
        vectors = _train_here(text_file, tokens, frequencies, config)
    text_file.unlink()

    vectors = vectors - vectors.mean(axis=0)
    return WordVectors(words, (vectors * (_COMPONENT_STD / (vectors.std() or 1))).astype(np.float32), words)


def word2vec_schedule(tokens: int) -> tuple[bool, int]:
    """Return whether to use skip-gram, and the number of passes: many for a small corpus, and few for a large one."""
    if tokens <= _SKIP_GRAM_TOKENS:
        return True, int(np.clip(round(4e6 / tokens), 3, 30))
    return False, int(np.clip(round(5e7 / tokens), 1, 10))


def _train_here(text_file: Path, tokens: int, frequencies: list[int], config: DataConfig) -> NDArray[np.float32]:
    """Train on the text that `_write_lines` wrote, and return a vector for each word of `frequencies`."""
    from gensim.models import Word2Vec

    skip_gram, passes = word2vec_schedule(tokens)
    passes = config.word2vec_passes or passes
    log.info("Training word2vec: %s words, %s tokens, passes: %d", f"{len(frequencies):,}", f"{tokens:,}", passes)
    frequency_of = {str(row): frequency for row, frequency in enumerate(frequencies, UNKNOWN_ROW + 1)}
    model = Word2Vec(vector_size=config.dimensions, sg=skip_gram, min_count=1, workers=config.word2vec_threads, seed=0)
    model.build_vocab_from_freq(dict(frequency_of))
    model.train(corpus_file=str(text_file), total_words=tokens, epochs=passes)
    return model.wv[list(frequency_of)]


def _write_lines(tokenized: TokenizedInput, train: Mask, vocabulary: pa.Array, lowercase: bool, path: Path) -> int:
    """Write a line for each training sentence, with each word as the number of its row. Return the number of tokens."""
    row_names = pa.array([str(row) for row in range(len(vocabulary))])
    tokens = 0
    with path.open("wb") as file:
        for batch, words in tokenized.blocks(train, "tokens"):
            sentences = batch["tokens"].flatten()
            rows = vocabulary_rows(words, vocabulary, lowercase)[sentences.values.to_numpy()]
            lines = pc.binary_join(pa.ListArray.from_arrays(sentences.offsets, row_names.take(rows)), " ")
            file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
            file.write(b"\n")
            tokens += len(rows)
    return tokens
