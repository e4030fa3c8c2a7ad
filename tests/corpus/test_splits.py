import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus import pipeline
from cohlab.platform.corpus.document_hashes import (
    dev_hashes,
    pack_hashes,
    seen_before,
    selection_hashes,
    training_hashes,
    unpack_hashes,
)
from cohlab.platform.corpus.documents import group_numbers
from cohlab.platform.corpus.near_copies import copy_clusters, with_groups
from cohlab.platform.corpus.pieces import pieces_of, whole_text_hashes
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import SPLITS, Record
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.blocks import text_hash
from cohlab.platform.corpus.stored_corpus import find_corpus, prepared_records, warnings_of

WORDS = ["".join(random.Random(number).choices("abcdefghijklmnop", k=6)) for number in range(400)]


def text(seed, words=(12, 12, 12, 12, 12)):
    """Sentences of these numbers of words."""
    draw = random.Random(seed)
    return [" ".join(draw.choices(WORDS, k=count)).capitalize() + "." for count in words]


def revised(sentences, sentence=0, word=3, new="otherwise"):
    words = sentences[sentence].split()
    words[word] = new
    return [*sentences[:sentence], " ".join(words), *sentences[sentence + 1 :]]


def clusters(texts):
    return copy_clusters(pieces_of(texts)).tolist()


@pytest.fixture
def prepare(tmp_path):
    """Prepares rows of JSON Lines in this process."""

    def prepared(rows, name="rows.jsonl", **settings):
        path = tmp_path / name
        path.write_text("".join(json.dumps({"id": str(number)} | row) + "\n" for number, row in enumerate(rows)))
        config = DataConfig(source=str(path), dimensions=4, word2vec_passes=1, **settings)
        return pipeline.prepare(config, cluster=None).corpus

    return prepared


def numbers(corpus, split):
    return [int(name) for name in corpus.split(split).column("id").to_pylist()]


def split_of(corpus):
    return {number: split for split in SPLITS for number in numbers(corpus, split)}


def sentences(corpus, split):
    return corpus.split(split).column("sentences")


@pytest.mark.parametrize("words", [(12, 12, 12, 12, 12), (30, 8), (14, 14), (5, 5, 5, 5, 5), (16, 5, 12)])
def test_any_one_changed_word_leaves_a_near_copy(words):
    original = text(0, words)
    for sentence, count in enumerate(words):
        for word in range(count):
            for new in ("x", "", "two further words"):
                first, second, other = clusters([original, revised(original, sentence, word, new), text(1, words)])
                assert first == second != other


def test_a_text_that_is_nearly_one_sentence_is_known_by_an_end_of_it():
    original = text(0, (30, 2))
    assert len(set(clusters([original, revised(original, word=0)]))) == 1
    assert len(set(clusters([original, revised(original, word=29)]))) == 1


def test_a_changed_word_that_joins_two_sentences_leaves_a_near_copy():
    first, second, third = text(0, (14, 14, 10))
    joined = " ".join([*revised([first], word=13), second])
    assert len(set(clusters([[first, second, third], [joined, third]]))) == 1


def test_case_and_punctuation_count_alike_in_ascii_and_beyond():
    plain, accented = whole_text_hashes([["It's 3_km, A-B."], ["“it’s” 3 km — a b"]])  # noqa: RUF001
    assert plain == accented


@pytest.mark.parametrize("holders", [30, 200])
def test_a_disclaimer_joins_nothing_even_if_it_is_most_of_the_text(holders):
    disclaimer = text("disclaimer", (40,) if holders == 200 else (12,))
    texts = [text(seed, (10, 10)) + (disclaimer if seed < holders else []) for seed in range(200)]
    found = clusters([*texts, revised(texts[0])])
    assert len(set(found)) == 200
    assert found[-1] == found[0]


@pytest.mark.parametrize(("count", "words"), [(60, 12), (20, 12), (20, 5)])
def test_texts_made_of_stock_sentences_do_not_chain(count, words):
    stock, draw = text("stock", [words] * count), random.Random(0)
    assert np.bincount(clusters([draw.sample(stock, 3) for _ in range(1000)])).max() <= 50


