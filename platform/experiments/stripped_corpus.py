"""A copy of a corpus without the sentences that give position away."""

import json
import re
from pathlib import Path

from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.store.storage import atomically, digest, home


def stripped_copy(corpus: Corpus, giveaways: str) -> Path:
    """Write the corpus without the sentences that match `giveaways`, and return its folder, for `data=`.

    The splits stay. The corpus's own permutations no longer fit, and are left out.
    """
    folder = home() / "inputs" / digest([corpus.fingerprint, giveaways]) / f"{corpus.name}, stripped".replace("/", "-")
    if not folder.exists():
        pattern = re.compile(giveaways)
        with atomically(folder) as draft:
            draft.mkdir()
            for split in SPLITS:
                with (draft / f"{split}.jsonl").open("w", encoding="utf-8") as file:
                    for batch in corpus.split(split).table.select(["id", "sentences"]).to_batches():
                        for row in batch.to_pylist():
                            kept = [sentence for sentence in row["sentences"] if not pattern.search(sentence)]
                            print(json.dumps(row | {"sentences": kept}), file=file)
    return folder
