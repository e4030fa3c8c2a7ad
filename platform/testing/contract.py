"""What every model must do, as a pytest class to inherit from.

    class TestMine(ModelContract):
        models = ["path/to/mine.py"]

It starts no Ray, and stores nothing outside pytest's temporary folder. Each failure says what was expected, what
happened, and the likely cause.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import permutations
from math import isfinite
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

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
from cohlab.platform.explanation.probe import Copy, Probe
from cohlab.platform.explanation.texts import explain_text
from cohlab.platform.search.space import Space
from cohlab.platform.testing import toy
from cohlab.platform.trained.predictor import Predictor, save_predictor
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

Changes = dict[str, Any]  # fields of a config, with their new values

CHANCE_TAU = 0.25  # a model that knows nothing stays this near to 0 on the 60 test texts
ODD_TEXTS = {
    "one sentence": ["First"],
    "unknown words": ["zzz", "qqq"],
    "repeated sentences": ["Same.", "Same.", "Same."],
    "a blank sentence": ["", "Second w1."],
    "30 long sentences": ["w1 " * 200] * 30,
}
WRONG_INPUT_OR_SHAPE = (
    "`reads` does not name all that the model uses, so batch.text, batch.vectors or batch.parses is None; "
    "or a tensor has the wrong shape. The traceback above shows the line."
)


def ablations(name: str) -> Iterator[Changes]:
    """Yield every level of every ablation factor in a model's YAML."""
    for field, written in ModelYaml.of_model(name).ablation.items():
        parsed, _ = parse_conditional_entry(field, written)
        for level in parsed.values if isinstance(parsed, Choice) else [parsed]:
            yield {field: level}


def variants(name: str) -> Iterator[Changes]:
    """Yield the default, each ablation in the model's YAML, and each choice of its `encoder` field."""
    yield {}
    yield from ablations(name)
    if encoder := model_type(name).config_type.options().get("encoder"):
        for choice in encoder.choices:
            yield {"encoder": choice}


