"""A Hugging Face encoder that is fine-tuned with the model above it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.models.parts import hub
from cohlab.models.parts.devices import to_device, wide
from cohlab.models.parts.encoders import Encoder
from cohlab.models.parts.layers import in_length_groups, take

MOST_PIECES = 64  # word pieces of a sentence; the rest is cut off


def pieces_of(tokenizer: Any, sentences: Sequence[str] | None) -> list[list[int]]:
    """Return the ids of each sentence's word pieces. A blank sentence is read as a full stop."""
    assert sentences is not None
    text = [" ".join(sentence.split()) or "." for sentence in sentences]
    return tokenizer(text, truncation=True, max_length=MOST_PIECES)["input_ids"]


class Pretrained(Encoder):
    """Encodes a sentence as its first piece's last hidden state, joined with the mean of all its pieces'.

    In a language model only the last piece has seen the whole sentence, so it takes the place of the first.
    """

    def __init__(self, name: str, first_piece: bool = False) -> None:
        """With `first_piece`, even a language model is summed up by its first piece."""
        super().__init__()
        self.tokenizer, self.network = hub.load(name)
        self.by_last = not first_piece and hub.is_causal(self.network)
        self.size = 2 * self.network.config.hidden_size

    def forward(self, batch: Batch) -> Tensor:
        device = batch.device
        pieces = pieces_of(self.tokenizer, batch.text)
        lengths = torch.tensor([len(ids) for ids in pieces])
        groups, restore = in_length_groups(lengths)
        vectors = []
        for group, longest in groups:
            ids = torch.tensor([pieces[row] + [0] * (longest - len(pieces[row])) for row in group.tolist()])
            mask = to_device(torch.arange(longest) < lengths[group, None], device)  # [sentences, pieces]
            states = wide(self.network(input_ids=to_device(ids, device), attention_mask=mask).last_hidden_state)
            piece_counts = mask.sum(1, keepdim=True)
            summary = states.take_along_dim(piece_counts[..., None] - 1, dim=1)[:, 0] if self.by_last else states[:, 0]
            mean = (states * mask[..., None]).sum(1) / piece_counts
            vectors.append(torch.cat([summary, mean], dim=1))
        return take(torch.cat(vectors), to_device(restore, device))
