"""What every model must do, as a pytest class to inherit from.

    class TestMine(ModelContract):
        models = ["path/to/mine.py"]

It starts no Ray, and stores nothing outside pytest's temporary folder.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from math import isfinite
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest
import torch
from torch import Tensor

from cohlab.models.base import Loss, Model
from cohlab.models.loading.declared import model_options
from cohlab.models.loading.registry import model_type
from cohlab.platform.config.grammar import Choice
from cohlab.platform.config.model_yaml import ModelYaml, entry, parse_conditional_entry
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.worker import run_job
from cohlab.platform.explanation.probing import Copy, Probe
from cohlab.platform.explanation.texts import explain_text
from cohlab.platform.search.space import Space
from cohlab.platform.testing import toy
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.predictor import Predictor, export

Changes = dict[str, Any]


def ablations(name: str) -> Iterator[Changes]:
    for field, written in ModelYaml.of_model(name).ablation.items():
        levels = parse_conditional_entry(field, written)[0]
        yield from ({field: each} for each in (levels.values if isinstance(levels, Choice) else [levels]))


def variants(name: str) -> Iterator[Changes]:
    """The default, each ablation of the model's YAML, and each encoder."""
    yield {}
    yield from ablations(name)
    if encoder := model_type(name).config_type.options().get("encoder"):
        yield from ({"encoder": each} for each in encoder.choices)


