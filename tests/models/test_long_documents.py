"""A long document is refused by a model that it would overwhelm, and read in pieces by the others."""

import pytest
import torch
import toy

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_type
from cohlab.models.parts.ensemble import Ensemble
from cohlab.platform.evaluation.batches import for_prediction
from cohlab.platform.evaluation.length_limits import check_lengths
from cohlab.platform.execution.resources import Resources
from cohlab.platform.trained.predictor import Predictor, save_predictor


def text_of(size):
    return toy.texts(1, sizes=(size, size + 1), cues=False)[0]


@pytest.fixture(scope="module")
def saved(toy_corpus, tmp_path_factory):
    job, folder = toy.job("transformer", toy_corpus, epochs=1), tmp_path_factory.mktemp("long") / "model"
    assert toy.complete(job, Resources(), ["dev"], weights=True).error is None
    save_predictor(job, folder)
    return Predictor(folder)


@pytest.mark.parametrize("task", ["order", "score", "evaluate"])
def test_transformer_refuses_a_document_past_its_limit(saved, task):
    with pytest.raises(UserError, match=r"transformer can \w+ at most 400 sentences. The document '2' has 401\."):
        getattr(saved, task)([text_of(3), text_of(401)])


def test_a_document_at_the_limit_is_read(saved):
    assert saved.score([text_of(400)])[0].score < 0


def test_a_limit_on_ordering_leaves_scoring_alone_and_holds_for_a_base_and_an_ensemble():
    model, documents = toy.model("cbow"), toy.documents([text_of(6)])
    model.base = toy.model("cbow")
    model.base.most_sentences_to_order = 5
    check_lengths(Ensemble([model]), "mine", documents, ordering=False)
    with pytest.raises(UserError, match="mine can order at most 5"):
        check_lengths(Ensemble([model]), "mine", documents, ordering=True)


def test_a_job_is_refused_before_it_trains(toy_corpus, monkeypatch):
    job = toy.job("transformer", toy_corpus)
    job.check()
    monkeypatch.setattr(model_type("transformer"), "most_sentences", 3)
    with pytest.raises(UserError, match=r"at most 3 sentences.* more are too long"):
        job.check()


@pytest.mark.parametrize(("name", "constant"), [("pairwise", "PAIRS_AT_ONCE"), ("context", "STEPS_AT_ONCE")])
@torch.no_grad()
def test_reading_in_pieces_changes_no_number(name, constant, monkeypatch):
    model = toy.model(name).eval()
    batch, _ = for_prediction(toy.documents([text_of(12), text_of(5)]), model.reads(model.config))
    whole = model.encode(batch)
    monkeypatch.setattr(f"cohlab.models.{name}.{constant}", 40)
    torch.testing.assert_close(model.encode(batch), whole)
