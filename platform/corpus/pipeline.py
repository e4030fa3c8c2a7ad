"""From a user's input to a prepared corpus, in cached stages: tokens, word vectors, sentence vectors, parses.

Each stage is keyed by all that it depends on. The stages import their libraries only when they run, so a
corpus that is already there is found at once.
"""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohlab.platform.corpus.cache import ensure
from cohlab.platform.corpus.prepared import FORMAT, Corpus
from cohlab.platform.corpus.reading import Source, locate
from cohlab.platform.corpus.settings import DataConfig, ReadConfig
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.splits import category_names
from cohlab.platform.corpus.text.parser import parser_name
from cohlab.platform.corpus.vectors.encoders import check_encoder, encoder_name
from cohlab.platform.store.storage import digest, home, write_json

# Raise these with any change to what the stage makes from the same input.
_TOKENS_VERSION = 1
_CORPUS_VERSION = 1
_PARSES_VERSION = 1


@dataclass(frozen=True)
class Prepared:
    corpus: Corpus
    cached: bool


def prepare(config: DataConfig, cluster: Cluster) -> Prepared:
    reading = ReadConfig.within(config.values())
    source = locate(config.source, reading=reading)
    words_key = digest([FORMAT, _CORPUS_VERSION, _tokens_key(source, reading), _word_settings(config)])
    words = _folder(source.name, words_key)

    def build_words(draft: Path) -> None:
        from cohlab.platform.corpus.stages.assembling import assemble
        from cohlab.platform.corpus.stages.tokenized import Tokenized

        if config.vectors:
            from cohlab.platform.corpus.vectors.pretrained import check_vectors

            check_vectors(config.vectors)
        facts = assemble(source, Tokenized(ensure_tokens(source, reading, cluster)), config, draft)
        write_json(draft / "manifest.json", {"format": FORMAT, "name": source.name, "fingerprint": words_key} | facts)

    if not config.sentence_vectors:
        return Prepared(Corpus(words), cached=not ensure(words, build_words))

    encoder = encoder_name(config.sentence_vectors)
    key = digest([words_key, encoder])

    def build_sentences(draft: Path) -> None:
        check_encoder(encoder)
        ensure(words, build_words)
        from cohlab.platform.corpus.stages.sentence_vectors import add_sentence_vectors

        base = Corpus(words)
        _share_files(base, draft)
        add_sentence_vectors(base, encoder, draft, cluster)
        changes = {"fingerprint": key, "featurizer": base.featurizer | {"sentence_vectors": encoder}}
        write_json(draft / "manifest.json", base.manifest | changes)

    folder = _folder(source.name, key)
    return Prepared(Corpus(folder), cached=not ensure(folder, build_sentences))


def with_parses(base: Corpus, cluster: Cluster) -> Corpus:
    """`base` with a parse of each sentence: a prepared corpus of its own, made unless it is there."""
    if base.featurizer.get("parser"):
        return base
    parser = parser_name()
    key = digest([_PARSES_VERSION, base.fingerprint, parser])

    def build(draft: Path) -> None:
        from cohlab.platform.corpus.stages.parsing import add_parses

        _share_files(base, draft)
        add_parses(base, draft, cluster)
        changes = {"fingerprint": key, "featurizer": base.featurizer | {"parser": parser}}
        write_json(draft / "manifest.json", base.manifest | changes)

    folder = _folder(base.name, key)
    ensure(folder, build)
    return Corpus(folder)


def _share_files(base: Corpus, folder: Path) -> None:
    """Give `folder` all of the corpus but its manifest."""
    for file in base.path.glob("[!.]*"):
        if file.name != "manifest.json":
            try:
                os.link(file, folder / file.name)
            except OSError:  # a file system without hard links
                shutil.copyfile(file, folder / file.name)


def ensure_tokens(source: Source, reading: ReadConfig, cluster: Cluster) -> Path:
    """The folder of the first stage, which is run unless it is there."""

    def build(draft: Path) -> None:
        from cohlab.platform.corpus.stages.tokenizing import tokenize_source

        tokenize_source(source, reading, draft, cluster)

    folder = home() / "tokenized" / _tokens_key(source, reading)
    ensure(folder, build)
    return folder


def _tokens_key(source: Source, reading: ReadConfig) -> str:
    return digest([_TOKENS_VERSION, source.fingerprint(), reading.reading_key()])


def _folder(corpus_name: str, key: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9]+", "-", corpus_name).strip("-")[:40] or "corpus"
    corpora = home() / "corpora"
    return next(corpora.glob(f"[!.]*-{key}"), corpora / f"{name}-{key}")  # a renamed input is the same corpus


def _word_settings(config: DataConfig) -> dict[str, Any]:
    """The settings that bear on the second stage."""
    names = ["limit", "max_tokens", "lowercase", "min_count", "max_words"]
    settings: dict[str, Any] = {"categories": category_names(config)}
    if config.vectors:
        from cohlab.platform.corpus.vectors.pretrained import vectors_fingerprint

        settings["vectors"] = vectors_fingerprint(config.vectors)
        names += ["extra_words"]
    else:
        names += ["dimensions", "word2vec_passes", "word2vec_threads"]
    return settings | {name: getattr(config, name) for name in names}