class ModelContract:
    """The tests that every model passes.

    Set `models`. The other attributes, and the methods that are not tests, may be overridden too.
    """

    models: ClassVar[Sequence[str]] = ()  # each as `model=` takes it
    settings: ClassVar[Mapping[str, Any]] = {}  # fields that suit 160 short texts; they override `toy.SMALL`
    floors: ClassVar[Mapping[str, float]] = {"tau": 0.75, "discrimination": 0.9}  # to be beaten on the toy task
    parsed: ClassVar[bool] = False  # for models that read parses: the toy texts are English, and spaCy parses them

    def texts(self, count: int, seed: int = 0, sizes: Sequence[int] = (2, 6)) -> list[list[str]]:
        """Return texts of the toy task, with at least `sizes[0]` sentences and fewer than `sizes[1]`."""
        generate = toy.stories if self.parsed else toy.texts
        return generate(count, seed, sizes)

    def write_corpus(self, folder: Path, cues: bool = True) -> Path:
        """Write a corpus whose test split is `texts(60, seed=2)`. Without `cues`, its text hides the order."""
        return toy.write_corpus(folder, cues=cues, parsed=self.parsed)

    def variants(self, name: str) -> Iterator[Changes]:
        """Yield the configurations in which gradients and batches are tested."""
        return variants(name)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """Run a test that takes `name` for each model, and one that takes `changes` for each neural variant."""
        assert self.models, f'{type(self).__name__} needs `models = ["path/to/file.py"]`.'
        if "changes" in metafunc.fixturenames:
            neural = [name for name in self.models if model_type(name).fitting == "gradient"]
            cases = [(name, changes) for name in neural for changes in self.variants(name)]
            labels = [f"{Path(name).stem}-{changes}" for name, changes in cases]
            metafunc.parametrize(("neural", "changes"), cases, ids=labels)
        elif "name" in metafunc.fixturenames:
            metafunc.parametrize("name", self.models, ids=[Path(name).stem for name in self.models], scope="class")

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def scratch_home(cls, tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
        """Keep all that the tests store out of the user's home."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("COHLAB_HOME", str(tmp_path_factory.mktemp("home")))
            yield

    @pytest.fixture(scope="class")
    @classmethod
    def job(cls, name: str, tmp_path_factory: pytest.TempPathFactory) -> Job:
        """Return a job of the model, trained on the toy task."""
        corpus = cls().write_corpus(tmp_path_factory.mktemp("toy") / "corpus")
        return _train(toy.job(name, corpus, **cls.settings))

    @pytest.fixture(scope="class")
    @classmethod
    def saved(cls, job: Job, tmp_path_factory: pytest.TempPathFactory) -> Predictor:
        """Return that job's model, saved and loaded again."""
        return _save_and_load(job, tmp_path_factory.mktemp("model") / "saved")

    def test_learns_a_toy_task(self, job: Job) -> None:
        scores = outcomes.results(job, "test").metrics()
        for metric, floor in self.floors.items():
            assert scores[metric] > floor, _failure(
                f"{metric} above {floor} on a task in which one word of each sentence tells its place",
                got=f"{metric} = {scores[metric]:.3f}",
                cause="below chance, the sign of `score` or the direction of `order` is reversed. Near chance, `gold` "
                "is taken for positions: it lists sentences, and gold.argsort(1) gives positions. Otherwise the "
                "model needs more `epochs` or another `learning_rate`: give them in `settings`.",
            )

    def test_learns_nothing_when_the_text_tells_nothing(self, name: str, tmp_path: Path) -> None:
        job = _train(toy.job(name, self.write_corpus(tmp_path / "noise", cues=False), **self.settings))
        tau = outcomes.results(job, "test").value("tau")
        assert abs(tau) < CHANCE_TAU, _failure(
            f"tau within {CHANCE_TAU} of 0 on texts that tell nothing of their order",
            got=f"tau = {tau:.3f}",
            cause="the true order leaks to the model, or the corpus of write_corpus(cues=False) still has cues.",
        )

    def test_saved_model_agrees_on_raw_text(self, job: Job, saved: Predictor) -> None:
        raw_texts = [" ".join(sentences) for sentences in self.texts(60, seed=2)]
        in_training, once_saved = outcomes.results(job, "test").metrics(), saved.evaluate(raw_texts).metrics()
        assert once_saved == pytest.approx(in_training), _failure(
            f"the saved model repeats the test metrics of training, {in_training}",
            got=once_saved,
            cause="something that is learnt or drawn at random is not in the state_dict (make it a parameter or a "
            "buffer), or the model still samples in eval mode.",
        )

    def test_arrival_order_does_not_matter(self, saved: Predictor) -> None:
        unknown_words = ["Rain fell.", "The river rose.", "Roads closed.", "It was over."]  # so the scores tie
        for text in (unknown_words, self.texts(1, sizes=(4, 5))[0]):
            orderings = saved.order(permutations(text))
            answers = {tuple(ordering.sentences) for ordering in orderings}
            assert len(answers) == 1, _failure(
                "the same order for the same sentences, however they are shuffled",
                got=f"{len(answers)} different orders of {text}",
                cause="the model samples in eval mode (use batch.random, not torch.rand), or a document's result "
                "depends on its place in the batch.",
            )
            for given, ordering in zip(permutations(text), orderings, strict=True):
                assert [given[index] for index in ordering.order] == ordering.sentences, _failure(
                    "an order whose indices name its sentences",
                    got=f"{ordering.order} for {ordering.sentences}",
                    cause="`order` returns a row that is not a permutation.",
                )

    def test_odd_texts_get_an_order_and_a_finite_score(self, saved: Predictor) -> None:
        for label, text in ODD_TEXTS.items():
            _check_orders_and_scores(saved, {label: text})
        _check_orders_and_scores(saved, ODD_TEXTS)
        order, score = saved.order([""])[0].order, saved.score([""])[0].score
        assert (order, score) == ([], None), _failure(
            "an empty order and no score for an empty text",
            got=f"{order} and {score}",
            cause="a fault in cohlab, which should never show the model an empty text.",
        )

    def test_score_does_not_grow_with_length(self, saved: Predictor) -> None:
        def mean_score(texts: list[list[str]]) -> float:
            return float(np.array([scored.score for scored in saved.score(texts)]).mean())

        short = mean_score(self.texts(20, sizes=(3, 4)))
        long = mean_score(self.texts(20, sizes=(5, 6)))
        backwards = mean_score([text[::-1] for text in self.texts(20, sizes=(3, 6))])
        assert abs(long - short) < (min(short, long) - backwards) / 2, _failure(
            "coherent texts of 3 and of 5 sentences differ by less than half of their lead over reversed texts",
            got=f"mean scores of {short:.3g} for 3 sentences, {long:.3g} for 5, and {backwards:.3g} reversed",
            cause="`score` is a sum over sentences or pairs: divide it by their number. If reversed texts score as "
            "high as the others, the model has not learnt the task, or the sign of `score` is reversed.",
        )

    def test_it_can_be_explained(self, saved: Predictor) -> None:
        (sentences,) = self.texts(1, sizes=(3, 4))
        probe = Probe(saved)
        with _expecting("`explain` runs", cause="the model fails on a sentence from which a word has been removed."):
            explanation = explain_text(probe, "", sentences)
        order = saved.order([sentences])[0].order
        assert explanation.order == order, _failure(
            f"`explain` finds the order that `order` does, {order}",
            got=explanation.order,
            cause="the model samples in eval mode, or keeps state from one call to the next.",
        )
        effects = [word.effect for sentence in explanation.sentences for word in sentence.words]
        assert all(map(isfinite, effects)), _failure(
            "every word has a finite effect",
            got=effects,
            cause="`score` divides by zero, or takes the logarithm of zero, once a word has been removed.",
        )
        # `explain` scores the copies of a text together, and a built-in encoder then sees each sentence once.
        by_place = probe.place_scores([Copy.of(sentences)] * 2, [0, 2], range(3))
        unmoved, score = [by_place[0, 0], by_place[1, 2]], saved.score([sentences])[0].score
        assert unmoved == pytest.approx([score, score], abs=1e-4), _failure(
            f"two copies of a text in one batch each get its score, {score}",
            got=unmoved,
            cause="a score depends on the other documents of the batch, or on the other orders that are scored with "
            "it; or an Encoder whose vectors depend on other sentences lacks `alone = False`.",
        )

    def test_every_weight_gets_a_gradient(self, neural: str, changes: Changes) -> None:
        documents = toy.documents(self.texts(12), self.parsed)
        with _expecting("`loss` returns a Loss whose total can be differentiated", cause=WRONG_INPUT_OR_SHAPE):
            model = toy.model(neural, **{**self.settings, **changes})
            batch, gold = for_training(documents, model.reads(model.config), 0, 0)
            model.loss(batch, gold).total.backward()
        trainable = {key: weight for key, weight in model.named_parameters() if weight.requires_grad}
        unused = [key for key, weight in trainable.items() if weight.grad is None or not weight.grad.any()]
        assert not unused, _failure(
            "every trainable weight gets a gradient, as training on several workers requires",
            got=f"none for {', '.join(unused)}",
            cause="a layer is built but not used in this configuration, is detached, or cancels out, as a bias does "
            "before a softmax. Do not build it, or freeze it with requires_grad_(False).",
        )

    def test_a_batch_equals_its_documents_alone(self, neural: str, changes: Changes) -> None:
        """Compare in double precision, where a difference is a fault and not rounding."""
        documents = toy.documents(self.texts(6, sizes=(2, 8)), self.parsed)
        with _expecting(
            "the model runs in double precision, on a batch and on single documents",
            cause="if the error is about Float and Double, the model names a dtype, as in .float(): use "
            f".to(other.dtype). Otherwise {WRONG_INPUT_OR_SHAPE}",
        ):
            model = toy.model(neural, **{**self.settings, **changes}).double().eval()
            together = _outputs(model, documents)
            alone = [_outputs(model, documents[row : row + 1]) for row in range(len(documents))]
        mixing = "padding is counted (see batch.mask), or a mean, softmax or attention runs over other documents"
        for part in Loss._fields:
            of_batch = float(getattr(together.loss, part))
            summed = sum(float(getattr(single.loss, part)) for single in alone)
            assert of_batch == pytest.approx(summed), _failure(
                f"a batch's Loss.{part} is the sum of its documents', {summed:.9g}",
                got=f"{of_batch:.9g}",
                cause=f"Loss.{part} is a mean, not a sum; {mixing}; or the model samples without batch.random.",
            )
        torch.testing.assert_close(
            together.scores,
            torch.cat([single.scores for single in alone]),
            msg=lambda difference: _failure("a document scores the same in a batch as alone", difference, f"{mixing}."),
        )
        for padded_order, single in zip(together.orders.tolist(), alone, strict=True):
            (order,) = single.orders.tolist()
            assert single.all_orders_tie or padded_order[: len(order)] == order, _failure(
                f"a document gets the same order in a batch as alone, {order}",
                got=padded_order,
                cause="`order` sorts the padding among the sentences, where it must come last (see batch.mask).",
            )

    def test_its_yaml_is_valid(self, name: str) -> None:
        config_type = model_type(name).config_type
        default = config_type()
        misfit = "a field is misspelt, or a value is not of its field's type or lies outside its `low` and `high`."
        with _expecting("a YAML beside the model whose `space` fits its config", cause=misfit):
            model_yaml = ModelYaml.of_model(name)
            space = Space.build(default, "tau", model_yaml.space, {})
        assert space.dimensions, _failure(
            "a `space` with something to search",
            got="no field with several values",
            cause="the YAML has no `space`, or gives each field one value. Write a list or an interval.",
        )
        first_trial = space.config(space.default())
        assert first_trial == default, _failure(
            f"a `space` that holds the default configuration, {default}",
            got=first_trial,
            cause="a list or an interval leaves out its field's default.",
        )
        for changes in ablations(name):
            with _expecting(f"the ablation {changes} fits the config", cause=misfit):
                ablated = config_type(**changes)
            assert ablated != default, _failure(
                "every level of `ablation` differs from the default",
                got=f"{changes}, which is the default",
                cause="the default is listed among the levels. `ablate` runs it anyway, so remove it.",
            )
        for preset_name, preset in model_yaml.presets.items():
            with _expecting(f"the preset {preset_name} fits the config", cause=misfit):
                fields = {key: entry(key, text) for key, text in preset.items() if key.startswith("model.")}
                config_type.from_values({key.removeprefix("model."): value for key, value in fields.items()})

    def test_help_lists_its_true_fields(self, name: str) -> None:
        options = model_type(name).config_type.options()
        true_fields = {field: (option.default, option.about) for field, option in options.items()}
        listed = model_options(name)
        wrong = sorted(field for field in true_fields | listed if true_fields.get(field) != listed.get(field))
        assert not wrong, _failure(
            "`--help` lists each field with its true default and description",
            got=f"a difference in {', '.join(wrong)}",
            cause="`--help` reads the source without running it. Declare each field once in the class body, as "
            '`name: type = option(default, "description")`, and give no two config classes the same name.',
        )

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    def test_learns_on_a_gpu(self, name: str, tmp_path: Path) -> None:
        job = toy.job(name, self.write_corpus(tmp_path / "toy"), seed=1, **self.settings)
        error = next(run_jobs([job], Resources(gpus=1), ["test"])).error
        assert error is None, _failure(
            "the model trains on a GPU",
            got=error,
            cause="a tensor is made without device=batch.device, or is neither a parameter nor a buffer.",
        )
        tau, floor = outcomes.results(job, "test").value("tau"), self.floors.get("tau", -1)
        assert tau > floor, _failure(
            f"tau above {floor} on a GPU, with another seed",
            got=f"tau = {tau:.3f}",
            cause="the model learns the toy task only with some seeds. Give it more `epochs` in `settings`.",
        )


def _failure(expected: str, got: object, cause: str) -> str:
    return f"Expected: {expected}.\nGot: {got}\nLikely cause: {cause}"


@contextmanager
def _expecting(expected: str, cause: str) -> Iterator[None]:
    """Turn an error within the block into a failure that explains it. Its traceback is still shown."""
    try:
        yield
    except Exception as error:
        raise AssertionError(_failure(expected, f"{type(error).__name__}: {error}", cause)) from error


def _train(job: Job) -> Job:
    with _expecting("the model trains on the toy corpus, then scores and orders it", cause=WRONG_INPUT_OR_SHAPE):
        list(run_job(job, Resources()))
    return job


def _save_and_load(job: Job, folder: Path) -> Predictor:
    with _expecting(
        "the trained model can be saved and loaded",
        cause="__init__ does not build the same state_dict, with the same shapes, that training leaves behind.",
    ):
        save_predictor(job, folder)
        return Predictor(folder)


def _check_orders_and_scores(saved: Predictor, texts: Mapping[str, list[str]]) -> None:
    """Check that each of the labelled `texts`, given in one call, gets a permutation and a finite score."""
    with _expecting(
        f"the model can order and score texts with {', '.join(texts)}",
        cause="it assumes a least or a greatest number of sentences or words, or that some word is known.",
    ):
        orderings, scores = saved.order(list(texts.values())), saved.score(list(texts.values()))
    for (label, text), ordering, scored in zip(texts.items(), orderings, scores, strict=True):
        assert sorted(ordering.order) == list(range(len(text))), _failure(
            f"an order that names each sentence once, for a text with {label}",
            got=ordering.order,
            cause="`order` repeats a sentence when scores tie, or sorts the padding among the sentences.",
        )
        if len(text) == 1 and saved.model.judges_only_order:
            assert scored.score is None, _failure(
                "no score for one sentence, since judges_only_order is true",
                got=scored.score,
                cause="a fault in cohlab, which should withhold that score.",
            )
        else:
            is_finite = scored.score is not None and isfinite(scored.score)
            assert is_finite, _failure(
                f"a finite score for a text with {label}",
                got=scored.score,
                cause="a division by a count, norm or spread that is zero here. Clamp the divisor.",
            )


class _Outputs(NamedTuple):
    """What a model makes of a batch."""

    loss: Loss
    scores: Tensor  # [D, 3] of three shuffles
    orders: Tensor  # [D, N] predicted
    all_orders_tie: bool  # then rounding decides the predicted order


@torch.no_grad()
def _outputs(model: Model[Any], documents: Documents) -> _Outputs:
    """Run a model whose weights are doubles, with doubles as torch's default type."""
    usual_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        batch, gold = for_training(documents, model.reads(model.config), 0, 0)
        if batch.vectors is not None:
            batch = replace(batch, vectors=batch.vectors.double())
        encoded = model.encode(batch)
        many_scores = model.score(batch, encoded, batch.shuffles(stream=6, count=12))
        return _Outputs(
            loss=model.loss(batch, gold),
            scores=model.score(batch, encoded, batch.shuffles(stream=5, count=3)),
            orders=model.order(batch, encoded),
            all_orders_tie=bool(many_scores.max() - many_scores.min() < 1e-12),
        )
    finally:
        torch.set_default_dtype(usual_dtype)
