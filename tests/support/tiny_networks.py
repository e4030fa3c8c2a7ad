"""Tiny Hugging Face networks over the toy vocabulary, which stand in for the defaults that would be downloaded."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from cohlab.platform.testing import toy

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *toy.VOCABULARY]
POSITIONS = 64
_FOLDER = TemporaryDirectory()


def settings(name):
    """The fields that keep a built-in model from downloading anything."""
    if name == "lm":
        return {"pretrained": saved("gpt2")}
    if name == "contrastive":
        return {"pretrained": saved("bert"), "frozen_share": 0.0, "pretrained_rate": 3e-3, "learning_rate": 0.01}
    return {}


@cache
def saved(kind, knows_the_toy_task=False):
    """The folder of a network whose first weights are the same in every version of the library."""
    import transformers

    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 32,
    }
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(WORDS), max_position_embeddings=POSITIONS, bos_token_id=2, eos_token_id=3, **sizes
    )
    tokenizer = transformers.BertTokenizer(vocab={word: row for row, word in enumerate(WORDS)})
    with torch.random.fork_rng():
        network = (transformers.AutoModelForCausalLM if kind == "gpt2" else transformers.AutoModel).from_config(config)
    random = np.random.default_rng(0)
    for name, weight in sorted(network.named_parameters()):
        if weight.dim() > 1:
            spread = 0.02 if "position" in name or "wpe" in name else 0.2
            weight.data.copy_(torch.from_numpy(random.normal(0, spread, weight.shape).astype(np.float32)))
    if knows_the_toy_task:
        _learn_the_toy_task(network.eval(), tokenizer)
    folder = Path(_FOLDER.name) / f"{kind}-{knows_the_toy_task}"
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@torch.enable_grad()
def _learn_the_toy_task(network, tokenizer):
    texts = [" ".join(text) for text in toy.texts(512, seed=9, sizes=(3, 6))]
    ids = tokenizer(texts, padding=True, return_tensors="pt")["input_ids"]
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for rows in ids.split(16) * 8:
        optimizer.zero_grad()
        network(input_ids=rows, labels=rows.masked_fill(rows == 0, -100)).loss.backward()
        optimizer.step()
