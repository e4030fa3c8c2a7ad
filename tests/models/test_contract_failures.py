"""The contract fails a broken model, and says what it expected and the likely cause."""

import inspect

import pytest

from cohlab.models.loading import plugins
from cohlab.platform.testing import contract, toy

MODEL = """
from dataclasses import dataclass

import torch

from cohlab.models.base import GradientConfig, Loss
from cohlab.models.config import option
from cohlab.models.parts.regression import Regressor


@dataclass(frozen=True, kw_only=True)
class MineConfig(GradientConfig):
    width: int = option(4, "a field to search and to ablate", low=1)


class Sound(Regressor):
    config_type = MineConfig

    def __init__(self, config, lexicon):
        super().__init__(config, lexicon)
        self.words = torch.nn.EmbeddingBag(len(lexicon.vocabulary), 1, mode="sum")
        torch.nn.init.normal_(self.words.weight, std=0.01)

    def encode(self, batch):
        return self.words(batch.tokens, batch.lengths.cumsum(0) - batch.lengths)[:, 0]


class Mine(Sound):
    pass
"""
YAML = "space: {width: [2, 4]}\nablation: {width: [1, 2, 3]}\npresets: {wide: {model.width: 8}}\n"

ENCODE = "def encode(self, batch): return "
SCORE = "def score(self, batch, encoded, orders): return super().score(batch, encoded, orders)"
INIT = "def __init__(self, config, lexicon): super().__init__(config, lexicon); "
NOISY = ENCODE + "super().encode(batch) + torch.randn(len(batch.lengths))"
BATCHES = "a_batch_equals_its_documents_alone"
BROKEN_MODELS = {
    "reversed score": (SCORE + " * -1", "learns_a_toy_task", "discrimination above 0.9", "sign of `score`"),
    "undeclared text": (ENCODE + "len(batch.text)", "learns_a_toy_task", "trains", "`reads` does not name"),
    "noise once saved": (NOISY, "saved_model_agrees_on_raw_text", "repeats the test metrics", "samples in eval mode"),
    "noise in orders": (NOISY, "arrival_order_does_not_matter", "the same order", "batch.random"),
    "noise in explain": (NOISY, "it_can_be_explained", "(`explain` finds|two copies)", "(samples|other documents)"),
    "summed score": (SCORE + " * batch.sizes[:, None] ** 3", "score_does_not_grow_with_length", "3 and of 5", "divide"),
    "length limit": (
        ENCODE + "super().encode(batch) + torch.zeros(20)[batch.cells[1]]",
        "odd_texts_get_an_order_and_a_finite_score",
        "30 long sentences",
        "greatest number of sentences",
    ),
    "unused layer": (
        INIT + "self.spare = torch.nn.Linear(1, 1)",
        "every_weight_gets_a_gradient",
        "gets a gradient.*spare.weight",
        "built but not used",
    ),
    "mean loss": (
        "def loss(self, batch, gold): total, weight = super().loss(batch, gold); return Loss(total / weight, weight)",
        BATCHES,
        "Loss.total is the sum",
        "a mean, not a sum",
    ),
    "named dtype": (
        ENCODE + "super().encode(batch).float()[:, None] @ torch.ones(1)",
        BATCHES,
        "double precision",
        r"\.float\(\)",
    ),
    "padded length": (SCORE + " / len(batch.places)", BATCHES, "scores the same", "padding is counted"),
    "sorted padding": (
        "def order(self, batch, encoded): return batch.by_document(encoded).argsort(1)",
        BATCHES,
        "same order in a batch",
        "sorts the padding",
    ),
}


@pytest.fixture
def run_contract(tmp_path, toy_corpus, home):
    """Return a function that runs one test of the contract on the model, with the fixtures that pytest would give."""

    def run(test_name, source=MODEL, yaml=YAML):
        file = tmp_path / "mine.py"
        file.write_text(source)
        file.with_suffix(".yaml").write_text(yaml)
        test = getattr(contract.ModelContract(), f"test_{test_name}")
        needed = inspect.signature(test).parameters
        fixtures = {"name": str(file), "neural": str(file), "changes": {}}
        if "job" in needed or "saved" in needed:
            fixtures["job"] = contract._train(toy.job(str(file), toy_corpus, epochs=3))
        if "saved" in needed:
            fixtures["saved"] = contract._save_and_load(fixtures["job"], tmp_path / test_name)
        test(*(fixtures[name] for name in needed))

    yield run
    plugins.forget()


def explaining(expected, cause):
    return pytest.raises(AssertionError, match=f"(?s)^Expected: .*{expected}.*Likely cause: .*{cause}")


@pytest.mark.parametrize(("method", "test_name", "expected", "cause"), BROKEN_MODELS.values(), ids=BROKEN_MODELS)
def test_a_broken_model_is_told_the_cause(run_contract, method, test_name, expected, cause):
    with explaining(expected, cause):
        run_contract(test_name, MODEL.replace("pass", method))


def test_the_model_passes_those_tests_until_it_is_broken(run_contract):
    for test_name in sorted({test_name for _, test_name, _, _ in BROKEN_MODELS.values()}):
        run_contract(test_name)
    run_contract("its_yaml_is_valid")
    run_contract("help_lists_its_true_fields")


@pytest.mark.parametrize(
    ("old", "new", "expected", "cause"),
    [
        ("[1, 2, 3]", "[1, 2, 4]", "differs from the default", "remove it"),
        ("[1, 2, 3]", "[1, 2, 0]", "ablation {'width': 0} fits", "outside its `low`"),
        ("[2, 4]", "4", "something to search", "list or an interval"),
        ("model.width", "model.wdith", "preset wide fits", "misspelt"),
    ],
)
def test_a_wrong_yaml_is_told_the_cause_down_to_its_last_level(run_contract, old, new, expected, cause):
    with explaining(expected, cause):
        run_contract("its_yaml_is_valid", yaml=YAML.replace(old, new))


def test_a_field_that_help_cannot_see_is_named(run_contract):
    hidden = MODEL.replace("    width: int", "    if True:\n        depth: int = 1\n    width: int")
    with explaining("`--help` lists.*depth", "without running it"):
        run_contract("help_lists_its_true_fields", hidden)
