"""A pretrained encoder reads a text, and learns to prefer a real passage to a damaged copy of it.

Each sentence gets a logit, its *fit*, from the encoder's vectors and the measures of parts/cohesion.py.
A text's score is the mean fit. Two losses train it: a real passage should outscore its copy, and each fit should tell
whether the damage has touched that sentence.

`reading` says what the encoder sees at once. If it reads each sentence alone, a passage's copies cost little more than
the passage does. In pairs, an encoder that was pretrained on pairs needs no fine-tuning. Reading the sentences
together, as the papers below do, takes a far longer training.

Choosing the copies that now score highest follows Jwalapuram, Joty and Lin (2022). Intruders from similar texts, and
the mix with the scores of neighbouring pairs, follow CoUDA (Zhu et al. 2024).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, pairwise
from random import Random
from typing import Literal

import torch
from torch import Tensor, nn

from cohlab.models.base import Examples, GradientConfig, Lexicon, Loss, Model, Reads
from cohlab.models.batch import Batch
from cohlab.models.config import option
from cohlab.models.parts.cohesion import ECHO_COUNT, SIMILARITY_COUNT, earlier_vectors, echoes, similarities
from cohlab.models.parts.damage import Copy, DamageConfig, Passage
from cohlab.models.parts.decoders import Extend, SearchConfig, search
from cohlab.models.parts.devices import to_device
from cohlab.models.parts.layers import head, take
from cohlab.models.parts.neighbours import by_neighbours
from cohlab.models.parts.pair_reader import PairReader
from cohlab.models.parts.plain_text import plain
from cohlab.models.parts.sentence_reader import SentenceReader
from cohlab.models.parts.similar_sentences import SimilarSentences
from cohlab.models.parts.word_pieces import Pieces, sentence_rows, stretch_means, to_pieces

WARM_UP = 0.05  # share of the training over which the learning rates rise
MEASURE_SCALE = 4.0  # a few measures must be heard beside hundreds of features from the encoder
TEXTS_AT_ONCE = 1024  # bounds the memory when many orders or pairs are scored


@dataclass(frozen=True, kw_only=True)
class ContrastiveConfig(GradientConfig, DamageConfig, SearchConfig):
    """The settings of `contrastive`."""

    pretrained: str = option("sentence-transformers/all-MiniLM-L6-v2", "a Hugging Face encoder, or its folder")
    pretrained_rate: float = option(5e-5, "learning rate of the encoder's layers that are trained", low=1e-9)
    reading: Literal["alone", "pairs", "together"] = option(
        "alone", "what the encoder reads at once: each sentence alone, pairs of neighbours, or all together"
    )
    window: int = option(256, "most word pieces read at once; a longer text takes several", low=8)
    frozen_share: float = option(1.0, "share of the encoder's layers, from below, left untrained", low=0, high=1)
    echoes: bool = option(True, "a sentence's fit also reads how many of its word pieces repeat earlier sentences")
    hidden_size: int = option(128, "width of the layer that gives a sentence's fit", low=1)
    dropout: float = option(0.0, "dropout in the encoder and the layer above it", low=0, high=0.9)
    negatives: int = option(4, "damaged copies that each passage is trained against", low=1, high=64)
    hard_negatives: int = option(1, "each copy is the highest-scoring of this many; 1 is off", low=1, high=64)
    sentence_weight: float = option(1.0, "weight of the loss on each sentence's fit, beside the text's", low=0)
    neighbour_weight: float = option(
        0.0, "share of the score that comes from neighbouring pairs, each read alone", low=0, high=1, decoding=True
    )
    optimizer: Literal["adam", "adamw", "adagrad", "sgd"] = "adamw"
    learning_rate: float = 1e-3
    batch_size: int = 8
    epochs: int = 2
    patience: int = 0
    averaging: float = 0.0


class Contrastive(Model[ContrastiveConfig]):
    """Scores a text by how well its sentences fit, and orders sentences by the fit of each after another."""

    config_type = ContrastiveConfig
    metric = "discrimination"
    judges_only_order = False
    most_sentences_to_order = 100  # ordering reads every pair of sentences as a text
    true_order_fields = frozenset({*DamageConfig.options(), "negatives", "hard_negatives", "sentence_weight"})

    @classmethod
    def reads(cls, config: ContrastiveConfig) -> Reads:
        return frozenset({"text"})

    @classmethod
    def downloads(cls, config: ContrastiveConfig) -> Sequence[str]:
        return [config.pretrained]

    def __init__(self, config: ContrastiveConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        named = lexicon.revisions.get(config.pretrained, config.pretrained)
        in_pairs = config.reading == "pairs"
        reader_type = PairReader if in_pairs else SentenceReader
        self.reader = reader_type(named, config.window, config.dropout, config.frozen_share)
        self.from_vectors = nn.Linear((1 if in_pairs else 3) * self.reader.size, config.hidden_size)
        measure_count = 1 + (0 if in_pairs else SIMILARITY_COUNT) + (ECHO_COUNT if config.echoes else 0)
        self.from_measures = nn.Linear(measure_count, config.hidden_size, bias=False)
        self.head = head(config.hidden_size, 1, config.dropout, nn.GELU)
        self.head[-2].register_parameter("bias", None)  # a difference of two scores would cancel it
        self.pool: SimilarSentences | None = None

    def step_sizes(self) -> dict[str, float]:
        return {"reader.network.": self.config.pretrained_rate}

    def pace(self, progress: float) -> float:
        return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))

    def before_training(self, examples: Examples) -> None:
        """Keep a pool of training sentences, from which the intruders of other documents come."""
        if self.config.similar_intruder or self.config.random_intruder:
            documents = (document for batch, gold in examples() for document in _documents(batch, gold))
            self.pool = SimilarSentences(documents, self.config.pool_size)

    def encode(self, batch: Batch) -> list[Pieces]:
        """Return the word pieces of the S sentences, from which case and spacing are gone."""
        assert batch.text is not None
        return to_pieces(self.reader.tokenizer, [plain(sentence) for sentence in batch.text])

    def fits(self, texts: Sequence[Sequence[Pieces]], device: torch.device) -> Tensor:
        """Return [sentences] the fit of each sentence of the texts, end to end."""
        starts = range(0, len(texts), TEXTS_AT_ONCE)
        return torch.cat([self._fits(texts[start : start + TEXTS_AT_ONCE], device) for start in starts])

    def _fits(self, texts: Sequence[Sequence[Pieces]], device: torch.device) -> Tensor:
        vectors, measures = self._read(texts, device)
        is_first = torch.tensor([[place == 0] for text in texts for place in range(len(text))], dtype=vectors.dtype)
        measures.insert(0, to_device(is_first, device))
        if self.config.echoes:
            shares = torch.tensor([row for text in texts for row in echoes(text)], dtype=vectors.dtype)
            measures.append(to_device(shares, device))
        hidden = self.from_vectors(vectors) + MEASURE_SCALE * self.from_measures(torch.cat(measures, dim=1))
        return self.head(hidden)

    def _read(self, texts: Sequence[Sequence[Pieces]], device: torch.device) -> tuple[Tensor, list[Tensor]]:
        """Return a vector that describes each sentence with the previous one, and any measures of their likeness."""
        if self.config.reading == "pairs":
            return self.reader(texts, device), []
        read_as = texts if self.config.reading == "together" else [[sentence] for text in texts for sentence in text]
        vectors = self.reader(read_as, device)  # [sentences, F]
        earlier = earlier_vectors(vectors, [len(text) for text in texts])  # [sentences, LOOK_BACK, F]
        previous = earlier[:, 0]
        return torch.cat([vectors, previous, vectors * previous], dim=1), [similarities(vectors, earlier)]

    def score(self, batch: Batch, encoded: list[Pieces], orders: Tensor) -> Tensor:
        """Return [D, P] the sentences' mean fit: in the whole text, and mixed in, after their neighbour alone."""
        texts, share = sentence_rows(batch, orders), self.config.neighbour_weight
        weighted = []
        if share < 1:
            weighted.append((1 - share) * self.fits([[encoded[row] for row in text] for text in texts], batch.device))
        if share > 0:
            pairs = [pair for text in texts for pair in (text[:1], *pairwise(text))]
            weighted.append(share * self.last_fits(encoded, batch.device, pairs))
        return stretch_means(torch.stack(weighted).sum(0), [len(text) for text in texts]).view(orders.shape[:2])

    def last_fits(self, encoded: list[Pieces], device: torch.device, texts: Sequence[Sequence[int]]) -> Tensor:
        """Return [texts] the fit of each text's last sentence. The texts are indices into S."""
        distinct = list(dict.fromkeys(map(tuple, texts)))
        fits = self.fits([[encoded[row] for row in text] for text in distinct], device)
        ends = dict(zip(distinct, accumulate(map(len, distinct)), strict=True))
        return take(fits, to_device(torch.tensor([ends[tuple(text)] - 1 for text in texts]), device))

    def order(self, batch: Batch, encoded: list[Pieces]) -> Tensor:
        return search(batch, self.config, self.extension(batch, encoded), partial(self.score, batch, encoded))

    def extension(self, batch: Batch, encoded: list[Pieces]) -> Extend:
        """Search for the order whose neighbouring pairs fit best."""
        with torch.no_grad():
            return by_neighbours(batch, partial(self.last_fits, encoded, batch.device))

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """Return the loss of one passage of each document against its damaged copies, weighted by their number."""
        passages = self.passages(batch, gold)
        damaged = self.damaged_copies(passages, batch.device)
        copies = [passage.real() for passage in passages] + list(chain(*damaged))
        sizes = [len(copy.sentences) for copy in copies]
        fits = self.copy_fits(copies, batch.device)

        # 1 for a sentence that fits, -1 for one that does not, and 0 where that is unclear.
        signs = torch.tensor([{True: 1, False: -1, None: 0}[fit] for copy in copies for fit in copy.fits])
        signs = to_device(signs, batch.device)
        sentence_losses = stretch_means(nn.functional.softplus(-signs * fits) * signs.abs(), sizes)  # [copies]
        scores = stretch_means(fits, sizes)  # [copies]

        real_rows = [row for row, of_passage in enumerate(damaged) for _ in of_passage]
        real = to_device(torch.tensor(real_rows, dtype=torch.long), batch.device)
        text_loss = nn.functional.softplus(scores[len(passages) :] - take(scores, real)).sum()
        sentence_loss = sentence_losses[len(passages) :].sum() + take(sentence_losses, real).sum()
        return Loss(text_loss + self.config.sentence_weight * sentence_loss, scores.new_full((), len(real_rows)))

    def passages(self, batch: Batch, gold: Tensor) -> list[Passage]:
        """Draw a passage of each document, with a source of randomness that depends on that document alone."""
        seeds = batch.host.random(0, 2).tolist()
        return [
            Passage([plain(sentence) for sentence in document], self.config, self.pool, Random(str(seed)))
            for document, seed in zip(_documents(batch, gold), seeds, strict=True)
        ]

    @torch.no_grad()
    def damaged_copies(self, passages: Sequence[Passage], device: torch.device) -> list[list[Copy]]:
        """Return each passage's negatives. A hard one is the best of its kind, so that no kind crowds out the rest."""
        count = self.config.hard_negatives
        draws = [[passage.damaged(count) for _ in range(self.config.negatives)] for passage in passages]
        candidates = [copy for of_passage in draws for draw in of_passage for copy in draw]
        if count == 1 or not candidates:
            return [list(chain(*of_passage)) for of_passage in draws]
        scores = stretch_means(self.copy_fits(candidates, device), [len(copy.sentences) for copy in candidates])
        hardest = iter(scores.view(-1, count).argmax(1).tolist())
        return [[draw[next(hardest)] for draw in of_passage if draw] for of_passage in draws]

    def copy_fits(self, copies: Sequence[Copy], device: torch.device) -> Tensor:
        """Return the fit of each sentence of the copies, end to end."""
        sentences = list(dict.fromkeys(sentence for copy in copies for sentence in copy.sentences))
        pieces = dict(zip(sentences, to_pieces(self.reader.tokenizer, sentences), strict=True))
        return self.fits([[pieces[sentence] for sentence in copy.sentences] for copy in copies], device)


def _documents(batch: Batch, gold: Tensor) -> list[list[str]]:
    """Return each document's sentences in their true order."""
    assert batch.text is not None
    return [[batch.text[row] for row in rows] for rows in sentence_rows(batch, gold[:, None])]
