"""The manual's pair model keeps the contract, on a tiny encoder with random weights."""

from pathlib import Path

import pytest
import torch
import transformers

from cohlab.platform.testing import toy
from cohlab.platform.testing.contract import ModelContract

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "precedes.py"
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *toy.VOCABULARY]


class TestPrecedes(ModelContract):
    models = (str(EXAMPLE),)

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def tiny_encoder(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("encoder")
        torch.manual_seed(0)
        config = transformers.BertConfig(
            vocab_size=len(WORDS), hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2
        )
        transformers.BertModel(config).save_pretrained(folder)
        transformers.BertTokenizer(vocab={word: row for row, word in enumerate(WORDS)}).save_pretrained(folder)
        cls.settings = {"pretrained": str(folder), "encoder_rate": 0.01}


def test_the_manual_shows_the_example_as_it_is():
    assert f"```python\n{EXAMPLE.read_text()}```" in (ROOT / "docs" / "own-model.md").read_text()
