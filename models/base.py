"""The interface that every model implements. Shapes are explained in batch.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from cohlab.models.batch import Batch
from cohlab.models.config import Config, option
from cohlab.models.parts.decoders import Extend

C = TypeVar("C", bound=Config)

Reads = frozenset[Literal["tokens", "text", "vectors", "parses"]]
Examples = Callable[[], Iterator[tuple[Batch, Tensor]]]  # each call is a pass: batches with true orders


@dataclass(frozen=True, kw_only=True)
class GradientConfig(Config):
    """What the training loop reads from a model that is fitted by gradients."""

    optimizer: Literal["adam", "adamw", "adagrad", "sgd"] = option("adam", "the update rule")
    learning_rate: float = option(2e-3, "step size", low=1e-9)
    weight_decay: float = option(0.0, "L2 penalty; decoupled for adamw", low=0)
    batch_size: int = option(64, "documents in a step, over all workers", low=1, high=65536)
    epochs: int = option(20, "most epochs to train; 0 keeps the model of init= as it is", low=0)
    epoch_steps: int = option(200, "an epoch is one pass over train, or this many steps if fewer", low=1)
    patience: int = option(5, "stop after this many epochs with no gain; 0 keeps the last epoch", low=0)
    averaging: float = option(0.995, "decay of the weight average that is scored; 0 is off", low=0, high=0.9999)


@dataclass(frozen=True)
class Lexicon:
    """What a model may know of its corpus when it is built."""

    vocabulary: Sequence[str]
    embeddings: NDArray[np.float32]  # [V, E]
    vector_size: int = 0  # F of the precomputed sentence vectors; 0 if there are none
    base: "Model[Any] | None" = None  # the model that `Model.builds_on` names
    revisions: Mapping[str, str] = field(default_factory=dict)  # NAME@COMMIT for each of `Model.downloads`
    first_piece: bool = False  # a pretrained encoder sums a sentence up by its first word piece, even a causal one


class Loss(NamedTuple):
    """A batch's loss, as a sum and the number of its terms.

    The training loop minimises `total` divided by `weight`, each summed over all workers.
    """

    total: Tensor
    weight: Tensor


class Model(nn.Module, ABC, Generic[C]):
    """A coherence model: it orders a bag of sentences, and scores a given order."""

    config_type: ClassVar[type[Config]]
    metric: ClassVar[str] = "tau"  # the default objective: that of the model's paper
    fitting: ClassVar[Literal["gradient", "direct", "none"]] = "gradient"
    judges_only_order: ClassVar[bool] = True  # so a text of one sentence gets no score
    uses_gpu: ClassVar[bool] = True  # if not, it gets none by default: it computes on the host, as in NumPy
    true_order_fields: ClassVar[frozenset[str]] = frozenset()  # only `loss` reads them, so ratings leave them unused
    most_sentences: ClassVar[int | None] = None  # a longer document is refused, rather than scored or ordered
    most_sentences_to_order: ClassVar[int | None] = None  # a lower limit, if ordering costs far more than scoring

    def __init__(self, config: C, lexicon: Lexicon) -> None:
        super().__init__()
        self.config = config
        base = getattr(lexicon, "base", None)  # a model that reads no words may be given no lexicon
        self.base = base.requires_grad_(False) if base else None  # saved with this model

    @classmethod
    def builds_on(cls, config: C) -> str | None:
        """Return the name of a model, or the id of a run, that is trained first and becomes `self.base`."""
        return None

    @classmethod
    def downloads(cls, config: C) -> Sequence[str]:
        """Return the Hugging Face models that it loads. Their commits become part of a job and a saved model."""
        return ()

    @classmethod
    def reads(cls, config: C) -> Reads:
        """Return the parts of a `Batch` that the model needs. Without its name, an optional part is None."""
        return frozenset({"tokens"})

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """Return the loss for the true orders `gold` [D, N]. Needed if `fitting` is "gradient"."""
        raise NotImplementedError

    def preference_loss(self, batch: Batch, given: Tensor, pairs: Tensor) -> Loss:
        """Return the loss for rated texts, which stand in the orders `given` [D, N].

        Each row of `pairs` [K, 2] names a document that people preferred, and then the one that they liked less.
        By default it is the Bradley-Terry loss of `score`, which must then carry gradients.
        """
        scores = self.score(batch, self.encode(batch), given[:, None])[:, 0]
        better, worse = scores[pairs].unbind(1)
        return Loss(nn.functional.softplus(worse - better).sum(), scores.new_full((), len(pairs)))

    def before_training(self, examples: Examples) -> None:
        """Look at the training documents before the first gradient step, for example to keep a pool of sentences.

        It is called again when a training resumes, so what it keeps need not be in the `state_dict`.
        """

    def step_sizes(self) -> dict[str, float]:
        """Return learning rates by the prefix of a parameter's name. Other parameters have `learning_rate`."""
        return {}

    def pace(self, progress: float) -> float:
        """Return the factor on every learning rate at `progress`, which runs from 0 to 1 over all epochs."""
        return 1.0

    def fit(self, examples: Examples) -> None:
        """Fit in closed form or by EM, into the `state_dict`. Needed if `fitting` is "direct"."""
        raise NotImplementedError

    def forward(self, batch: Batch, orders: Tensor, pairs: Tensor | None = None) -> Loss:
        """Return `loss`, or with `pairs` `preference_loss`. Training on several workers needs it under this name."""
        return self.loss(batch, orders) if pairs is None else self.preference_loss(batch, orders, pairs)

    @abstractmethod
    def encode(self, batch: Batch) -> Any:
        """Do the work that does not depend on the order; `score` and `order` get the result."""

    @abstractmethod
    def score(self, batch: Batch, encoded: Any, orders: Tensor) -> Tensor:
        """Return [D, P] the scores of `orders` [D, P, N].

        Higher is more coherent, on a scale that does not grow with the document's length.
        """

    @abstractmethod
    def order(self, batch: Batch, encoded: Any) -> Tensor:
        """Return [D, N] the predicted orders."""

    def extension(self, batch: Batch, encoded: Any) -> Extend | None:
        """Return the function that scores a longer prefix, if `order` is a beam search.

        An ensemble searches by the mean of its members' functions.
        """
        return None