def test_many_versions_of_one_text_stay_together_in_any_order():
    versions = [revised(text(0), number % 5, number % 11, f"word{number}") for number in range(40)]
    texts = [*versions, *map(text, range(1, 200))]
    found = clusters(texts)
    assert (len(set(found[:40])), len(set(found))) == (1, 200)
    assert clusters(texts[::-1]) == found[::-1]


def test_near_copies_share_a_split_a_fold_and_a_half_and_other_documents_stay_where_they_were(prepare):
    originals, alone = [text(seed, (20, 9, 9)) for seed in range(150)], [text(seed) for seed in range(150, 250)]
    corpus = prepare({"sentences": each} for each in [*originals, *map(revised, originals), *alone])
    splits = split_of(corpus)
    assert all(splits[number] == splits[number + 150] for number in range(150))
    assert {splits[number] for number in range(150)} == set(SPLITS)
    for number, each in enumerate(alone, 300):
        assert splits[number] == {8: "dev", 9: "test"}.get(int.from_bytes(text_hash(each), "little") % 10, "train")
    assert corpus.manifest["groups"] == {"count": 150, "documents": 300, "largest": 2}

    for split, parts in (("train", corpus.folds(3)), ("dev", corpus.split("dev").halves)):
        part_of = dict(zip(numbers(corpus, split), parts.tolist(), strict=True))
        assert all(part == part_of[number + 150] for number, part in part_of.items() if number < 150)
    assert np.ptp(np.bincount(corpus.folds(3))) <= 2
    test = corpus.split("test")
    assert len(set(test.groups)) == sum(number >= 150 for number in numbers(corpus, "test"))
    assert [record.group for record in prepared_records(corpus, "test")] == test.column("group").to_pylist()


@pytest.mark.parametrize(("keep_splits", "dev"), [(False, [6, 7]), (True, [6, 7, 8])])
def test_a_split_column_is_honoured_and_near_copies_leave_the_earlier_split(prepare, keep_splits, dev):
    given = {
        "train": [*map(text, range(4)), revised(text(4)), revised(text(6))],
        "validation": [text(4), text(5), revised(text(7))],
        "test": [text(6), text(7), revised(text(7), 2)],
    }
    rows = [{"sentences": each, "split": split} for split, texts in given.items() for each in texts]
    corpus = prepare(rows, keep_splits=keep_splits)
    assert [numbers(corpus, split) for split in SPLITS] == [[0, 1, 2, 3], dev, [9, 10, 11]]
    assert corpus.manifest["skipped"] == {"near copy of a dev or test document": 2 if keep_splits else 3}
    assert any("1 dev documents have a near copy" in warning for warning in corpus.warnings) == keep_splits


@pytest.mark.parametrize("name", ["dev.jsonl", "test.jsonl"])
def test_the_name_of_a_lone_file_does_not_override_its_split_column(prepare, name):
    splits = ["train", "test", "train", "dev", "test"]
    corpus = prepare(({"sentences": text(seed), "split": split} for seed, split in enumerate(splits)), name)
    assert split_of(corpus) == dict(enumerate(splits))


@pytest.mark.parametrize("sizes", [[5] * 40, [30] * 4, [150, 20, 20, 1]])
def test_a_group_is_in_one_split_and_one_fold(prepare, sizes):
    authors = np.repeat(np.arange(len(sizes)), sizes)
    corpus = prepare(
        ({"sentences": text(seed), "author": f"a{each}"} for seed, each in enumerate(authors)), group="author"
    )
    in_split = [set(authors[numbers(corpus, split)]) for split in SPLITS]
    assert all(in_split)
    assert sum(map(len, in_split)) == len(sizes)
    assert corpus.manifest["documents"]["train"] >= len(authors) / 2
    in_train = len(in_split[0])
    assert len(set(zip(authors[numbers(corpus, "train")], corpus.folds(2), strict=True))) == in_train
    with pytest.raises(UserError, match=f"more than the {in_train} groups"):
        corpus.folds(in_train + 1)


