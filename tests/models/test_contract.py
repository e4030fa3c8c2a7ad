"""What every registered model must do."""

from itertools import permutations
from math import isfinite

import numpy as np
import pytest
import torch
import toy

from cohlab.models.registry import model_names, model_type
from cohlab.platform.cli.help import model_options
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.search.card import Card, entry
from cohlab.platform.search.grammar import Choice
from cohlab.platform.search.space import Space
from cohlab.platform.training import execution, runs
from cohlab.platform.training.predictor import Predictor, export
from cohlab.platform.training.resources import Resources

NEURAL = [name for name in model_names() if model_type(name).fitting == "gradient"]


def variants(name):
    """The default, each ablation of the model's YAML, and each encoder."""
    yield {}
    for field, written in Card.of_model(name).ablation.items():
        levels = entry(field, written)
        yield from ({field: each} for each in (levels.values if isinstance(levels, Choice) else [levels]))
    if encoder := model_type(name).config_type.options().get("encoder"):
        yield from ({"encoder": each} for each in encoder.choices)


def cases(names):
    return [pytest.param(name, each, id=f"{name}-{each}") for name in names for each in variants(name)]


@pytest.fixture(scope="module", params=model_names())
def trained(request, toy_corpus, tmp_path_factory):
    job = toy.job(request.param, toy_corpus)
    assert execution.complete(job, Resources(), ["test"]).error is None
    folder = tmp_path_factory.mktemp("model") / "saved"
    export(job, folder)
    return job, Predictor(folder)


def test_learns_a_toy_task(trained):
    scores = runs.results(trained[0], "test").metrics()
    assert scores["tau"] > 0.75
    assert scores["discrimination"] > 0.9


@pytest.mark.parametrize("name", model_names())
def test_learns_nothing_when_the_text_tells_nothing(name, tmp_path):
    job = toy.job(name, toy.write_corpus(tmp_path / "noise", cues=False))
    execution.complete(job, Resources(), [])
    assert abs(runs.results(job, "test").value("tau")) < 0.25


def test_saved_model_agrees_on_raw_text(trained):
    job, predictor = trained
    raw = [" ".join(each) for each in toy.texts(60, seed=2)]
    assert predictor.evaluate(raw).metrics() == pytest.approx(runs.results(job, "test").metrics())


def test_arrival_order_does_not_matter(trained):
    sentences = ["Rain fell.", "The river rose.", "Roads closed.", "It was over."]  # all unknown words: ties
    for text in (sentences, toy.texts(1, sizes=(4, 5))[0]):
        orderings = trained[1].order(permutations(text))
        assert len({tuple(each.sentences) for each in orderings}) == 1
        for given, each in zip(permutations(text), orderings, strict=True):
            assert [given[index] for index in each.order] == each.sentences


def test_odd_texts_get_an_order_and_a_finite_score(trained):
    texts = [["First"], ["zzz", "qqq"], ["Same.", "Same.", "Same."], ["", "Second w1."], ["w1 " * 200] * 30]
    for batch in (texts, *([each] for each in texts)):
        orders = [sorted(each.order) for each in trained[1].order(batch)]
        assert orders == [list(range(len(each))) for each in batch]
        assert all(isfinite(each.score) for each in trained[1].score(batch))
    assert (trained[1].order([""])[0].order, trained[1].score([""])[0].score) == ([], None)


def test_score_does_not_grow_with_length(trained):
    short, long = (
        np.mean([each.score for each in trained[1].score(toy.texts(20, sizes=sizes))]) for sizes in ((3, 4), (5, 6))
    )
    reverse = np.mean([each.score for each in trained[1].score(t[::-1] for t in toy.texts(20, sizes=(3, 6)))])
    assert abs(long - short) < (min(short, long) - reverse) / 2


@pytest.mark.parametrize(("name", "changes"), cases(NEURAL))
def test_every_weight_gets_a_gradient(name, changes):
    model = toy.model(name, **changes)
    batch, gold = for_training(toy.documents(toy.texts(12)), model.reads(model.config), 0, 0)
    model.loss(batch, gold).total.backward()
    trainable = {key: each for key, each in model.named_parameters() if each.requires_grad}
    idle = [key for key, each in trainable.items() if each.grad is None or not each.grad.any()]
    assert idle == []


@pytest.mark.parametrize(("name", "changes"), cases(NEURAL))
def test_a_batch_equals_its_documents_alone(name, changes):
    model, documents = toy.model(name, **changes).double().eval(), toy.documents(toy.texts(6, sizes=(2, 8)))
    reads = model.reads(model.config)

    def outputs(some):
        batch, gold = for_training(some, reads, 0, 0)
        object.__setattr__(batch, "vectors", None if batch.vectors is None else batch.vectors.double())
        encoded = model.encode(batch)
        return (
            model.loss(batch, gold),
            model.score(batch, encoded, batch.shuffles(5, 3)),
            model.order(batch, encoded),
        )

    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            loss, scores, orders = outputs(documents)
            alone = [outputs(documents[n : n + 1]) for n in range(len(documents))]
    finally:
        torch.set_default_dtype(torch.float32)
    assert float(loss.total) == pytest.approx(sum(float(each[0].total) for each in alone))
    assert float(loss.weight) == pytest.approx(sum(float(each[0].weight) for each in alone))
    torch.testing.assert_close(scores, torch.cat([each[1] for each in alone]))
    if changes != {"candidate": False}:  # then every order ties
        for order, (_, _, single) in zip(orders, alone, strict=True):
            assert order[: single.shape[1]].tolist() == single[0].tolist()


@pytest.mark.parametrize("name", model_names())
def test_its_yaml_is_valid(name):
    card, kind = Card.of_model(name), model_type(name).config_type
    space = Space.build(kind(), "tau", card.space, {})
    assert space.dimensions
    assert space.config(space.default()) == kind()
    assert all(kind(**changes) != kind() for changes in list(variants(name))[1 : 1 + len(card.ablation)])
    paper = {key[6:]: entry(key, text) for key, text in card.preset("paper").items() if key.startswith("model.")}
    assert kind.from_values(paper) != kind()


@pytest.mark.parametrize("name", model_names())
def test_help_lists_its_true_fields(name):
    options = model_type(name).config_type.options()
    assert model_options(name) == {key: (spec.default, spec.about) for key, spec in options.items()}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", model_names())
def test_learns_on_a_gpu(name, toy_corpus):
    job = toy.job(name, toy_corpus, seed=1)
    assert execution.complete(job, Resources(gpus=1), ["test"]).error is None
    assert runs.results(job, "test").value("tau") > 0.75
