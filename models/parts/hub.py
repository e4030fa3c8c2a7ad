"""Hugging Face models, named as NAME, NAME@REVISION or a folder. The library loads only here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import blake2b, file_digest
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError


def _parts(named: str) -> tuple[str, str | None]:
    if os.path.isdir(named) or "@" not in named:
        return named, None
    name, _, revision = named.rpartition("@")
    return name, None if os.path.isdir(name) else revision


@contextmanager
def _loading(named: str) -> Iterator[None]:
    if find_spec("transformers") is None:
        raise UserError(f"{named} needs Hugging Face's library: pip install '.[hf]' in the checkout.")
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{named} is no Hugging Face model that loads: {cause}") from error


def pinned(named: str) -> str:
    """NAME@COMMIT for what `named` stands for today, or FOLDER@HASH of its files. No weights are loaded."""
    name, revision = _parts(named)
    files = sorted(each for each in Path(name).glob("[!.]*") if each.is_file())
    return _pinned(name, revision, tuple((each, each.stat().st_mtime_ns) for each in files))


@cache
def _pinned(name: str, revision: str | None, files: tuple[tuple[Path, int], ...]) -> str:
    with _loading(f"{name}@{revision}" if revision else name):
        from transformers import AutoConfig
        from transformers.utils.hub import cached_file

        AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        if not files:
            return f"{name}@{Path(str(cached_file(name, 'config.json', revision=revision))).parent.name}"
        found = blake2b(digest_size=8)
        for path, _ in files:
            with path.open("rb") as stream:
                found.update(file_digest(stream, "blake2b").digest())
        return f"{name}@{found.hexdigest()}"


def unpinned(named: str) -> str:
    return _parts(named)[0]


def load(named: str) -> tuple[Any, Any]:
    """The tokenizer, and in single precision the network, or its encoder if it has a decoder too."""
    name, revision = _parts(named)
    with _loading(named):
        from transformers import AutoModel, AutoTokenizer

        common: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        tokenizer = AutoTokenizer.from_pretrained(name, padding_side="right", **common)
        network = AutoModel.from_pretrained(name, **common)
    return tokenizer, (network.get_encoder() if network.config.is_encoder_decoder else network).float()


def is_causal(network: Any) -> bool:
    """Whether a piece sees only those before it, as in a language model. It is tried, since few configs say."""
    import torch

    training, ids = network.training, torch.tensor([[1, 2, 3], [1, 4, 5]], device=network.device)
    with torch.no_grad():
        first = network.eval()(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state[:, 0]
    network.train(training)
    return bool(torch.allclose(first[0], first[1], rtol=0, atol=1e-6 * float(first.abs().max())))
