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


def _mean(each: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(each)).mean(0)


class Ensemble(Model[Any]):
    fitting = "none"

    def __init__(self, members: Sequence[Model[Any]]) -> None:
        super().__init__(members[0].config, None)  # type: ignore[arg-type]
        self.members: Any = nn.ModuleList(members)

    def reads(self, config: Any) -> Reads:  # type: ignore[override]
        return self.members[0].reads(config)

    def encode(self, batch: Batch) -> list[Any]:
        return [each.encode(batch) for each in self.members]

    def score(self, batch: Batch, encoded: list[Any], orders: Tensor) -> Tensor:
        return _mean(each.score(batch, own, orders) for each, own in zip(self.members, encoded, strict=True))

    def order(self, batch: Batch, encoded: list[Any]) -> Tensor:
        """By the mean of the members' positions, or of their beams' steps; or else the best of their own orders."""
        paired, score = list(zip(self.members, encoded, strict=True)), partial(self.score, batch, encoded)
        if isinstance(self.members[0], Regressor):
            return sort(batch, _mean(encoded))
        steps = [each.extension(batch, own) for each, own in paired]
        if steps[0] and isinstance(self.config, SearchConfig):
            return search(batch, self.config, lambda beams: _mean(each(beams) for each in steps), score)
        orders = torch.stack([each.order(batch, own).where(batch.mask, batch.places) for each, own in paired], dim=1)
        return orders.take_along_dim(score(orders).argmax(1)[:, None, None], dim=1)[:, 0]


def members_of(model: Model[Any]) -> list[Model[Any]]:
    return list(model.members) if isinstance(model, Ensemble) else [model]
