"""Linear models of position and of cohesion, joined by a linear ranker. It suits corpora of a hundred documents.

First, ridge regressions learn where a sentence stands from its tf-idf, and which of two mentions of a word is the
earlier from the words around them. Then a logistic regression learns to tell originals from shuffles by a few sums
over the order. It sees predictions for documents that the first stage has not, or it would trust them too far.

Shapes beyond those of batch.py: C cues of a sentence, K cues of a pair, Q pairs of sentences that share a word.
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

PROFILES = 4  # functions of its position that are predicted for a sentence; see `profiles`
SENTENCE_CUES = PROFILES + 1  # C: those predictions, and the sentence's length
PAIR_CUES = 5  # K: tf-idf cosine, overlap of stems, direction of links, step in position, cosine of sentence vectors
REACH = 12  # sentences further apart add nothing
FOLDS = 10  # of the first stage's cross-validation
SHUFFLES = 100  # that the ranker sets against each original


@dataclass(frozen=True, kw_only=True)
class StackedConfig(SearchConfig):
    """The settings of `stacked`."""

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
    """A batch, with the inputs of the first stage."""

    batch: Batch
    text: Text
    features: sparse.csr_array  # [S, BUCKETS + F]
    cosines: sparse.coo_array  # [S, S]
    links: Links


class Cues(NamedTuple):
    """The inputs of the ranker. Each has a mean of zero within its document, so a random order scores about zero."""

    sentences: Tensor  # [D, N, C], which count by the `profiles` of their places
    pairs: Tensor  # [D, N, N, K], which count for neighbours, and again by one over their distance


def profiles(batch: Batch) -> Tensor:
    """Return [D, N, C] how much each cue of a sentence counts at each position."""
    places = batch.places.expand_as(batch.mask)
    rising = even_targets(batch)
    is_first = places == 0
    is_last = places == batch.sizes[:, None] - 1
    opening = (-places / 2).exp()
    by_cue = [rising, is_first, is_last, opening, rising]  # the last is for the sentence's length
    return torch.stack([profile.double() for profile in by_cue], dim=2) * batch.mask[..., None]


def sums(batch: Batch, cues: Cues, orders: Tensor) -> Tensor:
    """Return [D, P, C + 2K] the ranker's features of `orders` [D, P, N]."""
    document = torch.arange(len(orders), device=orders.device)[:, None, None]
    of_sentences = (cues.sentences[document, orders] * profiles(batch)[:, None]).sum(2)  # [D, P, C]
    by_gap = {
        gap: cues.pairs[document, orders[..., :-gap], orders[..., gap:]].sum(2)  # [D, P, K]
        for gap in range(1, REACH + 1)
    }
    of_near_pairs = torch.stack([total / gap for gap, total in by_gap.items()]).sum(0)
    return torch.cat([of_sentences, by_gap[1], of_near_pairs], dim=2)


def ridge(features: sparse.csr_array, targets: Floats, penalty: float, groups: Ints | None = None) -> Floats:
    """Return ridge weights for each column of `targets`. With `groups`, each group of rows has a free intercept."""

    def centred(values: Floats) -> Floats:
        if groups is None:
            return values
        return values - np.bincount(groups, values)[groups] / np.bincount(groups)[groups]

    weights = np.zeros((features.shape[1], targets.shape[1]))
    used_columns = np.unique(features.indices)
    if not len(used_columns):
        return weights
    narrow = features[:, used_columns]
    transposed = narrow.T.tocsr()
    # Centring the matrix would make it dense, so its products are centred.
    operator = LinearOperator(
        narrow.shape,
        matvec=lambda vector: centred(narrow @ vector),
        rmatvec=lambda residuals: transposed @ centred(residuals),
    )
    for column, target in enumerate(targets.T):
        weights[used_columns, column] = lsqr(operator, centred(target), damp=penalty**0.5, atol=1e-4, btol=1e-4)[0]
    return weights


def rank(differences: Floats, penalty: float) -> Floats:
    """Return the weights of a logistic regression with no intercept, whose rows are an original minus a shuffle."""
    scale = np.sqrt(np.square(differences).mean(0)).clip(min=1e-6)
    rows = differences / scale

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        margins = rows @ weights
        gradient = penalty * weights - special.expit(-margins) @ rows / len(rows)
        return penalty * weights @ weights / 2 - special.log_expit(margins).mean(), gradient

    return optimize.minimize(loss_and_gradient, np.zeros(len(scale)), jac=True, method="L-BFGS-B").x / scale


