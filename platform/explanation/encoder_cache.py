"""Encode each distinct sentence of a batch once. Copies of a text differ in one sentence, so most are repeats."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cohlab.models.base import Model
from cohlab.models.batch import Batch
from cohlab.models.parts.encoders import Encoder


def sentence_encoders(model: Model[Any]) -> list[Encoder]:
    """Return those of the model's encoders that are cohlab's own, and known to read each sentence by itself."""
    return [
        module
        for module in model.modules()
        if isinstance(module, Encoder) and module.alone and type(module).__module__.startswith("cohlab.models.")
    ]


def encode_repeats_once(model: Model[Any], batch: Batch, sentences: Sequence[str]) -> Any:
    """Return `model.encode(batch)`, where `sentences` [S] is the batch's text.

    Only the `sentence_encoders` are spared the repeats. Any other gets the whole batch.
    """
    encoders = sentence_encoders(model)
    if not encoders or "parses" in model.reads(model.config):
        return model.encode(batch)
    first_rows: dict[str, int] = {}
    origins = torch.tensor([first_rows.setdefault(sentence, row) for row, sentence in enumerate(sentences)])
    rows, inverse = origins.to(batch.sizes.device).unique(return_inverse=True)
    distinct = _only(batch, rows)

    def give_distinct(encoder: Encoder, given: tuple[Any, ...]) -> tuple[Any, ...]:
        return (distinct,) if len(given) == 1 and given[0] is batch else given

    def restore_repeats(encoder: Encoder, given: tuple[Any, ...], result: Tensor) -> Tensor:
        return result[inverse] if given and given[0] is distinct else result

    with ExitStack() as hooks:
        for encoder in encoders:
            hooks.enter_context(encoder.register_forward_pre_hook(give_distinct))
            hooks.enter_context(encoder.register_forward_hook(restore_repeats))
        return model.encode(batch)


def _only(batch: Batch, rows: Tensor) -> Batch:
    """Return a batch of the sentences in these ascending `rows`, each as a document of its own."""
    kept = torch.zeros_like(batch.lengths, dtype=torch.bool).index_fill(0, rows, True)
    return Batch(
        batch.tokens[kept.repeat_interleave(batch.lengths)],
        batch.lengths[rows],
        torch.ones_like(rows),
        np.zeros(len(rows), np.uint64),
        text=None if batch.text is None else [batch.text[row] for row in rows.tolist()],
        vectors=None if batch.vectors is None else batch.vectors[rows],
    )
