"""From a user's input to a prepared corpus, in cached stages: tokens, word vectors, sentence vectors, parses.

Each stage is keyed by all that it depends on. The stages import their libraries only when they run, so a
corpus that is already there is found at once.
"""

import logging
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohlab.platform.corpus import earlier
from cohlab.platform.corpus.cache import ensure
from cohlab.platform.corpus.featurizer import TEXT_RULES
from cohlab.platform.corpus.integrity import tokens_flaws
from cohlab.platform.corpus.own_split import prepared_corpus
from cohlab.platform.corpus.prepared import FORMAT, Corpus
from cohlab.platform.corpus.reading import Source, locate
from cohlab.platform.corpus.settings import DataConfig, ReadConfig
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.splits import category_names
from cohlab.platform.corpus.text.parser import parser_name
from cohlab.platform.corpus.vectors.encoders import encoder_name, pinned_encoder
from cohlab.platform.store.storage import digest, home, write_json

log = logging.getLogger("cohlab")

# Raise these with any change to what the stage makes from the same input; the first stage has TEXT_RULES.
_CORPUS_VERSION = 1
_PARSES_VERSION = 1


@dataclass(frozen=True)
class Prepared:
    corpus: Corpus
    cached: bool


def prepare(config: DataConfig, cluster: Cluster) -> Prepared:
    reading = ReadConfig.within(config.values())
    source = locate(config.source, reading=reading)
    rules = _rules_for(source, config)
    prepared = _prepare(source, config, rules, cluster)
    if rules < TEXT_RULES:
        earlier.checked(prepared.corpus, source, reading)
    return prepared


def _prepare(source: Source, config: DataConfig, rules: int, cluster: Cluster) -> Prepared:
    reading, words_key = ReadConfig.within(config.values()), _words_key(source, config, rules)
    words = corpus_folder(source.name, words_key)

    def build_words(draft: Path) -> None:
        from cohlab.platform.corpus.stages.assembling import assemble
        from cohlab.platform.corpus.stages.tokenized import Tokenized

        if config.vectors:
            from cohlab.platform.corpus.vectors.pretrained import check_vectors

            check_vectors(config.vectors)
        facts = assemble(source, Tokenized(ensure_tokens(source, reading, cluster, rules)), config, draft)
        if rules < TEXT_RULES:  # it is being mended, and is checked as before
            del facts["warnings"]
        facts["featurizer"]["text_rules"] = rules
        write_json(draft / "manifest.json", {"format": FORMAT, "name": source.name, "fingerprint": words_key} | facts)

    if not config.sentence_vectors:
        return Prepared(Corpus(words), cached=not ensure(words, build_words))

    named = encoder_name(config.sentence_vectors)
    key = _corpus_key(source, config, rules)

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


def earlier_corpus(source: Source, config: DataConfig) -> Corpus | None:
    """What earlier text rules made of the same input and settings, if it is stored and whole."""
    found = (prepared_corpus(_corpus_key(source, config, rules)) for rules in range(1, TEXT_RULES))
    return next(filter(None, found), None)


def _rules_for(source: Source, config: DataConfig) -> int:
    """A corpus of earlier rules goes before a new one. Their tokens only ever mend it, and start no other."""
    for rules in range(1, TEXT_RULES):
        key = _corpus_key(source, config, rules)
        if prepared_corpus(key):
            return rules
        words = prepared_corpus(_words_key(source, config, rules)) if config.sentence_vectors else None
        if (damaged := corpus_folder(source.name, key)).exists():
            if words or not tokens_flaws(_tokens_folder(source, config, rules)):
                return rules
            log.warning(f"{damaged} is damaged and its tokens are gone. A new corpus takes its place.")
        elif words and not earlier.is_outdated(earlier.checked(words, source, config)):
            return rules  # only the sentence vectors are missing
    return TEXT_RULES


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

    folder = corpus_folder(base.name, key)
    ensure(folder, build)
    return earlier.with_warnings(Corpus(folder), base.warnings)  # it may be older than they are


def _share_files(base: Corpus, folder: Path) -> None:
    """Give `folder` all of the corpus but its manifest."""
    for file in base.path.glob("[!.]*"):
        if file.name != "manifest.json":
            try:
                os.link(file, folder / file.name)
            except OSError:  # a file system without hard links
                shutil.copyfile(file, folder / file.name)


def ensure_tokens(source: Source, reading: ReadConfig, cluster: Cluster, rules: int = TEXT_RULES) -> Path:
    """The folder of the first stage, which is run unless it is there."""

    def build(draft: Path) -> None:
        from cohlab.platform.corpus.stages.tokenizing import tokenize_source

        tokenize_source(source, reading, draft, cluster)

    folder = _tokens_folder(source, reading, rules)
    ensure(folder, build)
    return folder


def _tokens_folder(source: Source, reading: ReadConfig, rules: int) -> Path:
    return home() / "tokenized" / _tokens_key(source, reading, rules)


def _tokens_key(source: Source, reading: ReadConfig, rules: int) -> str:
    return digest([rules, source.fingerprint(), reading.reading_key()])


def _words_key(source: Source, config: DataConfig, rules: int) -> str:
    return digest([FORMAT, _CORPUS_VERSION, _tokens_key(source, config, rules), _word_settings(config)])


def _corpus_key(source: Source, config: DataConfig, rules: int) -> str:
    key = _words_key(source, config, rules)
    return digest([key, encoder_name(config.sentence_vectors)]) if config.sentence_vectors else key


def corpus_folder(corpus_name: str, key: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9]+", "-", corpus_name).strip("-")[:40] or "corpus"
    corpora = home() / "corpora"
    return next(corpora.glob(f"[!.]*-{key}"), corpora / f"{name}-{key}")  # a renamed input is the same corpus


def _word_settings(config: DataConfig) -> dict[str, Any]:
    """The settings that bear on the second stage."""
    names = ["limit", "max_tokens", "lowercase", "min_count", "max_words"]
    names += ["keep_splits"] * config.keep_splits  # so that the keys of the corpora without it stay as they were
    settings: dict[str, Any] = {"categories": category_names(config)}
    if config.vectors:
        from cohlab.platform.corpus.vectors.pretrained import vectors_fingerprint

        settings["vectors"] = vectors_fingerprint(config.vectors)
        names += ["extra_words"]
    else:
        names += ["dimensions", "word2vec_passes", "word2vec_threads"]
    return settings | {name: getattr(config, name) for name in names}
