"""A prepared corpus as files that another tool can be trained and tested on."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import SPLITS, Split
from cohlab.platform.corpus.stored_corpus import prepared_records
from cohlab.platform.evaluation.questions import texts_to_order, texts_to_score
from cohlab.platform.store.outside_drafts import atomically_outside


def export_corpus(corpus: Corpus, folder: Path) -> None:
    """Write each split as it is given, and the test documents as questions to order and to score."""
    test_documents = list(prepared_records(corpus, "test"))
    with atomically_outside(folder) as draft:
        (draft / "splits").mkdir(parents=True)
        for split in SPLITS:
            _write_lines(draft / "splits" / f"{split}.jsonl", _as_given(corpus, split))
        if not corpus.judgements:
            _write_lines(draft / "to_order.jsonl", texts_to_order(test_documents))
        _write_lines(draft / "to_score.jsonl", texts_to_score(test_documents))


def _as_given(corpus: Corpus, split: Split) -> Iterator[dict[str, Any]]:
    for document in prepared_records(corpus, split):
        judgement = document.judgement._asdict() if document.judgement else {}
        said = {name: value for name, value in judgement.items() if value is not None}
        yield {"id": document.id, "sentences": document.text, **said}


def _write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for row in rows:
            print(json.dumps(row), file=file)
