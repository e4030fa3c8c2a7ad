"""Hugging Face models, named as NAME, NAME@REVISION or a folder. The library loads only here."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError
from cohlab.models.loading.file_contents import TrackedFile
from cohlab.models.loading.file_hooks import tracked_path
from cohlab.models.parts import heartbeat

FOLDER_HASH = re.compile(r"[0-9a-f]{16}")  # a commit has 40 digits


def _parts(named: str) -> tuple[str, str | None]:
    """Split NAME@REVISION. The revision is None if there is none."""
    if os.path.isdir(named) or "@" not in named:
        return named, None
    name, _, revision = named.rpartition("@")
    return name, revision


@contextmanager
def _loading(named: str) -> Iterator[None]:
    """Silence the library within the block, and turn its failure to load `named` into a `UserError`."""
    if find_spec("transformers") is None:
        raise UserError(f"{named} needs Hugging Face's library: pip install '.[hf]' in the checkout.")
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        if _is_offline(error):
            raise UserError(
                f"{named} is not on this machine, and the Hugging Face hub cannot be reached. Connect to the "
                "network with HF_HUB_OFFLINE unset, or name a folder that holds a copy of the model."
            ) from error
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{named} is no Hugging Face model that loads: {cause}") from error


def _is_offline(error: BaseException | None) -> bool:
    """Return whether the error comes from a file that is not in the cache and could not be asked for."""
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled

    causes = []
    while error:
        causes.append(error)
        error = error.__cause__ or error.__context__
    hub_answered = any(isinstance(cause, HfHubHTTPError) for cause in causes)
    lacks_copy = any(isinstance(cause, LocalEntryNotFoundError | OfflineModeIsEnabled) for cause in causes)
    return lacks_copy and not hub_answered


def pinned(named: str) -> str:
    """Return NAME@COMMIT for what `named` stands for today, or FOLDER@HASH of its files. No weights are loaded."""
    name, revision = _parts(named)
    if folder := folder_of(named):
        _check_loads(str(folder.locate()), folder.hash)
        return f"{folder.path}@{folder.hash}"
    return _pinned(name, revision)


def folder_of(named: str) -> TrackedFile | None:
    """Return the content that FOLDER@HASH names or that FOLDER has now, or None for a model on the Hub."""
    name, revision = _parts(named)
    if revision and FOLDER_HASH.fullmatch(revision):
        return TrackedFile(name, revision, "encoder")
    return TrackedFile.read(name, "encoder") if os.path.isdir(name) else None


@cache
def _check_loads(folder: str, content_hash: str) -> None:
    """Refuse a folder that holds no model. The hash is there to key the cache."""
    with _loading(folder):
        from transformers import AutoConfig

        AutoConfig.from_pretrained(folder, trust_remote_code=False)


@cache
def _pinned(name: str, revision: str | None) -> str:
    with _loading(f"{name}@{revision}" if revision else name):
        from transformers import AutoConfig
        from transformers.utils.hub import cached_file

        AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        config_file = Path(str(cached_file(name, "config.json", revision=revision)))
        return f"{name}@{config_file.parent.name}"  # the cache names its folders by commit


def unpinned(named: str) -> str:
    """Return the name or folder without its revision."""
    return _parts(named)[0]


def load(named: str) -> tuple[Any, Any]:
    """Return the tokenizer and the network in single precision. Of an encoder-decoder, only the encoder."""
    tokenizer, network, _ = _load(named, "AutoModel")
    return tokenizer, network.get_encoder() if network.config.is_encoder_decoder else network


def load_language_model(named: str) -> tuple[Any, Any]:
    """Return the tokenizer and, in single precision, a network that predicts each next word piece."""
    tokenizer, network, missing_weights = _load(named, "AutoModelForCausalLM")
    if missing_weights or not is_causal(network.base_model):
        raise UserError(
            f"{unpinned(named)} is no causal language model. Name one that predicts the next word, "
            "such as distilbert/distilgpt2."
        )
    return tokenizer, network


@heartbeat.paused()
def _load(named: str, auto_class: str) -> tuple[Any, Any, list[str]]:
    """Return the tokenizer, the network that this class of the library builds, and the weights that its files lack."""
    name, revision = _parts(named)
    if not revision:
        name = tracked_path(name, "encoder")
    elif folder := folder_of(named):
        name, revision = str(folder.locate()), None
    with _loading(named):
        import transformers

        common: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="right", **common)
        network, report = getattr(transformers, auto_class).from_pretrained(name, output_loading_info=True, **common)
    return tokenizer, network.float(), list(report["missing_keys"])


def is_causal(network: Any) -> bool:
    """Return whether a word piece sees only those before it, as in a language model.

    Few configs say so. It is tried on two sequences that share only their first piece.
    """
    import torch

    was_training = network.training
    ids = torch.tensor([[1, 2, 3], [1, 4, 5]], device=network.device)
    with torch.no_grad():
        first = network.eval()(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state[:, 0]
    network.train(was_training)
    return bool(torch.allclose(first[0], first[1], rtol=0, atol=1e-6 * float(first.abs().max())))
