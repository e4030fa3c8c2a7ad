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

MOST_PIECES = 64


def pieces_of(tokenizer: Any, sentences: Sequence[str] | None) -> list[list[int]]:
    assert sentences is not None
    text = [" ".join(each.split()) or "." for each in sentences]
    return tokenizer(text, truncation=True, max_length=MOST_PIECES)["input_ids"]


class Pretrained(Encoder):
    """The last hidden state of the first piece, joined with the mean of all. A language model's is its last piece's."""

    def __init__(self, name: str, first_piece: bool = False) -> None:
        """With `first_piece`, even a language model is summed up by its first piece."""
        super().__init__()
        self.tokenizer, self.network = hub.load(name)
        self.by_last = not first_piece and hub.is_causal(self.network)
        self.size = 2 * self.network.config.hidden_size

    def forward(self, batch: Batch) -> Tensor:
        device, pieces = batch.sizes.device, pieces_of(self.tokenizer, batch.text)
        lengths = torch.tensor([len(each) for each in pieces])
        groups, restore = in_length_groups(lengths)
        vectors = []
        for group, longest in groups:
            ids = torch.tensor([pieces[row] + [0] * (longest - len(pieces[row])) for row in group.tolist()])
            mask = to_device(torch.arange(longest) < lengths[group, None], device)
            states = wide(self.network(input_ids=to_device(ids, device), attention_mask=mask).last_hidden_state)
            summary = states.take_along_dim((mask.sum(1)[:, None, None] - 1) * self.by_last, dim=1)[:, 0]
            vectors.append(torch.cat([summary, (states * mask[..., None]).sum(1) / mask.sum(1, True)], dim=1))
        return take(torch.cat(vectors), to_device(restore, device))
