"""Count the training words, and give them vectors by word2vec."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohlab.platform.corpus.featurizer import UNKNOWN_ROW, fold_case, rows_of
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.tokenized import Mask, Tokenized
from cohlab.platform.corpus.text.tokens import PADDING, UNKNOWN
from cohlab.platform.corpus.vectors.words import WordVectors

log = logging.getLogger("cohlab")

_SPREAD = 0.4  # standard deviation of the trained vectors' components
_SKIP_GRAM_TOKENS = 2_000_000  # above this CBOW, which is four times as fast


def count_words(corpus: Tokenized, train: Mask, lowercase: bool) -> pa.Table:
    """Columns `word` and `count`, by falling count and then by word."""
    tables = []
    for batch, words in corpus.blocks(train, "tokens"):
        counts = np.bincount(batch["tokens"].flatten().flatten().to_numpy(), minlength=len(words))
        tables.append(pa.table({"word": fold_case(words, lowercase), "count": counts}).filter(counts > 0))
        if sum(map(len, tables)) > 2 * len(tables[0]) + 1_000_000:
            tables = [_summed(tables)]
    total = _summed(tables).filter(pc.field("word") != UNKNOWN)
    return total.sort_by([("count", "descending"), ("word", "ascending")])


def _summed(tables: list[pa.Table]) -> pa.Table:
    sums = pa.concat_tables(tables).group_by("word", use_threads=False).aggregate([("count", "sum")])
    return pa.table({"word": sums["word"], "count": sums["count_sum"]})


def coverage(counts: pa.Table, vectors: WordVectors) -> dict[str, float]:
    covered = pc.is_in(counts["word"], pa.array(vectors.covered, pa.string())).to_numpy()
    return {
        "tokens": float(np.average(covered, weights=counts["count"].to_numpy())),
        "types": float(covered.mean()),
    }


def word2vec_schedule(tokens: int) -> tuple[bool, int]:
    """Whether to use skip-gram, and how many passes, so that a small corpus gets many and a large one few."""
    if tokens <= _SKIP_GRAM_TOKENS:
        return True, int(np.clip(round(4e6 / tokens), 3, 30))
    return False, int(np.clip(round(5e7 / tokens), 1, 10))


def train_word2vec(corpus: Tokenized, train: Mask, counts: pa.Table, config: DataConfig, scratch: Path) -> WordVectors:
    """gensim streams the training text from a file in `scratch`, in which each word is its row's number."""
    from gensim.models import Word2Vec

    frequent = counts.filter(pc.field("count") >= config.min_count)
    kept = (frequent if len(frequent) > 1 else counts).slice(0, config.max_words)  # a toy corpus keeps every word
    words, frequencies = kept["word"].to_pylist(), kept["count"].to_pylist()
    vocabulary = pa.array([PADDING, UNKNOWN, *words])
    names = [str(row) for row in range(len(vocabulary))]
    text = scratch / "word2vec.txt"
    tokens = _write_rows(corpus, train, vocabulary, pa.array(names), config.lowercase, text)

    skip_gram, passes = word2vec_schedule(tokens)
    passes = config.word2vec_passes or passes
    log.info("Training word2vec: %s words, %s tokens, passes: %d", f"{len(words):,}", f"{tokens:,}", passes)
    model = Word2Vec(vector_size=config.dimensions, sg=skip_gram, min_count=1, workers=config.word2vec_threads, seed=0)
    model.build_vocab_from_freq(dict(zip(names[UNKNOWN_ROW + 1 :], frequencies, strict=True)))
    model.train(corpus_file=str(text), total_words=tokens, epochs=passes)
    text.unlink()

    vectors = model.wv[names[UNKNOWN_ROW + 1 :]]
    vectors = vectors - vectors.mean(axis=0)
    return WordVectors(words, (vectors * (_SPREAD / (vectors.std() or 1))).astype(np.float32), words)


def _write_rows(
    corpus: Tokenized, train: Mask, vocabulary: pa.Array, names: pa.Array, lowercase: bool, path: Path
) -> int:
    """Write a line for each training sentence, and return the number of tokens."""
    tokens = 0
    with path.open("wb") as file:
        for batch, words in corpus.blocks(train, "tokens"):
            sentences = batch["tokens"].flatten()
            rows = rows_of(words, vocabulary, lowercase)[sentences.values.to_numpy()]
            lines = pc.binary_join(pa.ListArray.from_arrays(sentences.offsets, names.take(rows)), " ")
            file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
            file.write(b"\n")
            tokens += len(rows)
    return tokens
