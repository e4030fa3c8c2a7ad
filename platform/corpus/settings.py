"""The `data.*` keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from cohlab.models.config import Config, option


@dataclass(frozen=True, kw_only=True)
class ReadConfig(Config):
    """How records are read; `order` and `score` take these too."""

    text_field: str | None = option(None, "column that holds the text, if its name is not a usual one")
    on_error: Literal["fail", "skip"] = option("fail", "stop at a malformed record, or skip and count it")
    format: str | None = option(None, "how to read the files, as csv, ris or paragraphs; by default their content says")
    separator: str | None = option(None, "what stands between the sentences of a text, if it is not `<eos>`")
    encoding: str | None = option(None, "the files' character encoding, such as cp1252; by default UTF-8")
    split_field: str | None = option(
        None, "column that says train, dev or test, if its name is not a usual one; none ignores such a column"
    )
    group: str | None = option(None, "column of groups: each stays in one split and one fold, or is correlated apart")
    leaks: Literal["remove", "keep"] | None = option(
        None, "what to do with text that gives position away; by default remove, but keep in accidents and earthquakes"
    )

    @classmethod
    def within(cls, values: Mapping[str, Any]) -> Self:
        """Return the settings of this class among `values`, which may hold others."""
        return cls(**{name: values[name] for name in cls.options() if name in values})

    def reading_key(self) -> dict[str, Any]:
        """Return what the records depend on, beyond the formats and separators in `Source.fingerprint`."""
        return {name: getattr(self, name) for name in ("text_field", "on_error", "encoding", "split_field", "group")}


@dataclass(frozen=True, kw_only=True)
class SplitConfig(ReadConfig):
    """How records are divided into splits; `evaluate` and `explain` take these too."""

    keep_splits: bool = option(False, "keep published splits whole; a text in two of them leaves train only")
    rating: str | None = option(None, "a column of people's ratings, or several as A,B,C, whose mean is taken")


@dataclass(frozen=True, kw_only=True)
class DataConfig(SplitConfig):
    """Everything that a prepared corpus is made by."""

    source: str = option("lee", "a corpus name, file, folder, glob or URL")
    train: str | None = option(
        None, "a corpus of texts in their true order to learn from; the rated data then only choose and score"
    )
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
    word2vec_threads: int = option(
        1, "threads of word2vec on a small corpus; more are faster but not reproducible", low=1, high=256
    )

    @property
    def category_names(self) -> list[str]:
        """The distinct names in `categories`, in lower case."""
        return sorted(set((self.categories or "").lower().replace(",", " ").split()))
