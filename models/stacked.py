"""Linear models of position and of cohesion, joined by a linear ranker. It suits corpora of a hundred documents.

First, ridge regressions learn where a sentence stands from its tf-idf, and which of two mentions of a word is the
earlier from the words around them. Then a logistic regression learns to tell originals from shuffles by a few sums
over the order. It sees predictions for documents that the first stage has not, or it would trust them too far.
"""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize, sparse, special
from scipy.sparse.linalg import LinearOperator, lsqr
from torch import Tensor
from torch.nn import functional

from cohlab.models.base import Examples, Lexicon, Model, Reads
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.errors import UserError
from cohlab.models.parts.cues import BUCKETS, Floats, Ints, Links, Text, rarities, tf_idf
from cohlab.models.parts.decoders import Beams, SearchConfig, search
from cohlab.models.parts.devices import on_host, to_device
from cohlab.models.parts.regression import even_targets

# C cues of a sentence: four learnt profiles and its length. K of a pair, each summed in two ways: see `Cues`.
PROFILES, SENTENCE_CUES, PAIR_CUES = 4, 5, 5
REACH = 12  # sentences further apart add nothing
FOLDS = 10
SHUFFLES = 100


@dataclass(frozen=True, kw_only=True)
class StackedConfig(SearchConfig):
    ends: bool = option(True, "also predict which sentences open and close the text")
    cohesion: bool = option(True, "sentences that share words should be near")
    links: bool = option(True, "the surroundings of a shared word tell which mention is first")
    smoothness: bool = option(True, "use the steps in predicted position between near sentences")
    sentence_vectors: bool = option(False, "also read the corpus's precomputed sentence vectors")
    penalty: float = option(1.0, "ridge penalty for position", low=1e-6)
    link_penalty: float = option(36.0, "ridge penalty for the surroundings of shared words", low=1e-6)
    ranker_penalty: float = option(1e-3, "L2 penalty of the ranker", low=1e-9)
    batches: int = option(20, "train on at most this many batches of 256 documents", low=1)


class Reading(NamedTuple):
    batch: Batch
    text: Text
    features: sparse.csr_array  # [S, BUCKETS + F]
    cosines: sparse.coo_array
    links: Links


class Cues(NamedTuple):
    """Each has a mean of zero within its document, so a random order scores about zero."""

    sentences: Tensor  # [D, N, C], which count by the `profiles` of their places
    pairs: Tensor  # [D, N, N, K], which count for neighbours, and again by one over their distance


def profiles(batch: Batch) -> Tensor:
    """[D, N, C] for each place: rising evenly, the first, the last, the opening, and rising again."""
    rising, places = even_targets(batch), batch.places.expand_as(batch.mask)
    shapes = [rising, places == 0, places == batch.sizes[:, None] - 1, (-places / 2).exp(), rising]
    return torch.stack([each.double() for each in shapes], dim=2) * batch.mask[..., None]


def sums(batch: Batch, cues: Cues, orders: Tensor) -> Tensor:
    """[D, P, C + 2K] what the ranker sees of `orders` [D, P, N]."""
    rows = torch.arange(len(orders), device=orders.device)[:, None, None]
    placed = (cues.sentences[rows, orders] * profiles(batch)[:, None]).sum(2)
    apart = [cues.pairs[rows, orders[..., :-gap], orders[..., gap:]].sum(2) for gap in range(1, REACH + 1)]
    return torch.cat([placed, apart[0], torch.stack([each / gap for gap, each in enumerate(apart, 1)]).sum(0)], dim=2)


def ridge(features: sparse.csr_array, targets: Floats, penalty: float, groups: Ints | None = None) -> Floats:
    """Weights for each column of `targets`. With `groups`, each group of rows has a free intercept."""

    def centred(values: Floats) -> Floats:
        return values if groups is None else values - np.bincount(groups, values)[groups] / np.bincount(groups)[groups]

    weights, used = np.zeros((features.shape[1], targets.shape[1])), np.unique(features.indices)
    if len(used):
        narrow = features[:, used]
        turned = narrow.T.tocsr()
        operator = LinearOperator(narrow.shape, lambda w: centred(narrow @ w), lambda r: turned @ centred(r))
        for column, each in enumerate(targets.T):
            weights[used, column] = lsqr(operator, centred(each), penalty**0.5, atol=1e-4, btol=1e-4)[0]
    return weights


