"""Another tool's predictions give the results that a model with the same answers gets, or are refused."""

import json
import random
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import kendalltau

from cohlab.models.errors import UserError
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.corpus.featurizer import text_batch
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.batches import for_prediction
from cohlab.platform.evaluation.permutations import shuffles
from cohlab.platform.evaluation.predictions import Predictions
from cohlab.platform.evaluation.questions import rivals_of, shuffle_of, texts_to_order, texts_to_score
from cohlab.platform.evaluation.report import over_seeds, report
from cohlab.platform.trained.compared_models import open_entries
from cohlab.platform.trained.predictor import Ordering, Score

DOCUMENTS = [
    Record(str(number), [f'Step {step}, of "café" {number}.' for step in range(3 + number % 4)], "here")
    for number in range(40)
]


def answer(document):
    """Return the sentences as a tool orders them that swaps the first two of every other document."""
    first, second, *rest = document.text
    return [second, first, *rest] if int(document.id) % 2 else list(document.text)


def orderings(given):
    """Return what `order` would, for these texts."""
    return [
        Ordering(document.id, [text["sentences"].index(sentence) for sentence in answer(document)], answer(document))
        for document, text in zip(DOCUMENTS, given, strict=True)
    ]


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def only(rows, *names):
    return [{name: row[name] for name in ("id", *names)} for row in rows]


QUESTIONS = list(texts_to_order(DOCUMENTS))
UNSHUFFLED = [{"id": document.id, "sentences": document.text} for document in DOCUMENTS]
ROWS = [asdict(ordering) for ordering in orderings(QUESTIONS)]
INDICES = only(map(asdict, orderings(UNSHUFFLED)), "order")
TAUS = [kendalltau(row["order"], sorted(row["order"]))[0] for row in INDICES]
SENTENCES = sum(len(document.text) for document in DOCUMENTS)
EXPECTED = {"tau": np.mean(TAUS), "pmr": 0.5, "position_accuracy": 1 - 40 / SENTENCES}
# The original wins only against the rivals that start with another sentence.
SCORES = [Score(text["id"], float(text["sentences"][0].startswith("Step 0"))) for text in texts_to_score(DOCUMENTS)]

