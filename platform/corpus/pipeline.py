"""From a user's input to a prepared corpus, in cached stages: tokens, word vectors, sentence vectors, parses.

Each stage's folder is keyed by all that it depends on. The stages import their libraries only when they run, so a
corpus that is already there is found at once.
"""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cohlab.platform.corpus.cache import ensure
from cohlab.platform.corpus.featurizer import TEXT_RULES
from cohlab.platform.corpus.integrity import FORMAT, MANIFEST
from cohlab.platform.corpus.judgements import judgement_kind
from cohlab.platform.corpus.leaks import keeps_leaks
from cohlab.platform.corpus.prepared_corpus import Corpus, link_files
from cohlab.platform.corpus.reading import Source, locate
from cohlab.platform.corpus.settings import DataConfig, SplitConfig
from cohlab.platform.corpus.sizes import may_be_large
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.judged_input import tokenize_judged
from cohlab.platform.corpus.stages.tokenized_input import TokenizedInput, tokenize_source
from cohlab.platform.corpus.stored_corpus import warnings_of
from cohlab.platform.corpus.text.parser import parser_name
from cohlab.platform.corpus.vectors.encoders import encoder_key, encoder_name, pinned_encoder
from cohlab.platform.store.storage import digest, home, write_json

# Raise these with any change to what the stage makes from the same input; the first stage has TEXT_RULES.
_CORPUS_VERSION = 2
_SHARDS_VERSION = 1  # of a large corpus's word vectors: sharded_word2vec.py and sizes.py
_PARSES_VERSION = 1


@dataclass(frozen=True)
class Prepared:
    """A prepared corpus, and whether it was there already."""

    corpus: Corpus
    cached: bool


def prepare(config: DataConfig, cluster: Cluster) -> Prepared:
    """Return the corpus that `config` describes, running only the stages whose results are not in the cache.

    `data.train=` is not read here, but in judged_splits.py.
    """
    reading = SplitConfig.within(config.values())
    source = locate(config.source, reading=reading)
    may_spread = may_be_large(source, config.limit)
    settings = _assembly_settings(config, may_spread)
    base_key = digest([FORMAT, _CORPUS_VERSION, tokens_key(config.source, source, reading), settings])
    base = Corpus(corpus_folder(source.name, base_key))

    def build_base(draft: Path) -> None:
        from cohlab.platform.corpus.stages.assembly import assemble

        if config.vectors:
            from cohlab.platform.corpus.vectors.pretrained import check_vectors

            check_vectors(config.vectors)
        tokenized = ensure_tokenized(config.source, source, reading, cluster)
        facts = assemble(source, tokenized, config, draft, cluster if may_spread else None)
        write_json(draft / MANIFEST, {"format": FORMAT, "name": source.name, "fingerprint": base_key} | facts)

    if not config.sentence_vectors:
        was_built = ensure(base.path, build_base)
        return Prepared(base, cached=not was_built)

    encoder = encoder_name(config.sentence_vectors)
    key = digest([base_key, encoder, encoder_key(encoder)])  # with the name, as the manifest holds a folder's path

    def build_with_sentence_vectors(draft: Path) -> None:
        pinned = pinned_encoder(encoder)
        ensure(base.path, build_base)
        from cohlab.platform.corpus.stages.sentence_vectors import add_sentence_vectors

        link_files(base, draft)
        add_sentence_vectors(base, pinned, draft, cluster)
        changes = {"fingerprint": key, "featurizer": base.featurizer | {"sentence_vectors": pinned}}
        write_json(draft / MANIFEST, base.manifest | changes)

    folder = corpus_folder(source.name, key)
    was_built = ensure(folder, build_with_sentence_vectors)
    return Prepared(Corpus(folder), cached=not was_built)


def with_parses(base: Corpus, cluster: Cluster) -> Corpus:
    """Return `base` with a parse of each sentence. That is a prepared corpus of its own, made unless it is there."""
    if base.featurizer.get("parser"):
        return base
    parser = parser_name()
    key = digest([_PARSES_VERSION, base.fingerprint, parser])

    def build(draft: Path) -> None:
        from cohlab.platform.corpus.stages.parses import add_parses

        link_files(base, draft)
        add_parses(base, draft, cluster)
        changes = {
            "fingerprint": key,
            "featurizer": base.featurizer | {"parser": parser},
            "warnings": warnings_of(base),
        }
        write_json(draft / MANIFEST, base.manifest | changes)

    folder = corpus_folder(base.name, key)
    ensure(folder, build)
    return Corpus(folder)


def ensure_tokenized(data: str, source: Source, reading: SplitConfig, cluster: Cluster | None) -> TokenizedInput:
    """Return the result of the first stage for the input `data`, located as `source`. It is run unless it is cached."""
    folder = home() / "tokenized" / tokens_key(data, source, reading)
    if judgement_kind(source, reading.rating):
        ensure(folder, partial(tokenize_judged, data, source, reading))
    else:
        ensure(folder, partial(tokenize_source, source, reading, keeps_leaks(data, reading), cluster=cluster))
    return TokenizedInput(folder)


def corpus_folder(corpus_name: str, key: str) -> Path:
    """Return the folder in the home for the corpus with this key. A renamed input finds the folder that it had."""
    name = re.sub(r"[^A-Za-z0-9]+", "-", corpus_name).strip("-")[:40] or "corpus"
    corpora = home() / "corpora"
    return next(corpora.glob(f"[!.]*-{key}"), corpora / f"{name}-{key}")


def tokens_key(data: str, source: Source, reading: SplitConfig) -> str:
    """Return the key of the first stage's result."""
    key = [TEXT_RULES, source.fingerprint(), reading.reading_key(), keeps_leaks(data, reading)]
    return digest([*key, reading.rating] if reading.rating else key)


def _assembly_settings(config: DataConfig, may_spread: bool) -> dict[str, Any]:
    """Return the settings that the second stage depends on."""
    names = ["keep_splits", "limit", "max_tokens", "lowercase", "min_count", "max_words"]
    settings: dict[str, Any] = {"categories": config.category_names}
    if config.vectors:
        from cohlab.platform.corpus.vectors.pretrained import vectors_fingerprint

        settings["vectors"] = vectors_fingerprint(config.vectors)
        names += ["extra_words"]
    else:
        names += ["dimensions", "word2vec_passes", "word2vec_threads"]
        if may_spread:
            settings["shards"] = _SHARDS_VERSION
    return settings | {name: getattr(config, name) for name in names}