def rank(differences: Floats, penalty: float) -> Floats:
    """Logistic regression without an intercept: each row is an original less one of its shuffles."""
    scale = np.sqrt(np.square(differences).mean(0)).clip(min=1e-6)
    rows = differences / scale

    def loss(weights: Floats) -> tuple[float, Floats]:
        margins = rows @ weights
        slope = penalty * weights - special.expit(-margins) @ rows / len(rows)
        return penalty * weights @ weights / 2 - special.log_expit(margins).mean(), slope

    return optimize.minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B").x / scale


class Stacked(Model[StackedConfig]):
    config_type = StackedConfig
    metric = "discrimination"
    fitting = "direct"

    def __init__(self, config: StackedConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        if config.sentence_vectors and not lexicon.vector_size:
            raise UserError("model.sentence_vectors=true needs data.sentence_vectors: mean, or a Hugging Face encoder.")
        fitted = partial(torch.nn.Parameter, requires_grad=False)
        self.rarity = fitted(torch.ones(BUCKETS))
        self.placing = fitted(torch.zeros(BUCKETS + lexicon.vector_size * config.sentence_vectors, PROFILES))
        self.linking = fitted(torch.zeros(BUCKETS, 1))
        self.ranking = fitted(torch.zeros(SENTENCE_CUES + 2 * PAIR_CUES))

    @classmethod
    def reads(cls, config: StackedConfig) -> Reads:
        return frozenset({"text", "vectors"} if config.sentence_vectors else {"text"})

    def read(self, batch: Batch, text: Text) -> Reading:
        rarity = self.rarity.cpu().double().numpy()
        unigrams = tf_idf(text.unigrams, rarity)
        features = unigrams + tf_idf(text.bigrams, rarity)
        if self.config.sentence_vectors and batch.vectors is not None:
            vectors = functional.normalize(on_host(batch.vectors)).numpy()
            features = sparse.hstack([features, sparse.csr_array(vectors)], "csr")
        return Reading(batch, text, features, text.cosines(unigrams), text.links(rarity))

    def cues(self, reading: Reading, placed: Floats, linked: Floats) -> Cues:
        """From the first stage's predictions: [S, PROFILES] and [Q, 1]."""
        batch, text, _, cosines, links = reading
        config, sizes, within = self.config, batch.sizes[:, None, None], batch.host.cells[1].numpy()
        tensor = partial(to_device, device=batch.device)
        own = np.column_stack([placed * [1, *[config.ends] * 3], np.log(text.lengths)])
        sentences = batch.by_document(tensor(own))
        sentences = (sentences - sentences.sum(1, keepdim=True) / sizes) * batch.mask[..., None]

        pairs = sentences.new_zeros(*batch.mask.shape, len(batch.places), PAIR_CUES)
        listed = [
            (cosines.row, cosines.col, cosines.data * config.cohesion),
            (links.first, links.second, links.overlap * config.cohesion),
            (links.first, links.second, linked[:, 0] * config.links),
        ]
        for cue, (first, second, values) in enumerate(listed):
            pairs[tensor(text.document[first]), tensor(within[first]), tensor(within[second]), cue] = tensor(
                values
            ).double()
        pairs[..., 3] = (sentences[:, :, None, 0] - sentences[:, None, :, 0]).abs() * config.smoothness
        if config.sentence_vectors and batch.vectors is not None:
            vectors = batch.by_document(functional.normalize(batch.vectors))
            pairs[..., 4] = vectors @ vectors.mT
        distinct = (batch.mask[:, :, None] & batch.mask[:, None] & (batch.places[:, None] != batch.places))[..., None]
        mean = (pairs * distinct).sum((1, 2), keepdim=True) / (sizes * (sizes - 1)).clamp(min=1)[..., None]
        return Cues(sentences, (pairs - mean) * distinct)

    def fit(self, examples: Examples) -> None:
        batches, golds = zip(*islice(examples(), self.config.batches), strict=True)
        texts = [Text(each) for each in batches]
        self.rarity.copy_(torch.from_numpy(rarities(texts)))
        readings = [self.read(*each) for each in zip(batches, texts, strict=True)]
        differences = []
        for reading, gold, placed, linked in zip(readings, golds, *self.first_stage(readings, golds), strict=True):
            orders = torch.cat([gold[:, None], reading.batch.shuffles(0, SHUFFLES)], dim=1)
            found = sums(reading.batch, self.cues(reading, placed, linked), orders)
            differences.append((found[:, :1] - found[:, 1:]).flatten(0, 1).cpu().numpy())
        self.ranking.copy_(torch.from_numpy(rank(np.concatenate(differences), self.config.ranker_penalty)))

    def first_stage(self, readings: list[Reading], golds: tuple[Tensor, ...]) -> tuple[list[Floats], list[Floats]]:
        """Fit both ridges. Returns each batch's predictions, by ridges that were fitted without their document."""
        parts, seen = [], 0
        for (batch, text, _, _, links), gold in zip(readings, golds, strict=True):
            place = gold.argsort(dim=1)[batch.mask].cpu().numpy()
            targets = profiles(batch).cpu().numpy()[text.document, place, :PROFILES]
            earlier = np.sign(place[links.second] - place[links.first])[:, None]
            parts.append((targets, seen + text.document, earlier, seen + text.document[links.first]))
            seen += len(gold)
        targets, document, earlier, owner = (np.concatenate(each) for each in zip(*parts, strict=True))
        features = sparse.vstack([each.features for each in readings], "csr")
        contexts = sparse.vstack([each.links.contexts for each in readings], "csr")

        def without(fold: int) -> tuple[Floats, Floats]:
            rows, pairs = document % FOLDS != fold, (owner % FOLDS != fold) & (earlier[:, 0] > 0)
            placing = ridge(features[rows], targets[rows], self.config.penalty, document[rows])
            return placing, ridge(contexts[pairs], earlier[pairs].astype(float), self.config.link_penalty)

        placed, linked = np.zeros(targets.shape), np.zeros(earlier.shape)
        for fold in range(min(FOLDS, seen)):
            (placing, linking), rows, pairs = without(fold), document % FOLDS == fold, owner % FOLDS == fold
            placed[rows], linked[pairs] = features[rows] @ placing, contexts[pairs] @ linking
        for parameter, weights in zip((self.placing, self.linking), without(FOLDS), strict=True):
            parameter.copy_(torch.from_numpy(weights))
        sentences, pairs = np.cumsum([(len(each[0]), len(each[2])) for each in parts], axis=0)[:-1].T
        return np.split(placed, sentences), np.split(linked, pairs)

    def encode(self, batch: Batch) -> Cues:
        reading = self.read(batch, Text(batch))
        placed = reading.features @ self.placing.cpu().numpy()
        return self.cues(reading, placed, reading.links.contexts @ self.linking.cpu().numpy())

    def score(self, batch: Batch, encoded: Cues, orders: Tensor) -> Tensor:
        """The ranker's sum over its spread among shuffles and the root of n - 1: for one cue, a correlation."""
        own, shuffled = (sums(batch, encoded, each) @ self.ranking.double() for each in (orders, batch.shuffles(1, 32)))
        return own / (shuffled.square().mean(1) * (batch.sizes - 1)).sqrt().clamp(min=1e-6)[:, None]

    def order(self, batch: Batch, encoded: Cues) -> Tensor:
        own, adjacent, near = self.ranking.double().split([SENTENCE_CUES, PAIR_CUES, PAIR_CUES])
        # Summed by parts: each step costs the cues of all that is placed, times the profile's rise to the next place.
        rises = profiles(batch).diff(dim=1, append=encoded.sentences[:, :1] * 0)
        extend = partial(self.extend, encoded.sentences * own, rises, encoded.pairs @ adjacent, encoded.pairs @ near)
        return search(batch, self.config, extend, partial(self.score, batch, encoded))

    def extend(self, sentences: Tensor, rises: Tensor, adjacent: Tensor, near: Tensor, beams: Beams) -> Tensor:
        size, step, rows = beams.free.shape[2], beams.prefix.shape[2], beams.documents[:, None]
        costs = (sentences[beams.documents, :size] * rises[rows, step]).sum(2)[:, None]  # [G, 1, n]
        gains = -costs - (costs * ~beams.free).sum(2, keepdim=True)
        for gap in range(1, min(step, REACH) + 1):
            earlier = beams.prefix[..., -gap]
            gains += near[rows, earlier, :size] / gap + adjacent[rows, earlier, :size] * (gap == 1)
        return beams.totals[..., None] + gains
