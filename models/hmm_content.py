"""The syntax HMM (Louis and Nenkova 2012) with the content HMM over word bigrams (Barzilay and Lee 2004).

A logistic regression on original minus shuffle weighs their two scores.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from cohlab.models.base import Examples, Lexicon, Reads
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.documentwise import DocumentwiseModel, Floats, Ints, both_ways, sample
from cohlab.models.parts.markov import Chain, MarkovConfig, Text, Trellis, bigram_events, production_events, texts

FOLDS = 3


@dataclass(frozen=True, kw_only=True)
class HmmContentConfig(MarkovConfig):
    syntax: bool = option(True, "join the HMM over productions; false is the content model alone")
    content_states: int = option(40, "clusters of sentences by their bigrams", low=2, high=200)
    content_smoothing: float = option(0.01, "added to the count of each bigram in each state", low=1e-9)


@dataclass(frozen=True)
class Joined:
    parts: tuple[Trellis, ...]
    weights: Floats

    def features(self, orders: Ints) -> Floats:
        return np.stack([each.scores(orders) for each in self.parts], axis=1)

    def scores(self, orders: Ints) -> Floats:
        return (self.features(orders) * self.weights).sum(axis=1)

    def gains(self, prefixes: Ints) -> Floats:
        return np.stack([each.gains(prefixes) for each in self.parts], axis=2) @ self.weights


class HmmContent(DocumentwiseModel[HmmContentConfig]):
    config_type = HmmContentConfig
    fitting = "direct"
    substitutes: ClassVar[str] = "productions of a dependency tree for those of a constituency tree"

    def __init__(self, config: HmmContentConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.chains = [Chain(config.content_states, config.content_smoothing, config, len(lexicon.vocabulary))]
        self.events = [bigram_events]
        if config.syntax:
            self.chains.append(Chain(config.states, config.smoothing, config))
            self.events.append(production_events)
        self.stored = torch.nn.ModuleList(self.chains)
        self.weight = torch.nn.Parameter(torch.ones(len(self.chains)), requires_grad=False)

    @classmethod
    def reads(cls, config: HmmContentConfig) -> Reads:
        # Also without `syntax`, so that a search or an ablation over it runs on one corpus.
        return frozenset({"tokens", "parses"})

    def fit(self, examples: Examples) -> None:
        views: list[list[Text]] = [[] for _ in self.chains]  # the documents as each chain sees them
        orders: list[Ints] = []
        for batch, own in sample(examples):
            orders += own
            for view, events in zip(views, self.events, strict=True):
                view += texts(batch, events(batch))
        seed = int(batch.seeds[0])
        if len(self.chains) > 1 and len(orders) >= FOLDS:
            self._weigh(views, orders, seed)
        self._fit_chains(views, orders, np.arange(len(orders)), seed)

    def _fit_chains(self, views: list[list[Text]], orders: list[Ints], documents: Ints, seed: int) -> None:
        for chain, view in zip(self.chains, views, strict=True):
            chain.fit([[view[each][at] for at in orders[each][0]] for each in documents], seed)

    def _weigh(self, views: list[list[Text]], orders: list[Ints], seed: int) -> None:
        """On documents that the chains were not fitted to: the content model knows its own by heart."""
        from sklearn.linear_model import LogisticRegression

        documents, features = np.arange(len(orders)), []
        for fold in range(FOLDS):
            self._fit_chains(views, orders, documents[documents % FOLDS != fold], seed)
            judges = self._judges([view[fold::FOLDS] for view in views])
            features += [judge.features(own) for judge, own in zip(judges, orders[fold::FOLDS], strict=True)]
        self.weight.copy_(torch.from_numpy(LogisticRegression(fit_intercept=False).fit(*both_ways(features)).coef_[0]))

    def _judges(self, views: list[list[Text]]) -> list[Joined]:
        parts = (chain.trellises(view) for chain, view in zip(self.chains, views, strict=True))
        weights = self.weight.cpu().double().numpy()
        return [Joined(each, weights) for each in zip(*parts, strict=True)]

    def encode(self, batch: Batch) -> list[Joined]:
        return self._judges([texts(batch, events(batch)) for events in self.events])
