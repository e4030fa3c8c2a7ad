"""Improve orders by small random changes, for a whole batch at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from cohlab.models.batch import Batch
from cohlab.models.config import Config, option

FIRST_STREAM = 1000  # of `Batch.random`; one for each generation


@dataclass(frozen=True, kw_only=True)
class EvolutionConfig(Config):
    """The settings of the search. None of them affects training."""

    search: Literal["genetic", "greedy", "none"] = option("genetic", "how the first order is improved", decoding=True)
    population: int = option(16, "new orders in a generation", low=1, high=1024, decoding=True)
    generations: int = option(8, "rounds of the search", low=1, high=1000, decoding=True)
    survivors: int = option(4, "fittest orders that the genetic search breeds from", low=1, high=1024, decoding=True)
    crossover: float = option(0.3, "share of its orders that have two parents", low=0, high=1, decoding=True)
    reach: int = option(3, "most places apart of the two ends of a change", low=1, decoding=True)


def agreement(batch: Batch, orders: Tensor, reference: Tensor) -> Tensor:
    """Return [D, P] Kendall's tau of `orders` [D, P, N] with `reference` [D, N]."""
    ranks = reference.argsort(dim=1)[:, None].expand_as(orders).gather(2, orders)
    discordant = (ranks[..., :, None] > ranks[..., None, :]).triu().sum((2, 3))
    sizes = batch.sizes[:, None]
    return 1 - 4 * discordant / (sizes * (sizes - 1)).clamp(min=1)


def mutate(batch: Batch, orders: Tensor, draws: Tensor, reach: int) -> Tensor:
    """Change each of `orders` [D, P, N] once, between two places that are at most `reach` apart.

    Its three uniform `draws` [D, P, 3] choose the distance, the first place, and the kind of change.
    """
    places = batch.places
    last = batch.sizes[:, None, None] - 1
    gap = (1 + (draws[..., :1] ** 2 * last.clamp(max=reach)).long()).minimum(last)  # small ones are likelier
    low = (draws[..., 1:2] * (last - gap + 1)).long()  # [D, P, 1]
    high = low + gap

    # For each kind of change, [D, P, N] the place from which each place from low to high takes its sentence.
    swap = torch.where(places == low, high, torch.where(places == high, low, places))
    move_later = torch.where(places == high, low, places + 1)
    move_earlier = torch.where(places == low, high, places - 1)
    reverse = low + high - places
    changes = torch.stack([swap, move_later, move_earlier, reverse])
    kind = (draws[..., 2:] * len(changes)).long()
    source = changes.gather(0, kind.expand_as(orders)[None])[0]
    return orders.gather(2, torch.where((places >= low) & (places <= high), source, places))


def cross(mother: Tensor, father: Tensor) -> Tensor:
    """Return the orders [D, P, N] that sort by the parents' mean position.

    This keeps every precedence that the parents share. Ties go to the mother.
    """
    places = (mother.argsort(dim=2) + father.argsort(dim=2)).gather(2, mother)
    return mother.gather(2, places.argsort(dim=2, stable=True))


def evolve(batch: Batch, start: Tensor, fitness: Callable[[Tensor], Tensor], config: EvolutionConfig) -> Tensor:
    """Return [D, N] the fittest order found from `start`. `fitness` gets each generation as one batch [D, P, N].

    The greedy search is the genetic one with one survivor: it takes the best of some random changes, if that gains.
    """
    if config.search == "none":
        return start
    survivors = config.survivors if config.search == "genetic" else 1
    orders = start[:, None]  # [D, survivors, N], the fittest first
    scores = fitness(orders)
    for generation in range(config.generations):
        # Six draws for each child: three for its mutation, one for each parent, and one for whether it has two.
        draws = batch.random(FIRST_STREAM + generation, config.population, 6)
        # Squaring a draw makes the fitter survivors likelier parents.
        mother = _rows(orders, (draws[..., 3] ** 2 * orders.shape[1]).long())
        father = _rows(orders, (draws[..., 4] ** 2 * orders.shape[1]).long())
        children = torch.where(draws[..., 5:] < config.crossover, cross(mother, father), mother)
        children = mutate(batch, children, draws[..., :3], config.reach)

        orders = torch.cat([orders, children], dim=1)
        scores = torch.cat([scores, fitness(children)], dim=1)
        is_repeat = (orders[:, :, None] == orders[:, None]).all(3).tril(-1).any(2)
        scores, ranking = scores.masked_fill(is_repeat, -torch.inf).sort(dim=1, descending=True, stable=True)
        orders, scores = _rows(orders, ranking[:, :survivors]), scores[:, :survivors]
    return orders[:, 0]


def _rows(orders: Tensor, chosen: Tensor) -> Tensor:
    """Return [D, K, N] the `chosen` [D, K] among `orders` [D, P, N]."""
    return orders.gather(1, chosen[..., None].expand(-1, -1, orders.shape[2]))
