"""The second stage of `prepare`: splits, vocabulary, word vectors and token ids, as `prepared.py` opens them."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohlab.platform.corpus.documents import TEXT_SCHEMA, TOKENS_SCHEMA
from cohlab.platform.corpus.featurizer import TEXT_RULES, rows_of, token_batch
from cohlab.platform.corpus.leaks import check_prepared, keeps_leaks
from cohlab.platform.corpus.reading import Source
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.splits import Splits, assign_splits, select_train
from cohlab.platform.corpus.stages.tokenized import Tokenized
from cohlab.platform.corpus.stages.vocabulary import count_words, coverage, train_word2vec
from cohlab.platform.store.storage import write_json

log = logging.getLogger("cohlab")


def assemble(source: Source, corpus: Tokenized, config: DataConfig, folder: Path) -> dict[str, Any]:
    """Write all but the manifest into `folder`, and return what the manifest says of it."""
    splits = assign_splits(corpus, source.name, config.keep_splits)
    masks = splits.masks
    masks["train"], left_out = select_train(corpus, masks["train"], config)
    counts = count_words(corpus, masks["train"], config.lowercase)
    if config.vectors:
        from cohlab.platform.corpus.vectors.pretrained import load_vectors

        vectors = load_vectors(counts, config)
    else:
        vectors = train_word2vec(corpus, masks["train"], counts, config, folder)
    write_json(folder / "vocabulary.json", vectors.vocabulary)
    np.save(folder / "embeddings.npy", vectors.embeddings)

    log.info("Storing token ids")
    lengths, truncated = _write_splits(corpus, splits, pa.array(vectors.vocabulary), config, folder)
    featurizer: dict[str, Any] = {
        "max_tokens": config.max_tokens,
        "lowercase": config.lowercase,
        "sentence_vectors": None,
        "text_rules": TEXT_RULES,
    }
    if corpus.removal:
        featurizer["removal"] = corpus.removal
    leaks = check_prepared(folder, source.name, keeps_leaks(config.source, config))
    return {
        "input": source.fingerprint(),
        "featurizer": featurizer,
        "documents": {split: int(mask.sum()) for split, mask in masks.items()},
        "groups": splits.group_counts(),
        "sentences": sum(size * count for size, count in lengths.items()),
        "skipped": corpus.skips.counts,
        "skipped_examples": corpus.skips.examples,
        "left_out": left_out,
        "read": [
            {"file": part.label, "format": part.format, "split": part.split, "records": records}
            for part, records in zip(source.parts, corpus.records, strict=True)
        ],
        "ignored": source.ignored,
        "lengths": dict(sorted(lengths.items())),
        "truncated": truncated,
        "vocabulary": len(vectors.vocabulary),
        "coverage": coverage(counts, vectors),
        "warnings": [*source.warnings, *corpus.warnings, *leaks],
    }


def _write_splits(
    corpus: Tokenized, splits: Splits, vocabulary: pa.Array, config: DataConfig, folder: Path
) -> tuple[Counter[int], int]:
    """Returns the number of documents of each length, and the number of sentences that were cut."""
    lengths: Counter[int] = Counter()
    truncated = 0
    for split, mask in splits.masks.items():
        with (
            pa.ipc.new_file(str(folder / f"{split}.text.arrow"), TEXT_SCHEMA) as text,
            pa.ipc.new_file(str(folder / f"{split}.tokens.arrow"), TOKENS_SCHEMA) as ids,
        ):
            for batch, words in corpus.texts(mask, splits.groups(mask), "tokens"):
                tokens = batch["tokens"]
                text.write_batch(batch.select(TEXT_SCHEMA.names))
                ids.write_batch(token_batch(tokens, rows_of(words, vocabulary, config.lowercase), config.max_tokens))
                lengths.update(pc.list_value_length(tokens).to_pylist())
                truncated += int((pc.list_value_length(tokens.flatten()).to_numpy() > config.max_tokens).sum())
    return lengths, truncated
