"""The second stage of `prepare`: splits, vocabulary, word vectors and token ids, in the files that `Corpus` opens."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohlab.platform.corpus.documents import TEXT_SCHEMA, TOKENS_SCHEMA
from cohlab.platform.corpus.featurizer import TEXT_RULES, token_batch, vocabulary_rows
from cohlab.platform.corpus.judgements import judgement_kind
from cohlab.platform.corpus.leaks import check_prepared, keeps_leaks
from cohlab.platform.corpus.reading import Source
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.splits import Splits, assign_splits, select_train
from cohlab.platform.corpus.stages.tokenized_input import TokenizedInput
from cohlab.platform.corpus.stages.vocabulary import count_words, coverage, train_word2vec
from cohlab.platform.store.storage import write_json

log = logging.getLogger("cohlab")


def assemble(source: Source, tokenized: TokenizedInput, config: DataConfig, folder: Path) -> dict[str, Any]:
    """Write all of a corpus but its manifest into `folder`, and return what the manifest is to say of it."""
    splits = assign_splits(tokenized, source.name, config.keep_splits)
    train, left_out = select_train(tokenized, splits.masks["train"], config)
    splits.masks["train"] = train

    word_counts = count_words(tokenized, train, config.lowercase)
    if config.vectors:
        from cohlab.platform.corpus.vectors.pretrained import load_vectors

        vectors = load_vectors(word_counts, config)
    else:
        vectors = train_word2vec(tokenized, train, word_counts, config, folder)
    write_json(folder / "vocabulary.json", vectors.vocabulary)
    np.save(folder / "embeddings.npy", vectors.embeddings)

    log.info("Storing token ids")
    lengths, truncated = _write_splits(tokenized, splits, pa.array(vectors.vocabulary), config, folder)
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
    tokenized: TokenizedInput, splits: Splits, vocabulary: pa.Array, config: DataConfig, folder: Path
) -> tuple[Counter[int], int]:
    """Write each split's text and token ids. Return the documents of each length, and the sentences that were cut."""
    lengths: Counter[int] = Counter()
    truncated = 0
    for split, mask in splits.masks.items():
        with (
            pa.ipc.new_file(str(folder / f"{split}.text.arrow"), TEXT_SCHEMA) as text_file,
            pa.ipc.new_file(str(folder / f"{split}.tokens.arrow"), TOKENS_SCHEMA) as tokens_file,
        ):
            for batch, words in tokenized.texts(mask, splits.groups(mask), "tokens"):
                tokens = batch["tokens"]
                rows = vocabulary_rows(words, vocabulary, config.lowercase)
                text_file.write_batch(batch.select(TEXT_SCHEMA.names))
                tokens_file.write_batch(token_batch(tokens, rows, config.max_tokens))
                lengths.update(pc.list_value_length(tokens).to_pylist())
                truncated += int((pc.list_value_length(tokens.flatten()).to_numpy() > config.max_tokens).sum())
    return lengths, truncated
