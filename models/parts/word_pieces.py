"""Sentences as the word pieces of a Hugging Face model, and sequences of pieces as padded tensors."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.models.parts.devices import on_host, to_device, wide

Pieces = tuple[int, ...]  # ids in a tokenizer's vocabulary

GPU_GROUP_FACTOR = 8  # a GPU takes this many times the pieces in one call


def to_pieces(tokenizer: Any, sentences: Sequence[str], prefix: str = " ") -> list[Pieces]:
    """Return all the pieces of each sentence, as it is written after `prefix`. A blank one is read as a full stop."""
    written = [prefix + " ".join(sentence.split()) for sentence in (*sentences, ".")]
    *rows, full_stop = tokenizer(written, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    return [tuple(row if row and text.strip() else full_stop) for row, text in zip(rows, sentences, strict=True)]


def most_pieces(tokenizer: Any, network: Any, wanted: int) -> int:
    """Return `wanted`, or the length of the longest sequence that the network can read if that is less."""
    positions = getattr(network.config, "max_position_embeddings", None) or wanted
    padding = getattr(getattr(network, "embeddings", None), "padding_idx", None)
    if padding is not None:  # RoBERTa counts its positions from the padding's id
        positions -= padding + 1
    return min(wanted, tokenizer.model_max_length, positions if positions > 0 else wanted)


def sentence_rows(batch: Batch, orders: Tensor) -> list[list[int]]:
    """Return the D * P texts that `orders` [D, P, N] spell out, each as indices into S."""
    rows = (on_host(orders) + batch.host.starts[:, None, None]).tolist()
    return [order[:size] for size, document in zip(batch.host.sizes.tolist(), rows, strict=True) for order in document]


def length_groups(lengths: Sequence[int], cpu_pieces: int, device: torch.device) -> Iterator[list[int]]:
    """Yield the indices of sequences of like length, which with their padding hold about `cpu_pieces` on a CPU."""
    limit = cpu_pieces if device.type == "cpu" else cpu_pieces * GPU_GROUP_FACTOR
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) + 1) * lengths[index] > limit:
            yield group
            group = []
        group.append(index)
    if group:
        yield group


def padded(rows: Sequence[Sequence[int]], filler: int, device: torch.device) -> Tensor:
    """Return [rows, longest] the rows, each filled up on the right."""
    longest = max(map(len, rows))
    return to_device(torch.tensor([[*row, *[filler] * (longest - len(row))] for row in rows]), device)


def stretch_means(values: Tensor, sizes: Sequence[int]) -> Tensor:
    """Return [sizes, ...] the means of consecutive stretches of the rows of `values`."""
    counts = torch.tensor(sizes)
    stretches = to_device(torch.arange(len(sizes)).repeat_interleave(counts), values.device)
    sums = wide(values).new_zeros(len(sizes), *values.shape[1:]).index_add(0, stretches, wide(values))
    return sums / to_device(counts, values.device).view(-1, *[1] * (values.dim() - 1))
