"""A corpus whose dev or test split is replaced by judged texts, so that people's ratings choose or score its models.

It is a prepared corpus of its own. The judged texts get the first corpus's vocabulary, sentence vectors and parses.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cohlab.models.errors import UserError
from cohlab.platform.corpus.cache import ensure
from cohlab.platform.corpus.document_hashes import hashes_of, seen_before, selection_hashes
from cohlab.platform.corpus.documents import PARSES_SCHEMA, TEXT_SCHEMA, TOKENS_SCHEMA, Documents
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.integrity import MANIFEST
from cohlab.platform.corpus.judgements import judgement_kind, read_judged
from cohlab.platform.corpus.near_copies import with_groups
from cohlab.platform.corpus.pieces import Hashes
from cohlab.platform.corpus.pipeline import Prepared, corpus_folder, ensure_tokenized, prepare, tokens_key
from cohlab.platform.corpus.prepared_corpus import Corpus, link_files
from cohlab.platform.corpus.reading import Source, locate
from cohlab.platform.corpus.records import Record, Split, whole_pairs
from cohlab.platform.corpus.settings import DataConfig, SplitConfig
from cohlab.platform.corpus.split_records import split_records
from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.splits import assign_splits
from cohlab.platform.corpus.stages.tokenized_input import Mask
from cohlab.platform.store.storage import digest, write_json

_VERSION = 1  # raise it with any change to what is made from the same inputs


def with_other_training_texts(config: DataConfig, cluster: Cluster) -> Prepared:
    """Return the corpus of `data.train=`, with the judged input's test split as test and all its other texts as dev."""
    reading = SplitConfig.within(config.values())
    source = locate(config.source, reading=reading)
    judgements = judgement_kind(source, config.rating)
    if not judgements:
        raise UserError("data.train= is for data that people have judged. Add rating=, or give that corpus as data=.")
    # The keys for columns and formats describe the judged input, so the training texts are read without them.
    base_reading = SplitConfig(leaks=config.leaks, on_error=config.on_error)
    base_config = DataConfig.within(config.values() | base_reading.values() | {"source": config.train, "train": None})
    base = prepare(base_config, cluster).corpus
    if base.judgements:
        raise UserError(f"data.train= needs texts in their true order, and {base.name} holds {base.judgements}.")
    key = digest([_VERSION, base.fingerprint, tokens_key(config.source, source, reading), config.keep_splits])

    def build(draft: Path) -> None:
        tokenized = ensure_tokenized(config.source, source, reading, cluster)
        splits = assign_splits(tokenized, source.name, config.keep_splits)
        masks: dict[Split, Mask] = {"dev": splits.masks["train"] | splits.masks["dev"], "test": splits.masks["test"]}
        records = {split: list(splits.records(tokenized, mask)) for split, mask in masks.items()}
        # All of train counts as seen, so that dev and test do not change with `data.limit`, which may be a factor.
        training_texts = split_records(base_config.source, base_reading, "train", cluster)
        seen = hashes_of([record.text for record in training_texts])
        facts = _judged_facts(source, key, judgements, tokenized.warnings) | {"train_from": base.name}
        _write_corpus(base, records, seen, facts, draft)

    folder = corpus_folder(source.name, key)
    was_built = ensure(folder, build)
    return Prepared(Corpus(folder), cached=not was_built)


def with_judged_test(base: Corpus, data: str, reading: SplitConfig) -> Corpus:
    """Return `base` with judged texts as its test split: the input's own test split, or all of it if it has none."""
    source = locate(data, reading=reading)
    judgements = judgement_kind(source, reading.rating)
    if not judgements:
        raise UserError(f"{source.name} needs `rating`, or pairs of `better` and `worse` texts.")
    key = digest([_VERSION, "test", base.fingerprint, tokens_key(data, source, reading)])

    def build(draft: Path) -> None:
        judged = read_judged(data, reading, reading.rating)
        records = [record for record in judged.records if record.split == "test"] or judged.records
        facts = _judged_facts(source, key, judgements, judged.warnings)
        _write_corpus(base, {"test": with_groups(records)}, selection_hashes(base), facts, draft)

    folder = corpus_folder(source.name, key)
    ensure(folder, build)
    return Corpus(folder)


def _judged_facts(source: Source, key: str, judgements: str, warnings: list[str]) -> dict[str, Any]:
    """Return the entries of a manifest that are about the judged input."""
    return {
        "name": source.name,
        "fingerprint": key,
        "input": source.fingerprint(),
        "judgements": judgements,
        "warnings": [*source.warnings, *warnings],
    }


def _write_corpus(
    base: Corpus,
    splits: Mapping[Split, Sequence[Record]],
    seen: Hashes,
    facts: Mapping[str, Any],
    folder: Path,
) -> None:
    """Write `base` into `folder` with these `splits` in place of its own, less the texts that are among the `seen`.

    `facts` are the manifest's entries on the judged input, among them the new `fingerprint`.
    """
    link_files(base, folder, except_splits=splits)
    featurizer = Featurizer(base.featurizer, base.vocabulary, base.embeddings)
    counts = dict(base.manifest["documents"])
    left_out = Counter[str]()
    for split, records in splits.items():
        is_seen = seen_before([featurizer.removal.apply(list(record.text)) for record in records], seen)
        kept = whole_pairs(list(compress(records, ~is_seen)))
        _write_split(featurizer.documents(kept), split, folder)
        counts[split] = len(kept)
        left_out[split] = len(records) - len(kept)

    warnings = [*base.warnings, *facts["warnings"]]
    if left_out.total():
        listed = " and ".join(f"{count:,} of {split}" for split, count in left_out.items() if count)
        warnings.append(f"Texts of {facts['name']} that are also in {base.name} are left out: {listed}.")
    write_json(folder / MANIFEST, base.manifest | dict(facts) | {"documents": counts, "warnings": warnings})


def _write_split(documents: Documents, split: Split, folder: Path) -> None:
    schemas = {"text": TEXT_SCHEMA, "tokens": TOKENS_SCHEMA}
    if "parses" in documents.table.column_names:
        schemas["parses"] = PARSES_SCHEMA
    for kind, schema in schemas.items():
        with pa.ipc.new_file(str(folder / f"{split}.{kind}.arrow"), schema) as file:
            file.write_table(documents.table.select(schema.names))
    if documents.vectors is not None:
        np.save(folder / f"{split}.vectors.npy", documents.vectors)
