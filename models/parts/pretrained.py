"""A Hugging Face encoder that is fine-tuned with the model above it."""

from importlib.util import find_spec

import torch
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.models.errors import UserError
from cohlab.models.parts.encoders import Encoder
from cohlab.models.parts.layers import in_length_groups, take

MOST_PIECES = 64


class Pretrained(Encoder):
    """The first of the last hidden states, joined with their mean."""

    def __init__(self, name: str) -> None:
        super().__init__()
        if find_spec("transformers") is None:
            raise UserError(
                f"model.pretrained={name} needs Hugging Face's library: pip install '.[hf]' in the checkout."
            )
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, padding_side="right")
            network = AutoModel.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"model.pretrained={name} is no Hugging Face model that loads: {cause}") from error
        self.network = (network.get_encoder() if network.config.is_encoder_decoder else network).float()
        self.size = 2 * network.config.hidden_size

    def forward(self, batch: Batch) -> Tensor:
        assert batch.text is not None
        device = batch.sizes.device
        text = [" ".join(each.split()) or "." for each in batch.text]
        pieces = self.tokenizer(text, truncation=True, max_length=MOST_PIECES)["input_ids"]
        lengths = torch.tensor([len(each) for each in pieces])
        groups, restore = in_length_groups(lengths)
        vectors = []
        for group, longest in groups:
            ids = torch.tensor([pieces[row] + [0] * (longest - len(pieces[row])) for row in group.tolist()])
            mask = (torch.arange(longest) < lengths[group, None]).to(device)
            states = self.network(input_ids=ids.to(device), attention_mask=mask).last_hidden_state
            vectors.append(torch.cat([states[:, 0], (states * mask[..., None]).sum(1) / mask.sum(1, True)], dim=1))
        return take(torch.cat(vectors), restore.to(device))
