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
    unpinned: bool = False  # its weights are the first release's, which recorded no revisions
    first_piece: bool = False  # a pretrained encoder sums a sentence up by its first word piece, even a causal one


class Loss(NamedTuple):
    """The loop divides `total` by `weight` summed over all workers."""

    total: Tensor
    weight: Tensor


class Model(nn.Module, ABC, Generic[C]):
    """A coherence model: it orders a bag of sentences, and scores a given order."""

    config_type: ClassVar[type[Config]]
    metric: ClassVar[str] = "tau"  # the default objective: that of the model's paper
    fitting: ClassVar[Literal["gradient", "direct", "none"]] = "gradient"
    judges_only_order: ClassVar[bool] = True  # so a text of one sentence gets no score

    def __init__(self, config: C, lexicon: Lexicon) -> None:
        super().__init__()
        self.config = config
        base = getattr(lexicon, "base", None)  # a model that reads no words may be given no lexicon
        self.base = base.requires_grad_(False) if base else None  # saved with this model

    @classmethod
    def builds_on(cls, config: C) -> str | None:
        """A model's name or a run's id. That model is trained first, and is `self.base`."""
        return None

    @classmethod
    def downloads(cls, config: C) -> Sequence[str]:
        """The Hugging Face models that it loads. Their commits become part of a job, and of the saved model."""
        return ()

    @classmethod
    def reads(cls, config: C) -> Reads:
        """The parts of a `Batch` that the model needs."""
        return frozenset({"tokens"})

    def loss(self, batch: Batch, gold: Tensor) -> Loss:
        """For `fitting = "gradient"`. `gold` is [D, N], the true orders."""
        raise NotImplementedError

    def step_sizes(self) -> dict[str, float]:
        """Learning rates for the parameters whose names start so; the others have `learning_rate`."""
        return {}

    def pace(self, progress: float) -> float:
        """What multiplies every learning rate, when this share of all epochs' steps has been taken."""
        return 1.0

    def fit(self, examples: Examples) -> None:
        """For `fitting = "direct"`: closed form or EM. The result must land in the `state_dict`."""
        raise NotImplementedError

    def forward(self, batch: Batch, gold: Tensor) -> Loss:
        return self.loss(batch, gold)

    @abstractmethod
    def encode(self, batch: Batch) -> Any:
        """Do the work that does not depend on the order; `score` and `order` get the result."""

    @abstractmethod
    def score(self, batch: Batch, encoded: Any, orders: Tensor) -> Tensor:
        """[D, P] for orders [D, P, N]: higher is more coherent, on a scale that does not grow with length."""

    @abstractmethod
    def order(self, batch: Batch, encoded: Any) -> Tensor:
        """[D, N] the predicted orders."""

    def extension(self, batch: Batch, encoded: Any) -> Extend | None:
        """If `order` is a beam search, how it scores a longer prefix. An ensemble searches by the mean of these."""
        return None
