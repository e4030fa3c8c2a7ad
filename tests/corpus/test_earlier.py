import shutil
from dataclasses import replace

import pyarrow as pa
import pytest

from cohlab.platform.corpus import pipeline
from cohlab.platform.corpus.documents import TEXT_SCHEMA
from cohlab.platform.corpus.earlier import is_outdated, warnings_of
from cohlab.platform.corpus.own_split import prepared_corpus
from cohlab.platform.corpus.prepared import map_table
from cohlab.platform.corpus.selection import records_as_trained
from cohlab.platform.corpus.settings import DataConfig


@pytest.fixture
def release(released):
    """The first release's settings and fingerprint, with its home in place."""
    config = DataConfig(source="stories.jsonl", dimensions=8, word2vec_passes=2)
    return config, released.expected["prepare"]["result"]["fingerprint"]


def found(config):
    return pipeline.prepare(config, cluster=None)  # any stage that ran would need one


def rewrite_last_document(fingerprint, change):
    """As if the release had split it otherwise."""
    path = prepared_corpus(fingerprint).path / "test.text.arrow"
    rows = map_table(path).to_pylist()
    rows[-1]["sentences"] = change(rows[-1]["sentences"])
    with pa.ipc.new_file(str(path), TEXT_SCHEMA) as writer:
        writer.write_table(pa.Table.from_pylist(rows, TEXT_SCHEMA))


def test_it_is_found_and_searched_for_leaks_once(release, monkeypatch):
    config, fingerprint = release
    unchecked = warnings_of(prepared_corpus(fingerprint))
    prepared = found(config)
    assert (prepared.cached, prepared.corpus.fingerprint) == (True, fingerprint)
    assert "'First the' marks the first sentence only" in prepared.corpus.warnings[0]
    assert prepared.corpus.warnings == unchecked
    monkeypatch.delattr("cohlab.platform.corpus.earlier.stored_leaks")
    assert found(config).corpus.warnings == unchecked


def test_it_is_found_in_the_shared_storage(release, released, monkeypatch):
    config, fingerprint = release
    monkeypatch.setenv("COHLAB_STORAGE", str(released.path))
    monkeypatch.setenv("COHLAB_HOME", str(released.path.with_name("other")))
    assert found(config).corpus.fingerprint == fingerprint


@pytest.mark.parametrize(
    "change", [lambda each: [" ".join(each[:2]), *each[2:]], lambda each: [*each, "© 2011 Polar Press"]]
)
def test_other_sentences_are_said_with_the_remedy(change, release):
    config, fingerprint = release
    rewrite_last_document(fingerprint, change)
    corpus = found(config).corpus
    assert (corpus.fingerprint, is_outdated(corpus)) == (fingerprint, True)
    assert "stories.jsonl, line" in corpus.warnings[-1]
    assert corpus.warnings[-1].endswith(f"cohlab stored remove=corpora/{corpus.path.name}")


def test_its_tokens_start_no_new_corpus_and_nothing_else_mends_it(release, released, local_ray):
    config, fingerprint = release
    with pytest.raises(AttributeError, match="session"):
        found(replace(config, min_count=1))
    released.printed("stored", "remove=tokenized/*")
    (prepared_corpus(fingerprint).path / "dev.text.arrow").unlink()
    assert released.repeat("prepare")["fingerprint"] != fingerprint
    assert "A new corpus takes its place" in released.notices


def test_its_parsed_copy_gets_its_warnings(release, monkeypatch):
    config, fingerprint = release
    monkeypatch.setattr(pipeline, "parser_name", lambda: "parser")
    base = prepared_corpus(fingerprint).path
    shutil.copytree(base, base.with_name(f"stories-{pipeline.digest([1, fingerprint, 'parser'])}"))
    corpus = found(config).corpus
    assert pipeline.with_parses(corpus, None).warnings == corpus.warnings != []


def test_its_models_are_evaluated_on_the_split_that_they_had(release, released):
    config, fingerprint = release
    rewrite_last_document(fingerprint, lambda each: [*each, "© 2011 Polar Press"])
    stored = prepared_corpus(fingerprint).split("test").column("sentences").to_pylist()
    assert [each.text for each in records_as_trained(fingerprint, config.values(), "test")] == stored
    assert records_as_trained(fingerprint, replace(config, source="lee").values(), "test") is None


def test_evaluate_and_explain_repeat_its_warnings(release, released, tmp_path):
    run, trained = f"run={released.run_id('train')}", warnings_of(prepared_corpus(release[1]))
    (scored,) = released.printed("evaluate", run, "data=stories.jsonl", "split=dev", "harder=false")
    assert scored["warnings"][:3] == trained
    assert scored["warnings"][3].startswith("Position leak in the texts evaluated: 'First the'")
    assert released.printed("explain", run, "input=new.jsonl", f"out={tmp_path}/a.html")[0]["warnings"] == trained
    assert "Position leak in stories.jsonl: &#39;First the" in (tmp_path / "a.html").read_text()

    released.printed("stored", "remove=corpora/*")
    assert "no longer stored" in released.printed("evaluate", run, "data=new.jsonl", "split=all")[0]["warnings"][0]
