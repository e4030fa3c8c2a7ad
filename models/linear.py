"""Context is Key, IV-A: a linear regression from a sentence's n-gram counts to its place.

It is solved in closed form from the normal equations, which are summed batch by batch, so memory
does not grow with the corpus. The paper has no penalty; small corpora need one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor

from cohlab.models.base import Examples, Lexicon
from cohlab.models.batch import Batch
from cohlab.models.config import Config, option
from cohlab.models.parts.devices import on_host, to_device
from cohlab.models.parts.regression import Regressor, true_positions

COUNTED_TOKENS = 10_000_000  # the most frequent n-grams are those of a random sample of this size
BATCHES_AT_ONCE = 64  # in one product of the normal equations
TOKEN_BITS = 21  # three ids make one int64


@dataclass(frozen=True, kw_only=True)
class LinearConfig(Config):
    """The settings of `linear`."""

    unigrams: int = option(3000, "most frequent words used", low=0, high=6000)
    bigrams: int = option(2000, "most frequent bigrams used", low=0, high=6000)
    trigrams: int = option(1000, "most frequent trigrams used", low=0, high=6000)
    token_count: bool = option(True, "use the sentence's length too")
    penalty: float = option(30.0, "ridge penalty", low=1e-6)


def ngrams(batch: Batch) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield, for n of 1, 2 and 3, a key for each n-gram in the batch and the index of its sentence."""
    sentence = torch.repeat_interleave(batch.lengths)  # [T]
    keys = batch.tokens
    for shift in range(3):
        if shift:
            keys = (keys[:-1] << TOKEN_BITS) + batch.tokens[shift:]
        in_one_sentence = sentence[: len(keys)] == sentence[shift:]
        yield keys[in_one_sentence], sentence[shift:][in_one_sentence]


class Linear(Regressor[LinearConfig]):
    """Predicts a sentence's position by ridge regression on its n-gram counts."""

    config_type = LinearConfig
    fitting = "direct"
    uses_gpu = False

    def __init__(self, config: LinearConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.counts = (config.unigrams, config.bigrams, config.trigrams)
        self.keys: Tensor  # sorted; the unused ones, at the front, are negative
        self.register_buffer("keys", torch.full((sum(self.counts) + 1,), -1))
        # One weight for each key, then the token count's and the intercept.
        self.weight = torch.nn.Parameter(torch.zeros(len(self.keys) + 2), requires_grad=False)

    def features(self, batch: Batch) -> sparse.csr_array:
        """Return [S, keys + 2] each sentence's n-gram counts, its number of tokens, and 1 for the intercept."""
        batch, vocabulary = batch.host, self.keys.cpu()
        sentence_count = len(batch.lengths)
        keys, sentences = (torch.cat(parts) for parts in zip(*ngrams(batch), strict=True))
        columns = torch.searchsorted(vocabulary, keys).clamp(max=len(vocabulary) - 1)
        known = vocabulary[columns] == keys
        cells = sentences[known].numpy(), columns[known].numpy()
        counts = sparse.csr_array((np.ones(len(cells[0])), cells), shape=(sentence_count, len(vocabulary)))
        lengths = batch.lengths.numpy() if self.config.token_count else np.zeros(sentence_count)
        length_and_intercept = np.stack([lengths, np.ones(sentence_count)], axis=1)
        return sparse.hstack([counts, sparse.csr_array(length_and_intercept)], "csr")

    def choose_ngrams(self, batches: Iterable[Batch]) -> None:
        """Keep the most frequent unigrams, bigrams and trigrams as `keys`."""
        seen = []  # for each batch, its keys for each n
        token_count = 0
        for batch in batches:
            seen.append([keys.numpy() for keys, _ in ngrams(batch.host)])
            token_count += len(batch.tokens)
            if token_count >= COUNTED_TOKENS:
                break
        chosen = []
        for count, keys_by_batch in zip(self.counts, zip(*seen, strict=True), strict=True):
            keys, frequencies = np.unique(np.concatenate(keys_by_batch), return_counts=True)
            chosen.append(keys[np.argsort(-frequencies, kind="stable")[:count]])
        kept = torch.from_numpy(np.sort(np.concatenate(chosen)))
        self.keys[len(self.keys) - len(kept) :] = kept

    def fit(self, examples: Examples) -> None:
        """Solve (X'X + penalty I) w = X'y, where X holds the features and y the true positions."""
        self.choose_ngrams(batch for batch, _ in examples())
        size = len(self.weight)
        gram = np.zeros((size, size))  # X'X
        moment = np.zeros(size)  # X'y
        rows = ((self.features(batch), true_positions(batch.host, on_host(gold)).numpy()) for batch, gold in examples())
        while chunk := list(islice(rows, BATCHES_AT_ONCE)):
            features_by_batch, targets_by_batch = zip(*chunk, strict=True)
            features = sparse.vstack(features_by_batch, "csr")
            gram += (features.T.tocsr() @ features).toarray()
            moment += features.T @ np.concatenate(targets_by_batch)
        gram[np.diag_indices(size - 1)] += self.config.penalty  # but not on the intercept
        solution = linalg.cho_solve(linalg.cho_factor(gram.T, overwrite_a=True), moment)
        self.weight.copy_(torch.from_numpy(solution))

    def encode(self, batch: Batch) -> Tensor:
        """Return [S] each sentence's predicted position."""
        positions = self.features(batch) @ self.weight.cpu().numpy()
        return to_device(positions, batch.device).to(self.weight.dtype)
