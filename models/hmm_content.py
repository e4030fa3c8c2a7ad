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

FOLDS = 3  # of the cross-validation that weighs the two models


@dataclass(frozen=True, kw_only=True)
class HmmContentConfig(MarkovConfig):
    """The settings of `hmm_content`."""

    syntax: bool = option(True, "join the HMM over productions; false is the content model alone")
    content_states: int = option(40, "clusters of sentences by their bigrams", low=2, high=200)
    content_smoothing: float = option(0.01, "added to the count of each bigram in each state", low=1e-9)


@dataclass(frozen=True)
class Joined:
    """One document under both chains. It is a `Judge`."""

    parts: tuple[Trellis, ...]
    weights: Floats  # [chains]

    def features(self, orders: Ints) -> Floats:
        """Return [P, chains] each chain's score of `orders` [P, n]."""
        return np.stack([trellis.scores(orders) for trellis in self.parts], axis=1)

    def scores(self, orders: Ints) -> Floats:
        """Return [P] the weighted sum of the chains' scores."""
        return (self.features(orders) * self.weights).sum(axis=1)

    def gains(self, prefixes: Ints) -> Floats:
        """Return [K, n] the weighted sum of the chains' gains."""
        return np.stack([trellis.gains(prefixes) for trellis in self.parts], axis=2) @ self.weights


class HmmContent(DocumentwiseModel[HmmContentConfig]):
    """Scores an order by a weighted sum of its likelihoods under the content HMM and the syntax HMM."""

    config_type = HmmContentConfig
    fitting = "direct"
    uses_gpu = False
    substitutes: ClassVar[str] = "productions of a dependency tree for those of a constituency tree"

    def __init__(self, config: HmmContentConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.chains = [Chain(config.content_states, config.content_smoothing, config, len(lexicon.vocabulary))]
        self.events = [bigram_events]
        if config.syntax:
            self.chains.append(Chain(config.states, config.smoothing, config))
            self.events.append(production_events)
        self.stored = torch.nn.ModuleList(self.chains)  # puts them in the state_dict
        self.weight = torch.nn.Parameter(torch.ones(len(self.chains)), requires_grad=False)

    @classmethod
    def reads(cls, config: HmmContentConfig) -> Reads:
        # Also without `syntax`, so that a search or an ablation over it runs on one corpus.
        return frozenset({"tokens", "parses"})

    def fit(self, examples: Examples) -> None:
        """Weigh the chains by cross-validation, then fit them to all the sampled documents."""
        views: list[list[Text]] = [[] for _ in self.chains]  # the documents as each chain sees them
        orders: list[Ints] = []  # for each document [1 + shuffles, n], the true order first
        for batch, batch_orders in sample(examples):
            orders += batch_orders
            for view, events in zip(views, self.events, strict=True):
                view += texts(batch, events(batch))
        seed = int(batch.seeds[0])
        if len(self.chains) > 1 and len(orders) >= FOLDS:
            self._weigh(views, orders, seed)
        self._fit_chains(views, orders, np.arange(len(orders)), seed)

    def _fit_chains(self, views: list[list[Text]], orders: list[Ints], documents: Ints, seed: int) -> None:
        for chain, view in zip(self.chains, views, strict=True):
            in_true_order = []
            for document in documents:
                gold = orders[document][0]
                in_true_order.append([view[document][sentence] for sentence in gold])
            chain.fit(in_true_order, seed)

    def _weigh(self, views: list[list[Text]], orders: list[Ints], seed: int) -> None:
        """Fit the chains' weights on held-out documents, since the content model memorises its training set."""
        from sklearn.linear_model import LogisticRegression

        documents = np.arange(len(orders))
        features = []
        for fold in range(FOLDS):
            self._fit_chains(views, orders, documents[documents % FOLDS != fold], seed)
            judges = self._judges([view[fold::FOLDS] for view in views])
            for judge, document_orders in zip(judges, orders[fold::FOLDS], strict=True):
                features.append(judge.features(document_orders))
        ranker = LogisticRegression(fit_intercept=False).fit(*both_ways(features))
        self.weight.copy_(torch.from_numpy(ranker.coef_[0]))

    def _judges(self, views: list[list[Text]]) -> list[Joined]:
        by_chain = [chain.trellises(view) for chain, view in zip(self.chains, views, strict=True)]
        weights = self.weight.cpu().double().numpy()
        return [Joined(trellises, weights) for trellises in zip(*by_chain, strict=True)]

    def encode(self, batch: Batch) -> list[Joined]:
        """Return each document's trellises."""
        return self._judges([texts(batch, events(batch)) for events in self.events])
