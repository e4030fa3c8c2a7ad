"""A pretrained encoder that reads a text of any length by windows, and gives each sentence a vector in its context.

A *span* is a sentence, or a part of one that is too long for half a window. W is the pieces of a window.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from math import ceil
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from cohlab.models.parts import hub
from cohlab.models.parts.devices import to_device, wide
from cohlab.models.parts.layers import take
from cohlab.models.parts.word_pieces import Pieces, length_groups, most_pieces, padded, stretch_means

GROUP_PIECES = 512  # read in one call; more would add padding, and leave a CPU's cache
KEPT_PIECES = 4096  # a CPU keeps the activations of this many; for more they are recomputed in the backward pass
GPU_KEPT_PIECES = 32768


class Window(NamedTuple):
    """Consecutive spans that the encoder reads at once."""

    spans: tuple[Pieces, ...]
    opens_text: bool  # if not, its first span is the last of the window before, and is there as context


class SentenceReader(nn.Module):
    """Encodes a sentence as the mean of its pieces' last hidden states."""

    def __init__(self, named: str, window: int, dropout: float, frozen_share: float) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):  # so that the library's draws do not change the layers built later
            self.tokenizer, self.network = hub.load(named)
        self.size: int = self.network.config.hidden_size
        opening, closing = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        self.opening = () if opening is None else (opening,)
        self.closing = () if closing is None else (closing,)
        self.room = most_pieces(self.tokenizer, self.network, window) - len(self.opening + self.closing)
        for module in self.network.modules():
            if isinstance(module, nn.Dropout):
                module.p = dropout
        _freeze(self.network, frozen_share)

    def forward(self, texts: Sequence[Sequence[Pieces]], device: torch.device) -> Tensor:
        """Return [sentences, F] the vectors of the texts' sentences, end to end. Equal windows are read once."""
        split_texts = [[self.spans(sentence) for sentence in text] for text in texts]
        windows = [window for text in split_texts for window in self.windows(list(chain(*text)))]
        distinct = list(dict.fromkeys(window.spans for window in windows))
        lengths = [sum(len(span) for span in spans) for spans in distinct]
        kept_pieces = KEPT_PIECES if device.type == "cpu" else GPU_KEPT_PIECES
        saves_memory = torch.is_grad_enabled() and sum(lengths) > kept_pieces

        parts, first_rows, row_count = [], {}, 0
        for group in length_groups(lengths, GROUP_PIECES, device):
            members = [distinct[index] for index in group]
            if saves_memory:
                parts.append(checkpoint(self.read, members, device, use_reentrant=False))
            else:
                parts.append(self.read(members, device))
            for spans in members:
                first_rows[spans] = row_count
                row_count += len(spans)

        rows = [
            first_rows[window.spans] + index
            for window in windows
            for index in range(0 if window.opens_text else 1, len(window.spans))
        ]
        vectors = take(torch.cat(parts), to_device(torch.tensor(rows), device))  # [spans, F]
        return stretch_means(vectors, [len(spans) for text in split_texts for spans in text])

    def spans(self, sentence: Pieces) -> list[Pieces]:
        """Cut a sentence into spans of like length, of which any two fit in a window."""
        count = ceil(len(sentence) / (self.room // 2))
        size = ceil(len(sentence) / count)
        return [sentence[start : start + size] for start in range(0, len(sentence), size)]

    def windows(self, spans: Sequence[Pieces]) -> Iterator[Window]:
        """Yield windows that overlap by one span, so that every transition is read."""
        first = filled = 0
        for end, span in enumerate(spans):
            if filled + len(span) > self.room:
                yield Window(tuple(spans[first:end]), opens_text=first == 0)
                first, filled = end - 1, len(spans[end - 1])
            filled += len(span)
        yield Window(tuple(spans[first:]), opens_text=first == 0)

    def read(self, windows: Sequence[Sequence[Pieces]], device: torch.device) -> Tensor:
        """Return [spans, F] the vectors of these windows' spans, from one call of the encoder."""
        pieces, owners = [], []  # `owners` numbers the spans from 1, and gives all else to 0
        span_count = 0
        for spans in windows:
            pieces.append([*self.opening, *chain(*spans), *self.closing])
            numbered = ([number] * len(span) for number, span in enumerate(spans, span_count + 1))
            owners.append([*[0] * len(self.opening), *chain(*numbered), *[0] * len(self.closing)])
            span_count += len(spans)

        ids = padded(pieces, 0, device)  # [windows, W]
        mask = padded([[1] * len(row) for row in pieces], 0, device)
        states = wide(self.network(input_ids=ids, attention_mask=mask).last_hidden_state)  # [windows, W, F]
        sums = states.new_zeros(span_count + 1, self.size)
        sums = sums.index_add(0, padded(owners, 0, device).flatten(), states.flatten(0, 1))
        lengths = torch.tensor([len(span) for spans in windows for span in spans])
        return sums[1:] / to_device(lengths, device)[:, None]


def _freeze(network: Any, share: float) -> None:
    """Freeze the word vectors, the lowest `share` of the layers with all below them, and the pooler.

    Word vectors are half of a small encoder's weights, and a short training meets most words only once.
    """
    if share == 1:
        network.requires_grad_(False)
        return
    network.get_input_embeddings().requires_grad_(False)
    depth = network.config.num_hidden_layers
    stacks = (module for module in network.modules() if isinstance(module, nn.ModuleList) and len(module) == depth)
    layers = next(stacks, None)  # None if the layers share their weights, as ALBERT's do
    if layers is not None and int(share * depth):
        first_trained = next(layers[int(share * depth)].parameters())
        for weight in takewhile(lambda weight: weight is not first_trained, network.parameters()):
            weight.requires_grad = False
    for name, weight in network.named_parameters():
        if name.startswith("pooler."):
            weight.requires_grad = False
