"""The `stored` command."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from rich.filesize import decimal

from cohlab.models.errors import UserError
from cohlab.platform.config.command_settings import StoredSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.housekeeping.stored_items import Item, size_of, stored_items
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block, Section
from cohlab.platform.store.storage import home

LARGEST_SHOWN = 10


@dataclass(frozen=True, kw_only=True, repr=False)
class ListingResult(Result):
    items: list[dict[str, Any]]
    bytes: int
    mlflow_bytes: int


@dataclass(frozen=True, kw_only=True, repr=False)
class RemovalResult(Result):
    removed: list[str]
    kept: list[dict[str, Any]]
    bytes: int


def stored(request: Request[StoredSettings]) -> ListingResult | RemovalResult:
    settings = request.settings
    items = [each for each in stored_items(settings.force) if settings.kind in (None, each.kind)]
    if settings.remove is None:
        return _listing(items, every=settings.kind is not None)
    items = _named(items, settings.remove)
    return _listing(items, every=True) if settings.dry_run else _removal(items)


def _named(items: list[Item], given: str) -> list[Item]:
    """A study's name may hold a comma or a star, so what is a name is never read as a list or a pattern."""
    names = {each.name for each in items}
    chosen = set()
    for word in [given] if given in names else [each.strip() for each in given.split(",")]:
        # The kind is never matched by a pattern: a lone star is too easily typed.
        kind = word.partition("/")[0]
        matches = {word} & names or {name for name in names if name.startswith(f"{kind}/") and fnmatchcase(name, word)}
        if not matches:
            raise UserError(
                f"Nothing stored is named '{word}', so nothing was removed. `cohlab stored` lists the names."
            )
        chosen |= matches
    return [each for each in items if each.name in chosen]


def _row(item: Item, users: list[str]) -> dict[str, Any]:
    return {"name": item.name, "kind": item.kind, "bytes": item.size, "about": item.about, "used_by": users}


def _total(items: list[Item]) -> int:
    return sum(each.size or 0 for each in items)


def _few(users: list[str]) -> str:
    return ", ".join(users[:2]) + (f" and {len(users) - 2} more" if len(users) > 2 else "")


def _listing(items: list[Item], every: bool) -> ListingResult:
    blocks: list[Block] = []
    kinds: dict[str, list[Item]] = defaultdict(list)
    for item in sorted(items, key=lambda each: -(each.size or 0)):
        kinds[item.kind].append(item)
    users = {each.name: each.users() for each in items}
    for kind, own in kinds.items():
        shown = [each for at, each in enumerate(own) if every or at < LARGEST_SHOWN or each.damaged]
        rest = f" (the largest {LARGEST_SHOWN}; kind={kind} lists all)" if len(shown) < len(own) else ""
        rows = [[each.name, each.size and decimal(each.size), each.about, _few(users[each.name])] for each in shown]
        blocks.append(
            Section(f"{kind}: {len(own):,}, {decimal(_total(own))}{rest}", ["name", "size", "what", "used by"], rows)
        )
    tracked = size_of(home() / "mlflow.db") + size_of(home() / "artifacts")
    blocks.append(
        f"These take {decimal(_total(items))}. MLflow's records and models in {home()} take {decimal(tracked)}."
    )
    listed = [_row(each, users[each.name]) for own in kinds.values() for each in own]
    return ListingResult(items=listed, bytes=_total(items), mlflow_bytes=tracked, blocks=blocks, records=listed)


def _removal(items: list[Item]) -> RemovalResult:
    users = {each.name: each.remove() for each in items}
    removed, kept = [each for each in items if not users[each.name]], [each for each in items if users[each.name]]
    if not removed:
        more = f", and the other {len(kept) - 1} are in use too" if len(kept) > 1 else ""
        raise UserError(f"Nothing was removed: {kept[0].name} is used by {_few(users[kept[0].name])}{more}.")
    for each in kept:
        logging.getLogger("cohlab").warning(f"{each.name} stays: it is used by {_few(users[each.name])}.")
    return RemovalResult(
        removed=[each.name for each in removed],
        kept=[_row(each, users[each.name]) for each in kept],
        bytes=_total(removed),
        blocks=[f"Removed {len(removed):,} of {len(items):,}, which frees {decimal(_total(removed))}."],
        records=[_row(each, users[each.name]) for each in items],
    )