class Stacked(Model[StackedConfig]):
    """Ranks orders by ridge regressions' predictions of position, and by the words that near sentences share."""

    config_type = StackedConfig
    metric = "discrimination"
    fitting = "direct"
    uses_gpu = False

    def __init__(self, config: StackedConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        if config.sentence_vectors and not lexicon.vector_size:
            raise UserError("model.sentence_vectors=true needs data.sentence_vectors: mean, or a Hugging Face encoder.")
        feature_count = BUCKETS
        if config.sentence_vectors:
            feature_count += lexicon.vector_size
        fitted = partial(torch.nn.Parameter, requires_grad=False)
        self.rarity = fitted(torch.ones(BUCKETS))  # inverse document frequency
        self.placing = fitted(torch.zeros(feature_count, PROFILES))  # the ridge for position
        self.linking = fitted(torch.zeros(BUCKETS, 1))  # the ridge for the direction of links
        self.ranking = fitted(torch.zeros(SENTENCE_CUES + 2 * PAIR_CUES))  # the ranker

    @classmethod
    def reads(cls, config: StackedConfig) -> Reads:
        return frozenset({"text", "vectors"} if config.sentence_vectors else {"text"})

    def read(self, batch: Batch, text: Text) -> Reading:
        """Compute the first stage's inputs: tf-idf, its cosines, and the links between sentences."""
        rarity = self.rarity.cpu().double().numpy()
        unigrams = tf_idf(text.unigrams, rarity)
        features = unigrams + tf_idf(text.bigrams, rarity)
        if self.config.sentence_vectors and batch.vectors is not None:
            vectors = functional.normalize(on_host(batch.vectors)).numpy()
            features = sparse.hstack([features, sparse.csr_array(vectors)], "csr")
        return Reading(batch, text, features, text.cosines(unigrams), text.links(rarity))

    def cues(self, reading: Reading, placed: Floats, linked: Floats) -> Cues:
        """Return the ranker's cues, given the first stage's predictions `placed` [S, PROFILES] and `linked` [Q, 1]."""
        batch, text, _, cosines, links = reading
        config, sizes = self.config, batch.sizes[:, None, None]
        send = partial(to_device, device=batch.device)

        sentence_cues = np.column_stack([placed, np.log(text.lengths)])  # [S, C]
        if not config.ends:
            sentence_cues[:, 1:PROFILES] = 0
        sentences = batch.by_document(send(sentence_cues))
        sentences = (sentences - sentences.sum(1, keepdim=True) / sizes) * batch.mask[..., None]

        pairs = sentences.new_zeros(*batch.mask.shape, len(batch.places), PAIR_CUES)  # [D, N, N, K]
        within = batch.host.cells[1].numpy()  # [S] each sentence's index in its document

        def set_pair_cue(cue: int, first: Ints, second: Ints, values: Floats) -> None:
            pairs[send(text.document[first]), send(within[first]), send(within[second]), cue] = send(values).double()

        if config.cohesion:
            set_pair_cue(0, cosines.row, cosines.col, cosines.data)
            set_pair_cue(1, links.first, links.second, links.overlap)
        if config.links:
            set_pair_cue(2, links.first, links.second, linked[:, 0])
        if config.smoothness:
            pairs[..., 3] = (sentences[:, :, None, 0] - sentences[:, None, :, 0]).abs()
        if config.sentence_vectors and batch.vectors is not None:
            vectors = batch.by_document(functional.normalize(batch.vectors))
            pairs[..., 4] = vectors @ vectors.mT
        distinct = (batch.mask[:, :, None] & batch.mask[:, None] & (batch.places[:, None] != batch.places))[..., None]
        mean = (pairs * distinct).sum((1, 2), keepdim=True) / (sizes * (sizes - 1)).clamp(min=1)[..., None]
        return Cues(sentences, (pairs - mean) * distinct)

    def fit(self, examples: Examples) -> None:
        """Fit the inverse document frequencies, then the first stage, then the ranker."""
        batches, golds = zip(*islice(examples(), self.config.batches), strict=True)
        texts = [Text(batch) for batch in batches]
        self.rarity.copy_(torch.from_numpy(rarities(texts)))
        readings = [self.read(batch, text) for batch, text in zip(batches, texts, strict=True)]
        placed_by_batch, linked_by_batch = self.first_stage(readings, golds)
        differences = []
        for reading, gold, placed, linked in zip(readings, golds, placed_by_batch, linked_by_batch, strict=True):
            orders = torch.cat([gold[:, None], reading.batch.shuffles(0, SHUFFLES)], dim=1)
            features = sums(reading.batch, self.cues(reading, placed, linked), orders)
            differences.append((features[:, :1] - features[:, 1:]).flatten(0, 1).cpu().numpy())
        self.ranking.copy_(torch.from_numpy(rank(np.concatenate(differences), self.config.ranker_penalty)))

    def first_stage(self, readings: list[Reading], golds: tuple[Tensor, ...]) -> tuple[list[Floats], list[Floats]]:
        """Fit both ridges. Return each batch's predictions, by ridges that were fitted without their document."""
        by_batch = []
        document_count = 0
        for (batch, text, _, _, links), gold in zip(readings, golds, strict=True):
            position = gold.argsort(dim=1)[batch.mask].cpu().numpy()  # [S]
            targets = profiles(batch).cpu().numpy()[text.document, position, :PROFILES]  # [S, PROFILES]
            direction = np.sign(position[links.second] - position[links.first])[:, None]  # [Q, 1]; 1 is forward
            document = document_count + text.document  # [S], numbered through all batches
            by_batch.append((targets, document, direction, document[links.first]))
            document_count += len(gold)
        targets, document, direction, link_document = (np.concatenate(part) for part in zip(*by_batch, strict=True))
        features = sparse.vstack([reading.features for reading in readings], "csr")
        contexts = sparse.vstack([reading.links.contexts for reading in readings], "csr")

        def fit_without(fold: int | None) -> tuple[Floats, Floats]:
            rows = document % FOLDS != fold
            # A backward link is a forward one negated, and would teach nothing more.
            link_rows = (link_document % FOLDS != fold) & (direction[:, 0] > 0)
            placing = ridge(features[rows], targets[rows], self.config.penalty, document[rows])
            linking = ridge(contexts[link_rows], direction[link_rows].astype(float), self.config.link_penalty)
            return placing, linking

        placed, linked = np.zeros(targets.shape), np.zeros(direction.shape)
        for fold in range(min(FOLDS, document_count)):
            placing, linking = fit_without(fold)
            rows, link_rows = document % FOLDS == fold, link_document % FOLDS == fold
            placed[rows] = features[rows] @ placing
            linked[link_rows] = contexts[link_rows] @ linking

        placing, linking = fit_without(None)
        self.placing.copy_(torch.from_numpy(placing))
        self.linking.copy_(torch.from_numpy(linking))
        sentence_ends = np.cumsum([len(reading.text.lengths) for reading in readings])
        link_ends = np.cumsum([len(reading.links.first) for reading in readings])
        return np.split(placed, sentence_ends[:-1]), np.split(linked, link_ends[:-1])

    def encode(self, batch: Batch) -> Cues:
        """Run the first stage, and return the ranker's cues."""
        reading = self.read(batch, Text(batch))
        placed = reading.features @ self.placing.cpu().numpy()
        linked = reading.links.contexts @ self.linking.cpu().numpy()
        return self.cues(reading, placed, linked)

    def score(self, batch: Batch, encoded: Cues, orders: Tensor) -> Tensor:
        """Return [D, P] the ranker's output, divided by its spread among shuffles and by the root of n - 1.

        With a single cue this would be a correlation.
        """
        ranking = self.ranking.double()
        outputs = sums(batch, encoded, orders) @ ranking
        of_shuffles = sums(batch, encoded, batch.shuffles(stream=1, count=32)) @ ranking
        scale = (of_shuffles.square().mean(1) * (batch.sizes - 1)).sqrt()  # [D]
        return outputs / scale.clamp(min=1e-6)[:, None]

    def order(self, batch: Batch, encoded: Cues) -> Tensor:
        """Return [D, N] the orders that a search for the ranker's highest output finds."""
        of_sentences, of_adjacent, of_near = self.ranking.double().split([SENTENCE_CUES, PAIR_CUES, PAIR_CUES])
        rises = profiles(batch).diff(dim=1, append=encoded.sentences[:, :1] * 0)  # [D, N, C] to the next position
        sentences = encoded.sentences * of_sentences
        extend = partial(self.extend, sentences, rises, encoded.pairs @ of_adjacent, encoded.pairs @ of_near)
        return search(batch, self.config, extend, partial(self.score, batch, encoded))

    def extend(self, sentences: Tensor, rises: Tensor, adjacent: Tensor, near: Tensor, beams: Beams) -> Tensor:
        """Return the score of each prefix with each sentence added, shaped like `beams.free`.

        `sentences` [D, N, C] holds the weighted cues, and `adjacent` and `near` [D, N, N] the weighted pairs.
        """
        size, step = beams.free.shape[2], beams.prefix.shape[2]
        document = beams.documents[:, None]
        # Summed by parts: each step costs the cues of all that is placed, times the profile's rise to the next place.
        costs = (sentences[beams.documents, :size] * rises[document, step]).sum(2)[:, None]  # [G, 1, n]
        gains = -costs - (costs * ~beams.free).sum(2, keepdim=True)
        for gap in range(1, min(step, REACH) + 1):
            earlier = beams.prefix[..., -gap]
            pair_gains = near[document, earlier, :size] / gap
            if gap == 1:
                pair_gains += adjacent[document, earlier, :size]
            gains += pair_gains
        return beams.totals[..., None] + gains
