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

from cohlab.platform.corpus.document_hashes import seen_before
from cohlab.platform.corpus.documents import PARSES_SCHEMA, TEXT_SCHEMA, TOKENS_SCHEMA, Documents
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.integrity import MANIFEST
from cohlab.platform.corpus.pieces import Hashes
from cohlab.platform.corpus.prepared_corpus import Corpus, link_files
from cohlab.platform.corpus.records import Record, Split, whole_pairs
from cohlab.platform.store.storage import write_json


def write_with_judged_splits(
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
