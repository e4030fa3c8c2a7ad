"""The second stage of `prepare`: splits, vocabulary, word vectors and token ids, in the files that `Corpus` opens."""

import logging
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohlab.platform.corpus import sizes
from cohlab.platform.corpus.documents import TEXT_SCHEMA, TOKENS_SCHEMA
from cohlab.platform.corpus.featurizer import TEXT_RULES, token_batch, vocabulary_rows
from cohlab.platform.corpus.judgements import judgement_kind
from cohlab.platform.corpus.leaks import check_prepared, keeps_leaks
from cohlab.platform.corpus.reading import Source
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.splits import Splits, assign_splits, select_train
from cohlab.platform.corpus.stages.token_blocks import TokenBlock, map_blocks
from cohlab.platform.corpus.stages.tokenized_input import TokenizedInput, session_if_any
from cohlab.platform.corpus.stages.vocabulary import count_words, coverage
from cohlab.platform.corpus.stages.word2vec import train_word2vec
from cohlab.platform.store.storage import write_json

log = logging.getLogger("cohlab")


def assemble(
    source: Source, tokenized: TokenizedInput, config: DataConfig, folder: Path, cluster: Cluster | None
) -> dict[str, Any]:
    """Write all of a corpus but its manifest into `folder`, and return what the manifest is to say of it.

    This process does the work alone if train is small, or if there is no `cluster`.
    """
    splits = assign_splits(tokenized, source.name, config.keep_splits)
    train, left_out = select_train(tokenized, splits.masks["train"], config)
    splits.masks["train"] = train
    if train.sum() <= sizes.SMALL_TRAIN_DOCUMENTS:
        cluster = None

    with session_if_any(cluster):
        word_counts = count_words(tokenized, train, config.lowercase, cluster)
        if config.vectors:
            from cohlab.platform.corpus.vectors.pretrained import load_vectors

            vectors = load_vectors(word_counts, config)
        else:
            vectors = train_word2vec(tokenized, train, word_counts, config, folder, cluster)
        write_json(folder / "vocabulary.json", vectors.vocabulary)
        np.save(folder / "embeddings.npy", vectors.embeddings)

        log.info("Storing token ids")
        lengths, truncated = _write_splits(tokenized, splits, pa.array(vectors.vocabulary), config, folder, cluster)
    judgements = judgement_kind(source, config.rating)
    leak_warnings = [] if judgements else check_prepared(folder, source.name, keeps_leaks(config.source, config))
    return {
        "judgements": judgements,
        "input": source.fingerprint(),
        "featurizer": _featurizer_settings(tokenized, config),
        "documents": {split: int(mask.sum()) for split, mask in splits.masks.items()},
        "groups": splits.group_counts(),
        "sentences": sum(length * count for length, count in lengths.items()),
        "skipped": tokenized.skips.counts,
        "skipped_examples": tokenized.skips.examples,
        "left_out": left_out,
        "read": [
            {"file": part.label, "format": part.format, "split": part.split, "records": records}
            for part, records in zip(source.parts, tokenized.records_read, strict=True)
        ],
        "ignored": source.ignored,
        "lengths": dict(sorted(lengths.items())),
        "truncated": truncated,
        "vocabulary": len(vectors.vocabulary),
        "coverage": coverage(word_counts, vectors),
        "warnings": [*source.warnings, *tokenized.warnings, *leak_warnings],
    }


def _featurizer_settings(tokenized: TokenizedInput, config: DataConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "max_tokens": config.max_tokens,
        "lowercase": config.lowercase,
        "sentence_vectors": None,
        "text_rules": TEXT_RULES,
    }
    if tokenized.removal:
        settings["removal"] = tokenized.removal
    return settings


def _write_splits(
    tokenized: TokenizedInput,
    splits: Splits,
    vocabulary: pa.Array,
    config: DataConfig,
    folder: Path,
    cluster: Cluster | None,
) -> tuple[Counter[int], int]:
    """Write each split's text and token ids. Return the documents of each length, and the sentences that were cut."""
    lengths: Counter[int] = Counter()
    truncated = 0
    for split, mask in splits.masks.items():
        with pa.ipc.new_file(str(folder / f"{split}.text.arrow"), TEXT_SCHEMA) as text_file:
            for batch, _ in tokenized.texts(mask, splits.groups(mask)):
                text_file.write_batch(batch)
        with pa.ipc.new_file(str(folder / f"{split}.tokens.arrow"), TOKENS_SCHEMA) as tokens_file:
            for ids, cut_sentences in map_blocks(partial(_token_ids, vocabulary, config), tokenized, mask, cluster):
                tokens_file.write_batch(ids)
                lengths.update(pc.list_value_length(ids["tokens"]).to_pylist())
                truncated += cut_sentences
    return lengths, truncated


def _token_ids(vocabulary: pa.Array, config: DataConfig, block: TokenBlock) -> tuple[pa.RecordBatch, int]:
    """Return a block's token ids, and the number of its sentences that were cut."""
    documents = block.chosen_documents()
    ids = token_batch(documents, vocabulary_rows(block.words, vocabulary, config.lowercase), config.max_tokens)
    return ids, int((pc.list_value_length(documents.flatten()).to_numpy() > config.max_tokens).sum())