class ModelContract:
    """Set `models`. The other attributes and the methods that are not tests may be overridden too."""

    models: ClassVar[Sequence[str]] = ()  # each as `model=` takes it
    settings: ClassVar[Mapping[str, Any]] = {}  # fields that suit 160 short texts; they override `toy.SMALL`
    floors: ClassVar[Mapping[str, float]] = {"tau": 0.75, "discrimination": 0.9}  # to be beaten on the toy task
    parsed: ClassVar[bool] = False  # for models that read parses: the toy texts are English, and spaCy parses them

    def texts(self, count: int, seed: int = 0, sizes: Sequence[int] = (2, 6)) -> list[list[str]]:
        """Texts of the toy task."""
        return (toy.stories if self.parsed else toy.texts)(count, seed, sizes)

    def write_corpus(self, folder: Path, cues: bool = True) -> Path:
        """Its test split is `texts(60, seed=2)`. Without `cues`, the text tells nothing of the order."""
        return toy.write_corpus(folder, cues=cues, parsed=self.parsed)

    def variants(self, name: str) -> Iterator[Changes]:
        return variants(name)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        assert self.models, f'{type(self).__name__} needs `models = ["path/to/file.py"]`.'
        if "changes" in metafunc.fixturenames:
            neural = [name for name in self.models if model_type(name).fitting == "gradient"]
            cases = [(name, each) for name in neural for each in self.variants(name)]
            metafunc.parametrize(("neural", "changes"), cases, ids=[f"{Path(a).stem}-{b}" for a, b in cases])
        elif "name" in metafunc.fixturenames:
            metafunc.parametrize("name", self.models, ids=[Path(each).stem for each in self.models], scope="class")

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def scratch_home(cls, tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("COHLAB_HOME", str(tmp_path_factory.mktemp("home")))
            yield

    @pytest.fixture(scope="class")
    @classmethod
    def job(cls, name: str, tmp_path_factory: pytest.TempPathFactory) -> Job:
        """Trained on the toy task."""
        job = toy.job(name, cls().write_corpus(tmp_path_factory.mktemp("toy") / "corpus"), **cls.settings)
        list(run_job(job, Resources()))
        return job

    @pytest.fixture(scope="class")
    @classmethod
    def saved(cls, job: Job, tmp_path_factory: pytest.TempPathFactory) -> Predictor:
        folder = tmp_path_factory.mktemp("model") / "saved"
        export(job, folder)
        return Predictor(folder)

    def test_learns_a_toy_task(self, job: Job) -> None:
        scores = outcomes.results(job, "test").metrics()
        assert {metric: scores[metric] for metric, floor in self.floors.items() if scores[metric] <= floor} == {}

    def test_learns_nothing_when_the_text_tells_nothing(self, name: str, tmp_path: Path) -> None:
        job = toy.job(name, self.write_corpus(tmp_path / "noise", cues=False), **self.settings)
        list(run_job(job, Resources()))
        assert abs(outcomes.results(job, "test").value("tau")) < 0.25

    def test_saved_model_agrees_on_raw_text(self, job: Job, saved: Predictor) -> None:
        raw = [" ".join(each) for each in self.texts(60, seed=2)]
        assert saved.evaluate(raw).metrics() == pytest.approx(outcomes.results(job, "test").metrics())

    def test_arrival_order_does_not_matter(self, saved: Predictor) -> None:
        sentences = ["Rain fell.", "The river rose.", "Roads closed.", "It was over."]  # all unknown words: ties
        for text in (sentences, self.texts(1, sizes=(4, 5))[0]):
            orderings = saved.order(permutations(text))
            assert len({tuple(each.sentences) for each in orderings}) == 1
            for given, each in zip(permutations(text), orderings, strict=True):
                assert [given[index] for index in each.order] == each.sentences

    def test_odd_texts_get_an_order_and_a_finite_score(self, saved: Predictor) -> None:
        texts = [["First"], ["zzz", "qqq"], ["Same.", "Same.", "Same."], ["", "Second w1."], ["w1 " * 200] * 30]
        for batch in (texts, *([each] for each in texts)):
            assert [sorted(each.order) for each in saved.order(batch)] == [list(range(len(each))) for each in batch]
            for text, scored in zip(batch, saved.score(batch), strict=True):
                if len(text) == 1 and saved.model.judges_only_order:
                    assert scored.score is None
                else:
                    assert scored.score is not None
                    assert isfinite(scored.score)
        assert (saved.order([""])[0].order, saved.score([""])[0].score) == ([], None)

    def test_score_does_not_grow_with_length(self, saved: Predictor) -> None:
        def mean(texts: list[list[str]]) -> float:
            return float(np.array([each.score for each in saved.score(texts)]).mean())

        short, long = mean(self.texts(20, sizes=(3, 4))), mean(self.texts(20, sizes=(5, 6)))
        reverse = mean([each[::-1] for each in self.texts(20, sizes=(3, 6))])
        assert abs(long - short) < (min(short, long) - reverse) / 2

    def test_it_can_be_explained(self, saved: Predictor) -> None:
        probe, (sentences,) = Probe(saved), self.texts(1, sizes=(3, 4))
        found = explain_text(probe, "", sentences)
        assert found.order == saved.order([sentences])[0].order
        assert all(isfinite(word.effect) for each in found.sentences for word in each.words)
        # `explain` scores the copies of a text together, and a built-in encoder then sees each sentence once.
        scores = probe.place_scores([Copy.of(sentences)] * 2, [0, 2], range(3))
        assert [scores[0, 0], scores[1, 2]] == pytest.approx([saved.score([sentences])[0].score] * 2, abs=1e-4)

    def test_every_weight_gets_a_gradient(self, neural: str, changes: Changes) -> None:
        model = toy.model(neural, **{**self.settings, **changes})
        batch, gold = for_training(toy.documents(self.texts(12), self.parsed), model.reads(model.config), 0, 0)
        model.loss(batch, gold).total.backward()
        trainable = {key: each for key, each in model.named_parameters() if each.requires_grad}
        idle = [key for key, each in trainable.items() if each.grad is None or not each.grad.any()]
        assert idle == []

    def test_a_batch_equals_its_documents_alone(self, neural: str, changes: Changes) -> None:
        model = toy.model(neural, **{**self.settings, **changes}).double().eval()
        documents = toy.documents(self.texts(6, sizes=(2, 8)), self.parsed)
        torch.set_default_dtype(torch.float64)
        try:
            loss, scores, orders, _ = _outputs(model, documents)
            alone = [_outputs(model, documents[n : n + 1]) for n in range(len(documents))]
        finally:
            torch.set_default_dtype(torch.float32)
        assert float(loss.total) == pytest.approx(sum(float(each[0].total) for each in alone))
        assert float(loss.weight) == pytest.approx(sum(float(each[0].weight) for each in alone))
        torch.testing.assert_close(scores, torch.cat([each[1] for each in alone]))
        for order, (_, _, single, every_order_ties) in zip(orders, alone, strict=True):
            assert every_order_ties or order[: single.shape[1]].tolist() == single[0].tolist()

    def test_its_yaml_is_valid(self, name: str) -> None:
        card, kind = ModelYaml.of_model(name), model_type(name).config_type
        space = Space.build(kind(), "tau", card.space, {})
        assert space.dimensions
        assert space.config(space.default()) == kind()
        assert all(kind(**changes) != kind() for changes in list(ablations(name))[: len(card.ablation)])
        for preset in card.presets.values():
            kind.from_values({key[6:]: entry(key, text) for key, text in preset.items() if key.startswith("model.")})

    def test_help_lists_its_true_fields(self, name: str) -> None:
        options = model_type(name).config_type.options()
        assert model_options(name) == {key: (spec.default, spec.about) for key, spec in options.items()}

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    def test_learns_on_a_gpu(self, name: str, tmp_path: Path) -> None:
        job = toy.job(name, self.write_corpus(tmp_path / "toy"), seed=1, **self.settings)
        assert next(run_jobs([job], Resources(gpus=1), ["test"])).error is None
        assert outcomes.results(job, "test").value("tau") > self.floors.get("tau", -1)


@torch.no_grad()
def _outputs(model: Model[Any], documents: Documents) -> tuple[Loss, Tensor, Tensor, bool]:
    """The loss, the scores of three shuffles, the predicted orders, and whether the model cannot tell orders apart."""
    batch, gold = for_training(documents, model.reads(model.config), 0, 0)
    object.__setattr__(batch, "vectors", None if batch.vectors is None else batch.vectors.double())
    encoded = model.encode(batch)
    many = model.score(batch, encoded, batch.shuffles(6, 12))
    ties = bool(many.max() - many.min() < 1e-12)
    return model.loss(batch, gold), model.score(batch, encoded, batch.shuffles(5, 3)), model.order(batch, encoded), ties
