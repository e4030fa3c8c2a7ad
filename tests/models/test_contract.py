"""Every built-in model keeps the contract. One that needs other settings or another toy task gets a class here."""

import pytest

from cohlab.models.registry import model_names, model_type
from cohlab.platform.search.card import Card, entry
from cohlab.platform.testing.contract import ModelContract


class TestBuiltIn(ModelContract):
    models = model_names()


@pytest.mark.parametrize("name", [name for name in model_names() if "paper" in Card.of_model(name).presets])
def test_the_papers_preset_is_not_the_default(name):
    preset, kind = Card.of_model(name).preset("paper"), model_type(name).config_type
    paper = {key[6:]: entry(key, text) for key, text in preset.items() if key.startswith("model.")}
    assert kind.from_values(paper) != kind()
