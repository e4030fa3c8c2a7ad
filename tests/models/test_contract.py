"""Every built-in model keeps the contract. One that needs other settings or another toy task gets a class here."""

from importlib.util import find_spec

import numpy as np
import pytest
import tiny_networks

from cohlab.models.loading.registry import model_names, model_type
from cohlab.platform.config.model_yaml import ModelYaml, entry
from cohlab.platform.corpus.text import parser
from cohlab.platform.testing import toy
from cohlab.platform.testing.contract import ModelContract

PARSING = [name for name in model_names() if "parses" in model_type(name).reads(model_type(name).config_type())]
PRETRAINED = ["contrastive", "lm"]
TUNED_IN_THE_PAPER = {"hmm", "hmm_content"}  # so their presets hold our own tuning, which is the default


class TestBuiltIn(ModelContract):
    models = tuple(name for name in model_names() if name not in PARSING + PRETRAINED)


class TestContrastive(ModelContract):
    models = ("contrastive",)

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def tiny_encoder(cls):
        cls.settings = tiny_networks.settings("contrastive") | {
            "epochs": 6,
            "batch_size": 8,
            "passage_size": 5,
            "pretrained_rate": 0.01,
        }


class TestLanguageModel(ModelContract):
    """It trains nothing, so it is given a network that has learnt the toy task."""

    models = ("lm",)
    test_every_weight_gets_a_gradient = test_a_batch_equals_its_documents_alone = None  # these are for neural models

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def tiny_network(cls):
        cls.settings = {"pretrained": tiny_networks.saved("gpt2", knows_the_toy_task=True)}


@pytest.mark.skipif(not find_spec(parser.MODEL), reason="needs spaCy's English model")
class TestParsing(ModelContract):
    models = tuple(name for name in PARSING if name != "graph")
    parsed = True


class TestGraph(TestParsing):
    """It cannot tell a text from its reversal, so its tau is chance, and it is held to finding one or the other."""

    models = ("graph",)
    floors = {"discrimination": 0.85}  # noqa: RUF012
    test_every_weight_gets_a_gradient = test_a_batch_equals_its_documents_alone = None  # these are for neural models

    def test_finds_the_chain_of_entities(self, saved):
        texts = self.texts(20, sizes=(4, 6))  # short enough for the beam to hold both ends of the chain
        assert all(each.sentences in (text, text[::-1]) for each, text in zip(saved.order(texts), texts, strict=True))

    def test_score_does_not_grow_with_length(self, saved):
        short, long, shuffled = (
            np.mean([each.score for each in saved.score(toy.stories(20, sizes=(size, size + 1), cues=cues))])
            for size, cues in ((4, True), (7, True), (7, False))
        )
        assert abs(long - short) < (long - shuffled) / 2


@pytest.mark.parametrize("name", [name for name in model_names() if "paper" in ModelYaml.of_model(name).presets])
def test_the_papers_preset_is_not_the_default(name):
    preset, kind = ModelYaml.of_model(name).preset("paper"), model_type(name).config_type
    paper = {key[6:]: entry(key, text) for key, text in preset.items() if key.startswith("model.")}
    assert (kind.from_values(paper) == kind()) == (name in TUNED_IN_THE_PAPER)
