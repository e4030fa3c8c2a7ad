"""The recurrent model (Li and Hovy 2014): a sentence is the last state of a tanh RNN over its words."""

import torch
from torch import Tensor, nn

from cohlab.models.base import Lexicon
from cohlab.models.batch import Batch
from cohlab.models.parts.devices import on_host, recur
from cohlab.models.parts.encoders import Encoder, Words
from cohlab.models.parts.windows import WindowConfig, WindowModel

WORD_SHARE = 0.2  # of each word in the state, at an identity start


class Rnn(Encoder):
    """Encodes a sentence as its last state, where h_t = tanh(W_hh h_(t-1) + W_ih x_t + b)."""

    def __init__(self, words: Words, identity_start: bool) -> None:
        super().__init__()
        self.words, self.size = words, words.size
        self.cell = nn.RNN(self.size, self.size)
        if identity_start:  # from a random start the last state has forgotten all but the last few words
            with torch.no_grad():
                self.cell.get_parameter("weight_hh_l0").copy_(torch.eye(self.size))
                self.cell.get_parameter("weight_ih_l0").copy_(WORD_SHARE * torch.eye(self.size))
                for bias in ("bias_hh_l0", "bias_ih_l0"):
                    self.cell.get_parameter(bias).zero_()

    def forward(self, batch: Batch) -> Tensor:
        """Return [S, E] the sentence vectors."""
        ends = batch.lengths.cumsum(0) - 1  # [S] index into T
        starts = ends - batch.lengths + 1
        steps = torch.arange(int(on_host(batch.lengths).max()), device=ends.device)[:, None]
        tokens = batch.tokens[(starts + steps).minimum(ends)]  # [time, S]; a short sentence repeats its last word
        states = recur(self.cell, self.words(tokens))  # [time, S, E]
        return states[batch.lengths - 1, torch.arange(len(ends), device=ends.device)]


class Recurrent(WindowModel[WindowConfig]):
    """The window network over sentences that an RNN has encoded."""

    config_type = WindowConfig

    def __init__(self, config: WindowConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon, Rnn(Words(lexicon, config.freeze_embeddings), config.identity_start))