FORMS = {
    "json lines": as_lines(ROWS),
    "printed": "".join(ordering.printed() + "\n" for ordering in orderings(QUESTIONS)),
    "sentences alone": as_lines(only(ROWS, "sentences")),
    "indices alone": as_lines(INDICES),
    "pandas": pd.DataFrame(ROWS).to_csv(),
    "semicolons": "ID;Order\n" + "".join(f"{row['id']}.0;{' '.join(map(str, row['order']))}\n" for row in INDICES),
    "numeric ids, reversed": as_lines(row | {"id": int(row["id"])} for row in reversed(ROWS)),
    "tokenized": as_lines(only(ROWS, "sentences")).lower().replace(".", " ."),
    "more documents, and a score": as_lines(row | {"score": 1} for row in [*ROWS, ROWS[0] | {"id": "other"}]),
}
REFUSED = {
    "missing id": (as_lines(ROWS[:-1]), "no order for 1 of the 40 texts, such as '39'"),
    "repeated id": (as_lines([*ROWS, ROWS[1]]), "line 41: The id '1' is also at tool.txt, line 2"),
    "no permutation": (as_lines([{"id": 0, "order": [0, 0, 1]}, *INDICES[1:]]), "line 1: .* each of 0 to 2 once"),
    "counted from 1": (as_lines([{"id": 0, "order": [1, 2, 3]}, *INDICES[1:]]), "each of 0 to 2 once"),
    "other sentences": (as_lines([ROWS[4] | {"id": 0}, *ROWS[1:]]), "'0' has no sentence"),
    "a sentence twice": (as_lines([{"id": 0, "sentences": [DOCUMENTS[0].text[0]] * 3}, *ROWS[1:]]), "each once"),
    "the corpus itself": (as_lines(UNSHUFFLED), "identity"),
    "identity": (as_lines(row | {"order": sorted(row["order"])} for row in INDICES), "identity"),
    "the questions themselves": (as_lines(QUESTIONS), "still as in to_order.jsonl"),
    "indices into the questions": (as_lines(only(ROWS, "order")), "as the tool was given them"),
    "true sentences beside indices": (as_lines(map(dict.__or__, UNSHUFFLED, INDICES)), "as the tool was given them"),
    "scores without rivals": ("0\t0.5\n1\t0.25\n", "scores of rival orders"),
    "a missing rival": (as_lines(map(asdict, SCORES[:-1])), "no score for 1 of"),
    "no number": ('{"id": 0, "score": NaN}', "line 1: `score` must be a finite number"),
    "no id": ('\n{"order": [1, 0]}', "line 2: It has no id"),
    "an unquoted list": ("id,order\n0,1,0,2\n", "line 2: It has more cells"),
    "cut short": (as_lines(ROWS)[:-9], "line 40: This is not JSON"),
    "deep": ('{"id": ' + "[" * 100_000, "line 1: This is not JSON"),
    "empty": ("", "is empty"),
    "prose": ("Results", "neither JSON Lines"),
    "one list": (json.dumps(ROWS), "no list around them"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **saving):
        (tmp_path / "tool.txt").write_text(text, **{"encoding": "utf-8"} | saving)
        return Predictions.read(tmp_path / "tool.txt")

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_metrics_however_it_was_saved(read, form):
    on_windows = read("\n" + FORMS[form].replace("\n", "\n\n"), encoding="utf-8-sig", newline="\r\n")
    for predictions in (read(FORMS[form]), on_windows):
        assert predictions.results(DOCUMENTS).metrics() == pytest.approx(EXPECTED)
        assert bool(predictions.warnings(DOCUMENTS)) == (form in ("indices alone", "semicolons"))


@pytest.mark.parametrize("case", REFUSED)
def test_what_would_give_a_wrong_number_is_refused(read, case):
    text, cause = REFUSED[case]
    with pytest.raises(UserError, match=cause):
        read(text).results(DOCUMENTS)


def test_random_and_perfect_orders_are_not_taken_for_mistakes(read):
    draw = random.Random(0)
    guesses = [row | {"order": draw.sample(row["order"], len(row["order"]))} for row in INDICES]
    assert abs(read(as_lines(guesses)).results(DOCUMENTS).value("tau")) < 0.2
    perfect = [row | {"order": np.argsort(shuffle_of(DOCUMENTS[int(row["id"])])).tolist()} for row in UNSHUFFLED]
    assert read(as_lines(perfect)).results(DOCUMENTS).value("tau") == 1


def test_repeated_sentences_are_not_put_in_their_true_order_for_free(read):
    refrains = [Record(str(number), [f"Again {number}."] * 4, "here") for number in range(100)]
    rows = [{"id": document.id, "sentences": document.text} for document in refrains]
    results = read(as_lines([*rows, ROWS[1] | {"id": "x"}])).results([*refrains, replace(DOCUMENTS[1], id="x")])
    assert abs(results.value("tau")) < 0.15


def test_scores_of_the_rivals_give_discrimination_and_nothing_else(read):
    rivals = [sentences for document in DOCUMENTS for _, sentences in rivals_of(document)]
    expected = {"discrimination": np.mean([not sentences[0].startswith("Step 0") for sentences in rivals])}
    beside_texts = as_lines(map(dict.__or__, texts_to_score(DOCUMENTS), map(asdict, SCORES)))
    for text in (beside_texts, "\n".join(score.printed() for score in SCORES), pd.DataFrame(SCORES).to_csv()):
        assert read(text).results(DOCUMENTS).metrics() == pytest.approx(expected)
    assert read(as_lines(ROWS) + beside_texts).results(DOCUMENTS).metrics() == pytest.approx(EXPECTED | expected)


def test_reports_leave_out_what_a_file_cannot_give(read):
    predictions = read(as_lines(ROWS))
    results = predictions.results(DOCUMENTS)
    assert (
        [*predictions.metrics(None)]
        == [*report(results)["intervals"]]
        == [*over_seeds([results])["metrics"]]
        == [*EXPECTED]
    )


def test_documents_that_share_an_id_cannot_be_matched(read):
    with pytest.raises(UserError, match="2 documents have the id '0'"):
        read(as_lines(ROWS)).results([*DOCUMENTS, DOCUMENTS[0]])


def test_a_tool_meets_the_shuffles_and_rivals_that_a_model_meets():
    records = [*DOCUMENTS, Record("refrain", ["Again.", "Once.", "Again.", "Again."], "here")]
    texts = [record.text for record in records]
    tokens = pa.table({"tokens": [[[1]] * len(text) for text in texts]})
    batch, gold = for_prediction(Documents.of(pa.table(text_batch(records, texts)), tokens), frozenset())
    for record, true_order, seed in zip(records, gold, batch.seeds.tolist(), strict=True):
        size = len(record.text)
        assert shuffle_of(record) == true_order[:size].argsort().tolist()
        rivals = [[record.text[position] for position in order] for order in shuffles(size, seed)]
        assert [sentences for _, sentences in rivals_of(record)] == rivals


def test_a_file_is_labelled_by_its_name_and_by_a_folder_only_if_that_is_needed(tmp_path):
    paths = [tmp_path / name for name in ("a/out/test.jsonl", "b/out/test.jsonl", "berson.jsonl")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(as_lines(ROWS))
    labels = [label for label, _ in open_entries([str(path) for path in paths])]
    assert labels == ["a/out/test.jsonl", "b/out/test.jsonl", "berson.jsonl"]
