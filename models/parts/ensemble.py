"""Several trained copies of one model, which answer as one."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from cohlab.models.base import Model, Reads
from cohlab.models.batch import Batch
from cohlab.models.parts.decoders import SearchConfig, search, sort
from cohlab.models.parts.regression import Regressor


def _mean(tensors: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(tensors)).mean(0)


class Ensemble(Model[Any]):
    """Scores an order by the mean of its members' scores."""

    fitting = "none"

    def __init__(self, members: Sequence[Model[Any]]) -> None:
        super().__init__(members[0].config, None)  # type: ignore[arg-type]
        self.members: Any = nn.ModuleList(members)

    def reads(self, config: Any) -> Reads:  # type: ignore[override]
        return self.members[0].reads(config)

    def encode(self, batch: Batch) -> list[Any]:
        return [member.encode(batch) for member in self.members]

    def score(self, batch: Batch, encoded: list[Any], orders: Tensor) -> Tensor:
        members = zip(self.members, encoded, strict=True)
        return _mean(member.score(batch, encoding, orders) for member, encoding in members)

    def order(self, batch: Batch, encoded: list[Any]) -> Tensor:
        """Return [D, N] the orders, by combining the members at the earliest step that their model allows."""
        if isinstance(self.members[0], Regressor):  # sort by the mean predicted position
            return sort(batch, _mean(encoded))

        members = list(zip(self.members, encoded, strict=True))
        score = partial(self.score, batch, encoded)
        extensions = [member.extension(batch, encoding) for member, encoding in members]
        if extensions[0] and isinstance(self.config, SearchConfig):  # one beam search, by the mean of each step
            return search(batch, self.config, lambda beams: _mean(extend(beams) for extend in extensions), score)

        # Otherwise each member proposes an order, and the one with the best mean score wins.
        proposals = [member.order(batch, encoding).where(batch.mask, batch.places) for member, encoding in members]
        orders = torch.stack(proposals, dim=1)  # [D, members, N]
        best = score(orders).argmax(1)
        return orders.take_along_dim(best[:, None, None], dim=1)[:, 0]


def members_of(model: Model[Any]) -> list[Model[Any]]:
    """Return an ensemble's members, or a list of the one model."""
    return list(model.members) if isinstance(model, Ensemble) else [model]
