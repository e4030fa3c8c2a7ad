"""The `data.*` keys."""

from dataclasses import dataclass
from typing import Literal

from cohlab.models.config import Config, option


@dataclass(frozen=True, kw_only=True)
class ReadConfig(Config):
    """How records are read; `order` and `score` take these too."""

    text_field: str | None = option(None, "column that holds the text, if its name is not a usual one")
    on_error: Literal["fail", "skip"] = option("fail", "stop at a malformed record, or skip and count it")


@dataclass(frozen=True, kw_only=True)
class DataConfig(ReadConfig):
    source: str = option("lee", "a corpus name, file, folder, glob or URL")
    limit: int | None = option(None, "use a reproducible part of train of this many documents", low=1)
    categories: str | None = option(None, "use only training documents of these categories, as cs,math.CO")
    max_tokens: int = option(64, "tokens kept of each sentence", low=1, high=4096)
    dimensions: int = option(64, "size of the word2vec vectors that are trained", low=1, high=4096)
    vectors: str | None = option(None, "word vectors to load instead: a file or a gensim-downloader name")
    sentence_vectors: str | None = option(None, "whole-sentence vectors: mean, or a Hugging Face encoder")
    lowercase: bool = option(True, "look words up in lower case")
    min_count: int = option(2, "times a training word must occur to get a new vector", low=1)
    max_words: int = option(30_000, "training words kept, the most frequent first", low=1)
    extra_words: int = option(10_000, "with data.vectors, its most frequent other words kept as well", low=0)
    word2vec_passes: int | None = option(None, "passes of word2vec; by default set by the corpus size", low=1)
    word2vec_threads: int = option(1, "threads of word2vec; more are faster but not reproducible", low=1, high=256)
