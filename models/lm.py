"""The mean log-likelihood of a text's word pieces under a pretrained causal language model. Nothing is trained.

Likelihood rewards common words and fluent sentences as much as coherence. With `subtract_alone` each sentence's
likelihood with no context is taken away, which leaves what it gains from the sentences before it: their pointwise
mutual information.

W is the pieces of a window.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cohlab.models.base import Lexicon, Model, Reads
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.errors import UserError
from cohlab.models.parts import hub
from cohlab.models.parts.decoders import Extend, SearchConfig, search
from cohlab.models.parts.devices import to_device, wide
from cohlab.models.parts.neighbours import by_neighbours
from cohlab.models.parts.plain_text import plain
from cohlab.models.parts.word_pieces import Pieces, length_groups, most_pieces, padded, sentence_rows, to_pieces

GROUP_PIECES = 512  # read in one call; each has a logit for every entry of the vocabulary
UNSCORED = -100  # the target that `cross_entropy` ignores


@dataclass(frozen=True, kw_only=True)
class LanguageModelConfig(SearchConfig):
    """The settings of `lm`."""

    pretrained: str = option("HuggingFaceTB/SmolLM2-135M", "a Hugging Face causal language model, or its folder")
    subtract_alone: bool = option(False, "subtract each sentence's likelihood with no context", decoding=True)
    plain_text: bool = option(True, "read in lower case, with standard spaces around punctuation", decoding=True)
    window: int = option(1024, "most word pieces read at once; a longer text takes several", low=8, decoding=True)


class Spellings(NamedTuple):
    """The pieces of each of the S sentences. Most tokenizers spell a word differently after a space."""

    opening: list[Pieces]
    following: list[Pieces]

    def join(self, text: Sequence[int]) -> Pieces:
        """Return the pieces of a text, which is given as indices into S."""
        return tuple(chain(self.opening[text[0]], *(self.following[row] for row in text[1:])))


class Window(NamedTuple):
    """A stretch of a sequence that the network reads at once."""

    sequence: int
    inputs: Pieces
    targets: Pieces  # the piece after each input, or UNSCORED where an earlier window has scored it


class LanguageModel(Model[LanguageModelConfig]):
    """Scores a text by its likelihood, and orders sentences by the likelihood of each after another."""

    config_type = LanguageModelConfig
    fitting = "none"
    judges_only_order = False
    most_sentences_to_order = 100  # ordering reads every pair of sentences as a text

    @classmethod
    def reads(cls, config: LanguageModelConfig) -> Reads:
        return frozenset({"text"})

    @classmethod
    def downloads(cls, config: LanguageModelConfig) -> Sequence[str]:
        return [config.pretrained]

    def __init__(self, config: LanguageModelConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        named = lexicon.revisions.get(config.pretrained, config.pretrained)
        self.tokenizer, self.network = hub.load_language_model(named)
        self.network.requires_grad_(False)
        starts = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, self.network.config.bos_token_id)
        start = next((piece for piece in starts if piece is not None), None)
        if start is None:
            raise UserError(f"{config.pretrained} has no token that starts a text. Choose another model.pretrained.")
        self.start: int = start
        # The pinned name says what the network's weights are, so no job stores a copy.
        self.register_state_dict_post_hook(_leave_out_network)
        self.register_load_state_dict_pre_hook(_keep_network)

    def encode(self, batch: Batch) -> Spellings:
        """Cut the sentences into word pieces."""
        assert batch.text is not None
        sentences = [plain(sentence) for sentence in batch.text] if self.config.plain_text else batch.text
        return Spellings(to_pieces(self.tokenizer, sentences, prefix=""), to_pieces(self.tokenizer, sentences))

    def score(self, batch: Batch, encoded: Spellings, orders: Tensor) -> Tensor:
        """Return [D, P] the mean log-likelihood of a piece, or its mean gain from context after the first sentence."""
        texts = sentence_rows(batch, orders)
        if self.config.subtract_alone:
            totals = self.gains(encoded, batch.device, texts)
            counts = [max(1, sum(len(encoded.following[row]) for row in text[1:])) for text in texts]
        else:
            sequences = [encoded.join(text) for text in texts]
            totals = self.log_likelihoods(sequences, batch.device)
            counts = [len(sequence) for sequence in sequences]
        return (totals / to_device(torch.tensor(counts), batch.device)).view(orders.shape[:2])

    def order(self, batch: Batch, encoded: Spellings) -> Tensor:
        return search(batch, self.config, self.extension(batch, encoded), partial(self.score, batch, encoded))

    def extension(self, batch: Batch, encoded: Spellings) -> Extend:
        """Search for the likeliest order, as if each sentence depended on the one before it alone."""
        return by_neighbours(batch, partial(self.gains, encoded, batch.device))

    def gains(self, encoded: Spellings, device: torch.device, texts: Sequence[Sequence[int]]) -> Tensor:
        """Return [texts] each text's log-likelihood, less those of its sentences alone."""
        likelihoods = self.log_likelihoods([*encoded.opening, *map(encoded.join, texts)], device)
        alone, together = likelihoods.split([len(encoded.opening), len(texts)])
        rows = padded(texts, len(alone), device)  # [texts, sentences]; the filler selects a zero
        return together - nn.functional.pad(alone, (0, 1))[rows].sum(1)

    @torch.no_grad()
    def log_likelihoods(self, sequences: Sequence[Pieces], device: torch.device) -> Tensor:
        """Return [sequences] the log-probability of each whole sequence. Equal ones are computed once."""
        self.network.eval()
        distinct = {sequence: number for number, sequence in enumerate(dict.fromkeys(sequences))}
        windows = [window for sequence, number in distinct.items() for window in self.windows(number, sequence)]
        totals = torch.zeros(len(distinct), device=device)
        for group in length_groups([len(window.inputs) for window in windows], GROUP_PIECES, device):
            numbers, inputs, targets = zip(*(windows[index] for index in group), strict=True)
            ids = padded(inputs, 0, device)  # [windows, W]; no piece sees the padding, which comes after it
            logits = self.network(input_ids=ids, use_cache=False).logits
            losses = nn.functional.cross_entropy(
                wide(logits).flatten(0, 1), padded(targets, UNSCORED, device).flatten(), reduction="none"
            )
            sums = losses.view_as(ids).sum(1).to(totals.dtype)
            totals.index_add_(0, to_device(torch.tensor(numbers), device), -sums)
        return totals[to_device(torch.tensor([distinct[sequence] for sequence in sequences]), device)]

    def windows(self, number: int, sequence: Pieces) -> Iterator[Window]:
        """Yield windows that score each piece once. After the first, each starts with half a window of context."""
        size = most_pieces(self.tokenizer, self.network, self.config.window)
        inputs = (self.start, *sequence[:-1])
        scored = 0
        while scored < len(sequence):
            first = max(0, scored - size // 2)
            end = first + size
            yield Window(number, inputs[first:end], (UNSCORED,) * (scored - first) + sequence[scored:end])
            scored = end


def _leave_out_network(model: LanguageModel, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Remove the pretrained weights from a `state_dict` that is being made."""
    for name in model.network.state_dict(prefix=f"{prefix}network."):
        del state[name]


def _keep_network(model: LanguageModel, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Fill the pretrained weights into a `state_dict` that is being loaded."""
    state.update(model.network.state_dict(prefix=f"{prefix}network."))
