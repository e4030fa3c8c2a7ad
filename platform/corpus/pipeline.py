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
from cohlab.platform.corpus.featurizer import TEXT_RULES
from cohlab.platform.corpus.leaks import keeps_leaks
from cohlab.platform.corpus.prepared import FORMAT, Corpus
from cohlab.platform.corpus.reading import Source, locate
from cohlab.platform.corpus.settings import DataConfig, ReadConfig
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stored_corpus import warnings_of
from cohlab.platform.corpus.text.parser import parser_name
from cohlab.platform.corpus.vectors.encoders import encoder_key, encoder_name, pinned_encoder
from cohlab.platform.store.storage import digest, home, write_json

# Raise these with any change to what the stage makes from the same input; the first stage has TEXT_RULES.
_CORPUS_VERSION = 2
_PARSES_VERSION = 1


@dataclass(frozen=True)
class Prepared:
    corpus: Corpus
    cached: bool


def prepare(config: DataConfig, cluster: Cluster) -> Prepared:
    reading = ReadConfig.within(config.values())
    source = locate(config.source, reading=reading)
    keep_leaks = keeps_leaks(config.source, reading)
    words_key = digest([FORMAT, _CORPUS_VERSION, _tokens_key(source, reading, keep_leaks), _word_settings(config)])
    words = corpus_folder(source.name, words_key)

    def build_words(draft: Path) -> None:
        from cohlab.platform.corpus.stages.assembling import assemble
        from cohlab.platform.corpus.stages.tokenized import Tokenized

        if config.vectors:
            from cohlab.platform.corpus.vectors.pretrained import check_vectors

            check_vectors(config.vectors)
        facts = assemble(source, Tokenized(ensure_tokens(source, reading, keep_leaks, cluster)), config, draft)
        write_json(draft / "manifest.json", {"format": FORMAT, "name": source.name, "fingerprint": words_key} | facts)

    if not config.sentence_vectors:
        return Prepared(Corpus(words), cached=not ensure(words, build_words))

    named = encoder_name(config.sentence_vectors)
    key = digest([words_key, named, encoder_key(named)])  # the manifest names a folder by its path

    def build_sentences(draft: Path) -> None:
        encoder = pinned_encoder(named)
        ensure(words, build_words)
        from cohlab.platform.corpus.stages.sentence_vectors import add_sentence_vectors

        base = Corpus(words)
        _share_files(base, draft)
        add_sentence_vectors(base, encoder, draft, cluster)
        changes = {"fingerprint": key, "featurizer": base.featurizer | {"sentence_vectors": encoder}}
        write_json(draft / "manifest.json", base.manifest | changes)

    folder = corpus_folder(source.name, key)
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
        changes = {
            "fingerprint": key,
            "featurizer": base.featurizer | {"parser": parser},
            "warnings": warnings_of(base),
        }
        write_json(draft / "manifest.json", base.manifest | changes)

    folder = corpus_folder(base.name, key)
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


def ensure_tokens(source: Source, reading: ReadConfig, keep_leaks: bool, cluster: Cluster | None) -> Path:
    """The folder of the first stage, which is run unless it is there."""

    def build(draft: Path) -> None:
        from cohlab.platform.corpus.stages.tokenizing import tokenize_source

        tokenize_source(source, reading, keep_leaks, draft, cluster)

    folder = home() / "tokenized" / _tokens_key(source, reading, keep_leaks)
    ensure(folder, build)
    return folder


def _tokens_key(source: Source, reading: ReadConfig, keep_leaks: bool) -> str:
    return digest([TEXT_RULES, source.fingerprint(), reading.reading_key(), keep_leaks])


def corpus_folder(corpus_name: str, key: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9]+", "-", corpus_name).strip("-")[:40] or "corpus"
    corpora = home() / "corpora"
    return next(corpora.glob(f"[!.]*-{key}"), corpora / f"{name}-{key}")  # a renamed input is the same corpus


def _word_settings(config: DataConfig) -> dict[str, Any]:
    """The settings that bear on the second stage."""
    names = ["keep_splits", "limit", "max_tokens", "lowercase", "min_count", "max_words"]
    settings: dict[str, Any] = {"categories": config.category_names}
    if config.vectors:
        from cohlab.platform.corpus.vectors.pretrained import vectors_fingerprint

        settings["vectors"] = vectors_fingerprint(config.vectors)
        names += ["extra_words"]
    else:
        names += ["dimensions", "word2vec_passes", "word2vec_threads"]
    return settings | {name: getattr(config, name) for name in names}
