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
BATCHES_AT_ONCE = 64
TOKEN_BITS = 21  # three ids make one int64


@dataclass(frozen=True, kw_only=True)
class LinearConfig(Config):
    unigrams: int = option(3000, "most frequent words used", low=0, high=6000)
    bigrams: int = option(2000, "most frequent bigrams used", low=0, high=6000)
    trigrams: int = option(1000, "most frequent trigrams used", low=0, high=6000)
    token_count: bool = option(True, "use the sentence's length too")
    penalty: float = option(30.0, "ridge penalty", low=1e-6)


def ngrams(batch: Batch) -> Iterator[tuple[Tensor, Tensor]]:
    """For n of 1, 2 and 3: a key for each n-gram in the batch, and the sentence that it is in."""
    sentence, keys = torch.repeat_interleave(batch.lengths), batch.tokens
    for shift in range(3):
        if shift:
            keys = (keys[:-1] << TOKEN_BITS) + batch.tokens[shift:]
        within = sentence[: len(keys)] == sentence[shift:]
        yield keys[within], sentence[shift:][within]


class Linear(Regressor[LinearConfig]):
    config_type = LinearConfig
    fitting = "direct"

    def __init__(self, config: LinearConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.counts = (config.unigrams, config.bigrams, config.trigrams)
        self.keys: Tensor  # sorted; the unused ones, at the front, are negative
        self.register_buffer("keys", torch.full((sum(self.counts) + 1,), -1))
        # One weight for each key, then the token count's and the intercept.
        self.weight = torch.nn.Parameter(torch.zeros(len(self.keys) + 2), requires_grad=False)

    def features(self, batch: Batch) -> sparse.csr_array:
        batch, own = batch.host, self.keys.cpu()
        keys, sentences = (torch.cat(parts) for parts in zip(*ngrams(batch), strict=True))
        columns = torch.searchsorted(own, keys).clamp(max=len(own) - 1)
        known = own[columns] == keys
        where = sentences[known].numpy(), columns[known].numpy()
        counts = sparse.csr_array((np.ones(len(where[0])), where), shape=(len(batch.lengths), len(self.keys)))
        lengths = batch.lengths.numpy() * self.config.token_count
        return sparse.hstack([counts, sparse.csr_array(np.stack([lengths, np.ones(len(lengths))], 1))], "csr")

    def choose_ngrams(self, batches: Iterable[Batch]) -> None:
        seen, tokens = [], 0
        for batch in batches:
            seen.append([keys.numpy() for keys, _ in ngrams(batch.host)])
            if (tokens := tokens + len(batch.tokens)) >= COUNTED_TOKENS:
                break
        chosen = []
        for count, parts in zip(self.counts, zip(*seen, strict=True), strict=True):
            keys, frequencies = np.unique(np.concatenate(parts), return_counts=True)
            chosen.append(keys[np.argsort(-frequencies, kind="stable")[:count]])
        kept = torch.from_numpy(np.sort(np.concatenate(chosen)))
        self.keys[len(self.keys) - len(kept) :] = kept

    def fit(self, examples: Examples) -> None:
        self.choose_ngrams(batch for batch, _ in examples())
        gram, moment = np.zeros((len(self.weight),) * 2), np.zeros(len(self.weight))
        rows = ((self.features(batch), true_positions(batch.host, on_host(gold)).numpy()) for batch, gold in examples())
        while part := list(islice(rows, BATCHES_AT_ONCE)):
            features = sparse.vstack([each for each, _ in part], "csr")
            gram += (features.T.tocsr() @ features).toarray()
            moment += features.T @ np.concatenate([targets for _, targets in part])
        gram[np.diag_indices(len(gram) - 1)] += self.config.penalty
        solution = linalg.cho_solve(linalg.cho_factor(gram.T, overwrite_a=True), moment)
        self.weight.copy_(torch.from_numpy(solution))

    def encode(self, batch: Batch) -> Tensor:
        return to_device(self.features(batch) @ self.weight.cpu().numpy(), batch.device).to(self.weight.dtype)