def test_groups_that_cross_given_splits_leave_train_and_too_few_are_refused(prepare):
    def rows(authors, splits):
        pairs = enumerate(zip(authors, splits, strict=True))
        return [{"sentences": text(seed), "author": author, "split": split} for seed, (author, split) in pairs]

    splits = ["train", "train", "train", "dev", "test"]
    corpus = prepare(rows("abcdc", splits), group="author")
    assert numbers(corpus, "train") == [0, 1]
    assert corpus.manifest["skipped"] == {"in the group of a dev or test document": 1}
    with pytest.raises(UserError, match=r"Every train document .* Leave out group="):
        prepare(rows("aabab", splits), group="author")
    with pytest.raises(UserError, match="form only 2 groups"):
        prepare(rows("aabab", ["train"] * 5), group="author")


def test_training_hashes_know_revisions_and_nothing_that_was_held_out(prepare):
    stock, draw = text("stock", [12] * 12), random.Random(0)
    mostly_stock = [[*draw.sample(stock, 2), *text(seed, (15,))] for seed in range(100, 300)]
    corpus = prepare({"sentences": each} for each in [*(text(seed, (25, 8)) for seed in range(100)), *mostly_stock])
    trained = unpack_hashes(pack_hashes(training_hashes(corpus)))
    np.testing.assert_array_equal(trained, training_hashes(corpus))
    assert seen_before([revised(text(number, (25, 8))) for number in numbers(corpus, "train")[:50]], trained).all()
    for known, expected in (
        (trained, ["train"]),
        (dev_hashes(corpus), ["dev"]),
        (selection_hashes(corpus), ["train", "dev"]),
    ):
        for split in SPLITS:
            assert set(seen_before(sentences(corpus, split), known)) == {split in expected}


def test_a_corpus_without_groups_keeps_its_folds_and_halves(toy_corpus):
    corpus = Corpus(Path(toy_corpus))
    np.testing.assert_array_equal(corpus.folds(3), np.random.default_rng(0).permutation(160) % 3)
    np.testing.assert_array_equal(corpus.split("dev").halves, np.arange(60) % 2)


def test_outside_records_are_grouped():
    texts = [text(0), text(1), revised(text(0)), text(2), text(3)]
    records = [
        Record("", each, "", group=group) for each, group in zip(texts, [None, None, "a", "a", "b"], strict=True)
    ]
    table = pa.table({"group": [record.group for record in with_groups(records)]})
    assert group_numbers(table).tolist() == [0, 1, 0, 0, 2]
    assert with_groups([]) == []


def test_a_leak_is_removed_before_hashing_and_goes_with_the_corpus(prepare):
    texts = [text(seed) for seed in range(100)]
    numbered = [{"sentences": [f"({place}) {sentence}" for place, sentence in enumerate(each, 1)]} for each in texts]
    clean, mended, kept = (
        prepare({"sentences": each} for each in texts),
        prepare(numbered),
        prepare(numbered, leaks="keep"),
    )
    assert all(sentences(mended, split) == sentences(clean, split) for split in SPLITS)
    assert ["removal" in corpus.featurizer for corpus in (clean, mended, kept)] == [False, True, False]
    assert [bool(corpus.warnings) for corpus in (clean, mended, kept)] == [False, True, True]
    assert sentences(kept, "test")[0][0].as_py().startswith("(1)")


def test_a_new_command_leaves_the_corpus_of_a_release_as_it_is(released):
    fingerprint = released.expected["prepare"]["result"]["fingerprint"]
    config = DataConfig(source="stories.jsonl", dimensions=8, word2vec_passes=2, leaks="keep")
    assert pipeline.prepare(config, cluster=None).corpus.fingerprint != fingerprint
    stored = find_corpus(fingerprint)
    assert "the first sentence only" in warnings_of(stored)[0]
    assert stored.split("test").column("group").null_count == stored.manifest["documents"]["test"]
    assert seen_before(sentences(stored, "train"), training_hashes(stored)).all()
