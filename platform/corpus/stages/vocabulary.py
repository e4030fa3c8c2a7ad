"""The vocabulary: the training words are counted, and get their vectors from word2vec."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohlab.platform.corpus.featurizer import UNKNOWN_ROW, fold_case, vocabulary_rows
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.tokenized_input import Mask, TokenizedInput
from cohlab.platform.corpus.text.tokens import PADDING, UNKNOWN
from cohlab.platform.corpus.vectors.words import WordVectors

log = logging.getLogger("cohlab")

_COMPONENT_STD = 0.4  # standard deviation of the trained vectors' components
_SKIP_GRAM_TOKENS = 2_000_000  # above this CBOW, which is four times as fast


def count_words(tokenized: TokenizedInput, train: Mask, lowercase: bool) -> pa.Table:
    """Return a table of `word` and `count` in train, sorted by falling count and then by word."""
    tables = []
    for batch, words in tokenized.blocks(train, "tokens"):
        counts = np.bincount(batch["tokens"].flatten().flatten().to_numpy(), minlength=len(words))
        tables.append(pa.table({"word": fold_case(words, lowercase), "count": counts}).filter(counts > 0))
        if sum(map(len, tables)) > 2 * len(tables[0]) + 1_000_000:  # bounds the memory
            tables = [_summed(tables)]
    total = _summed(tables).filter(pc.field("word") != UNKNOWN)
    return total.sort_by([("count", "descending"), ("word", "ascending")])


def _summed(tables: list[pa.Table]) -> pa.Table:
    sums = pa.concat_tables(tables).group_by("word", use_threads=False).aggregate([("count", "sum")])
    return pa.table({"word": sums["word"], "count": sums["count_sum"]})


def coverage(counts: pa.Table, vectors: WordVectors) -> dict[str, float]:
    """Return the shares of training tokens, and of distinct words, that have a vector."""
    covered = pc.is_in(counts["word"], pa.array(vectors.covered, pa.string())).to_numpy()
    return {
        "tokens": float(np.average(covered, weights=counts["count"].to_numpy())),
        "types": float(covered.mean()),
    }


def word2vec_schedule(tokens: int) -> tuple[bool, int]:
    """Return whether to use skip-gram, and the number of passes: many for a small corpus, and few for a large one."""
    if tokens <= _SKIP_GRAM_TOKENS:
        return True, int(np.clip(round(4e6 / tokens), 3, 30))
    return False, int(np.clip(round(5e7 / tokens), 1, 10))


def train_word2vec(
    tokenized: TokenizedInput, train: Mask, counts: pa.Table, config: DataConfig, scratch: Path
) -> WordVectors:
    """Train word2vec on train, and return centred and scaled vectors for its frequent words.

    gensim streams the text from a file in `scratch`, in which each word is written as the number of its row.
    """
    from gensim.models import Word2Vec

    frequent = counts.filter(pc.field("count") >= config.min_count)
    if len(frequent) < 2:  # a toy corpus keeps every word
        frequent = counts
    kept = frequent.slice(0, config.max_words)
    words = kept["word"].to_pylist()
    frequencies = kept["count"].to_pylist()
    vocabulary = pa.array([PADDING, UNKNOWN, *words])
    row_names = [str(row) for row in range(len(vocabulary))]
    text_file = scratch / "word2vec.txt"
    tokens = _write_training_text(tokenized, train, vocabulary, pa.array(row_names), config.lowercase, text_file)

    skip_gram, passes = word2vec_schedule(tokens)
    passes = config.word2vec_passes or passes
    log.info("Training word2vec: %s words, %s tokens, passes: %d", f"{len(words):,}", f"{tokens:,}", passes)
    model = Word2Vec(vector_size=config.dimensions, sg=skip_gram, min_count=1, workers=config.word2vec_threads, seed=0)
    model.build_vocab_from_freq(dict(zip(row_names[UNKNOWN_ROW + 1 :], frequencies, strict=True)))
    model.train(corpus_file=str(text_file), total_words=tokens, epochs=passes)
    text_file.unlink()

    vectors = model.wv[row_names[UNKNOWN_ROW + 1 :]]
    vectors = vectors - vectors.mean(axis=0)
    return WordVectors(words, (vectors * (_COMPONENT_STD / (vectors.std() or 1))).astype(np.float32), words)


def _write_training_text(
    tokenized: TokenizedInput, train: Mask, vocabulary: pa.Array, row_names: pa.Array, lowercase: bool, path: Path
) -> int:
    """Write a line for each training sentence, and return the number of tokens."""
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
