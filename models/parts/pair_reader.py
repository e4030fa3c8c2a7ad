"""A pretrained encoder that reads each sentence as the second of a pair, after the sentence before it.

BERT and ALBERT were pretrained to judge such pairs from one pooled vector, which therefore reflects coherence.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from cohlab.models.parts.devices import to_device, wide
from cohlab.models.parts.layers import take
from cohlab.models.parts.sentence_reader import SentenceReader, Window
from cohlab.models.parts.word_pieces import Pieces, padded


class PairReader(SentenceReader):
    """Encodes a sentence as the pooled vector of its pair. A text's first sentence is read alone."""

    def __init__(self, named: str, window: int, dropout: float, frozen_share: float) -> None:
        super().__init__(named, window, dropout, frozen_share)
        example = self.tokenizer("a", "a")  # shows what the tokenizer puts between two texts, such as [SEP]
        sides = example.sequence_ids()  # 0 or 1 for a piece of either text, and None for the tokenizer's own
        first_end, second_start = sides.index(0) + sides.count(0), sides.index(1)
        self.separator = tuple(example["input_ids"][first_end:second_start])
        self.room -= len(self.separator)
        self.has_segments = getattr(self.network.config, "type_vocab_size", 0) > 1

    def windows(self, spans: Sequence[Pieces]) -> Iterator[Window]:
        yield Window((spans[0],), opens_text=True)
        for pair in pairwise(spans):
            yield Window(pair, opens_text=False)

    def read(self, windows: Sequence[Sequence[Pieces]], device: torch.device) -> Tensor:
        """Return [spans, F] for each span the pooled vector of its window, from one call of the encoder."""
        pieces, segments = [], []
        for first, *second in windows:
            if second:
                left, right = (*self.opening, *first, *self.separator), (*second[0], *self.closing)
            else:
                left, right = (*self.opening, *first, *self.closing), ()
            pieces.append(left + right)
            segments.append([0] * len(left) + [1] * len(right))

        inputs = {
            "input_ids": padded(pieces, 0, device),  # [windows, W]
            "attention_mask": padded([[1] * len(row) for row in pieces], 0, device),
        }
        if self.has_segments:
            inputs["token_type_ids"] = padded(segments, 0, device)
        outputs = self.network(**inputs)
        pooled = outputs.get("pooler_output", outputs.last_hidden_state[:, 0])  # [windows, F]
        owners = torch.tensor([row for row, spans in enumerate(windows) for _ in spans])
        return take(wide(pooled), to_device(owners, device))
