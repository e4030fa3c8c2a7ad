"""Encode each sentence with a Hugging Face model, and classify which sentence of each pair comes first."""

from dataclasses import dataclass

from torch import nn
from torch.nn.functional import logsigmoid

from cohlab.models.base import GradientConfig, Loss, Model
from cohlab.models.config import option
from cohlab.models.parts import hub
from cohlab.models.parts.decoders import sort


@dataclass(frozen=True, kw_only=True)
class PrecedesConfig(GradientConfig):
    pretrained: str = option("sentence-transformers/all-MiniLM-L6-v2", "a Hugging Face encoder, or its folder")
    fine_tune: bool = option(True, "train the encoder too")
    encoder_rate: float = option(1e-4, "learning rate of the encoder", low=0)
    hidden_size: int = option(128, "width of a pair's hidden layer", low=1)
    batch_size: int = 8


class Precedes(Model):
    config_type = PrecedesConfig

    @classmethod
    def reads(cls, config):
        return frozenset({"text"})

    @classmethod
    def downloads(cls, config):  # cohlab pins the commit, and puts it in lexicon.revisions
        return [config.pretrained]

    def __init__(self, config, lexicon):
        super().__init__(config, lexicon)
        self.tokenizer, self.encoder = hub.load(lexicon.revisions.get(config.pretrained, config.pretrained))
        for name, weight in self.encoder.named_parameters():  # BERT's pooler is never used here
            weight.requires_grad = config.fine_tune and not name.startswith("pooler.")
        self.first = nn.Linear(self.encoder.config.hidden_size, config.hidden_size)
        self.second = nn.Linear(self.encoder.config.hidden_size, config.hidden_size, bias=False)
        self.output = nn.Linear(config.hidden_size, 1, bias=False)

    def step_sizes(self):
        return {"encoder.": self.config.encoder_rate}

    def encode(self, batch):
        """Return [D, N, N] the logit that sentence i comes before sentence j; zero for padding."""
        pieces = self.tokenizer(list(batch.text), padding=True, truncation=True, max_length=64, return_tensors="pt")
        states = self.encoder(**pieces.to(batch.device)).last_hidden_state  # [S, pieces, F]
        is_piece = pieces["attention_mask"][..., None]
        sentences = batch.by_document((states * is_piece).sum(1) / is_piece.sum(1))  # [D, N, F]
        hidden = self.first(sentences)[:, :, None] + self.second(sentences)[:, None]  # [D, N, N, H]
        logits = self.output(hidden.tanh())[..., 0]
        is_pair = batch.mask[:, :, None] & batch.mask[:, None]
        return (logits - logits.mT).masked_fill(~is_pair, 0)

    def score(self, batch, encoded, orders):
        """Return [D, P] the mean log-probability of the pairs, as `orders` [D, P, N] arranges them."""
        positions = orders.argsort(2)
        in_order = (positions[..., :, None] < positions[..., None, :]) & batch.mask[:, None, None]
        return (logsigmoid(encoded)[:, None] * in_order).sum((2, 3)) / count_pairs(batch).clamp(min=1)[:, None]

    def loss(self, batch, gold):
        means = self.score(batch, self.encode(batch), gold[:, None])[:, 0]  # [D]
        return Loss(total=-(means * count_pairs(batch)).sum(), weight=count_pairs(batch).sum())

    def order(self, batch, encoded):
        lateness = encoded.sum(1)  # [D, N] how surely the others come before each sentence
        return sort(batch, lateness[batch.cells])


def count_pairs(batch):
    return batch.sizes * (batch.sizes - 1) // 2
