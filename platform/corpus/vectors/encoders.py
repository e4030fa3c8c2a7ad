"""One vector for a whole sentence: the mean of its word vectors, or of a Hugging Face encoder's outputs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.models.loading.file_contents import TrackedFile
from cohlab.models.parts import hub
from cohlab.platform.store.file_copies import keep
from cohlab.platform.store.gpu_access import may_use_gpus

MEAN = "mean"
Encoder = Callable[[pa.Array, pa.Array], NDArray[np.float32]]  # sentences' text and token ids -> [S, F]

_MAX_PIECES = 128
_SENTENCES_A_PASS = 64


def make_encoder(name: str, embeddings: NDArray[np.float32]) -> Encoder:
    return MeanEncoder(embeddings) if name == MEAN else TransformerEncoder(name)


def downloaded(featurizer: Mapping[str, Any]) -> list[str]:
    """The Hugging Face encoder of a corpus's sentence vectors, if it has one."""
    return [] if (name := featurizer.get("sentence_vectors")) in (None, MEAN) else [name]


def encoder_name(name: str) -> str:
    """`name` as it is stored: a model's folder gets its absolute path."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if name != MEAN and folder.is_dir() else name


def encoder_folders(name: str | None) -> list[TrackedFile]:
    """Return the encoder's folder, if it is one. Pickling the result takes the folder along to another node."""
    folder = hub.folder_of(encoder_name(name)) if name and name != MEAN else None
    return [folder] if folder else []


def encoder_key(name: str) -> str:
    """Return what stands for the encoder in a corpus's key: the hash of a folder's content, or else the name."""
    folders = encoder_folders(name)
    return f"folder@{folders[0].hash}" if folders else name


def pinned_encoder(name: str) -> str:
    """With its commit. An encoder that cannot be loaded is refused, without loading its weights."""
    try:
        pinned = name if name == MEAN else hub.pinned(name)
    except UserError as error:
        raise UserError(f"data.sentence_vectors={name} is not '{MEAN}', and {error}") from error
    for folder in encoder_folders(pinned):
        keep(folder)
    return pinned


class MeanEncoder:
    """The mean over known words; zeros for a sentence that has none."""

    def __init__(self, embeddings: NDArray[np.float32]) -> None:
        self._embeddings = embeddings

    def __call__(self, text: pa.Array, tokens: pa.Array) -> NDArray[np.float32]:
        from scipy.sparse import csr_array

        ids, offsets = tokens.flatten().to_numpy(), tokens.offsets.to_numpy()
        known = csr_array(
            ((ids > 1).astype(np.float32), ids, offsets - offsets[0]),
            shape=(len(tokens), len(self._embeddings)),
        )
        return (known @ self._embeddings / known.sum(axis=1).clip(min=1)[:, None]).astype(np.float32)


class TransformerEncoder:
    """The mean of the last hidden states, on a GPU if this process has one."""

    def __init__(self, name: str) -> None:
        from cohlab.models.parts.devices import best_device  # which imports torch

        self._tokenizer, model = hub.load(name)
        if self._tokenizer.pad_token is None:
            self._tokenizer.pad_token = self._tokenizer.eos_token
        self._model = model.eval().to(best_device(allow_gpu=may_use_gpus()))

    def __call__(self, text: pa.Array, tokens: pa.Array) -> NDArray[np.float32]:
        import torch

        sentences = [" ".join(each.split()) or "." for each in text.to_pylist()]
        vectors = np.empty((len(sentences), self._model.config.hidden_size), np.float32)
        by_length = np.argsort([len(each) for each in sentences], kind="stable")  # so that little is padding
        for start in range(0, len(sentences), _SENTENCES_A_PASS):
            rows = by_length[start : start + _SENTENCES_A_PASS]
            inputs = self._tokenizer(
                [sentences[row] for row in rows],
                padding=True,
                truncation=True,
                max_length=min(_MAX_PIECES, self._tokenizer.model_max_length),
                return_tensors="pt",
            ).to(self._model.device)
            with torch.inference_mode():
                states, mask = self._model(**inputs).last_hidden_state, inputs["attention_mask"][..., None]
                vectors[rows] = ((states * mask).sum(1) / mask.sum(1)).cpu().numpy()
        return vectors
