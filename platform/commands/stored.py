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
from cohlab.platform.housekeeping.stored_items import RUNNING, Item, size_of, stored_items
from cohlab.platform.reports.labels import first_names
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block, Section
from cohlab.platform.store.databases import MLFLOW_DATABASE
from cohlab.platform.store.relocation import ARTIFACTS
from cohlab.platform.store.storage import home

LARGEST_SHOWN = 10


@dataclass(frozen=True, kw_only=True, repr=False)
class ListingResult(Result):
    """What is stored, with the size of each item and what uses it."""

    items: list[dict[str, Any]]
    bytes: int
    mlflow_bytes: int


@dataclass(frozen=True, kw_only=True, repr=False)
class RemovalResult(Result):
    """What was removed, what stays because it is in use, and the bytes freed."""

    removed: list[str]
    kept: list[dict[str, Any]]
    bytes: int


def stored(request: Request[StoredSettings]) -> ListingResult | RemovalResult:
    """List what is stored, or remove the items that `remove=` names and that nothing uses."""
    settings = request.settings
    items = [item for item in stored_items(settings.force) if settings.kind in (None, item.kind)]
    if settings.remove is None:
        return _listing(items, shows_all=settings.kind is not None)
    items = _named(items, settings.remove)
    return _listing(items, shows_all=True) if settings.dry_run else _removal(items)


def _named(items: list[Item], typed: str) -> list[Item]:
    """Return the items that a list of names and patterns stands for.

    A study's name may hold a comma or a star, so what is a name is never read as a list or a pattern.
    """
    names = {item.name for item in items}
    words = [typed] if typed in names else [word.strip() for word in typed.split(",")]
    chosen: set[str] = set()
    for word in words:
        if word in names:
            chosen.add(word)
            continue
        kind = word.partition("/")[0]  # never matched by a pattern: a lone star is too easily typed
        matches = {name for name in names if name.startswith(f"{kind}/") and fnmatchcase(name, word)}
        if not matches:
            raise UserError(
                f"Nothing stored is named '{word}', so nothing was removed. `cohlab stored` lists the names."
            )
        chosen |= matches
    return [item for item in items if item.name in chosen]


def _listing(items: list[Item], shows_all: bool) -> ListingResult:
    items_by_kind: dict[str, list[Item]] = defaultdict(list)
    for item in sorted(items, key=lambda item: -(item.size or 0)):
        items_by_kind[item.kind].append(item)
    users = {item.name: item.users() for item in items}
    blocks: list[Block] = []
    records = []
    for kind, of_kind in items_by_kind.items():
        blocks.append(_section(kind, of_kind, users, shows_all))
        records += [_record(item, users[item.name]) for item in of_kind]
    total = _total_size(items)
    mlflow_bytes = size_of(home() / MLFLOW_DATABASE) + size_of(home() / ARTIFACTS)
    blocks.append(f"These take {decimal(total)}. MLflow's records and models in {home()} take {decimal(mlflow_bytes)}.")
    return ListingResult(items=records, bytes=total, mlflow_bytes=mlflow_bytes, blocks=blocks, records=records)


def _section(kind: str, items: list[Item], users: dict[str, list[str]], shows_all: bool) -> Section:
    """Return the table of one kind's items, which come largest first. A damaged one is always shown."""
    shown = [item for rank, item in enumerate(items) if shows_all or rank < LARGEST_SHOWN or item.damaged]
    title = f"{kind}: {len(items):,}, {decimal(_total_size(items))}"
    if len(shown) < len(items):
        title += f" (the largest {LARGEST_SHOWN}; kind={kind} lists all)"
    rows = [[item.name, item.size and decimal(item.size), item.about, _first_few(users[item.name])] for item in shown]
    return Section(title, ["name", "size", "what", "used by"], rows)


def _removal(items: list[Item]) -> RemovalResult:
    users = {item.name: item.remove() for item in items}
    removed = [item for item in items if not users[item.name]]
    kept = [item for item in items if users[item.name]]
    if not removed:
        others = f", and the other {len(kept) - 1} are in use too" if len(kept) > 1 else ""
        first, its_users = kept[0], users[kept[0].name]
        raise UserError(
            f"Nothing was removed: {first.name} is used by {_first_few(its_users)}{others}.{_hint(first, its_users)}"
        )
    for item in kept:
        reason = f"it is used by {_first_few(users[item.name])}.{_hint(item, users[item.name])}"
        logging.getLogger("cohlab").warning(f"{item.name} stays: {reason}")
    freed = _total_size(removed)
    return RemovalResult(
        removed=[item.name for item in removed],
        kept=[_record(item, users[item.name]) for item in kept],
        bytes=freed,
        blocks=[f"Removed {len(removed):,} of {len(items):,}, which frees {decimal(freed)}."],
        records=[_record(item, users[item.name]) for item in items],
    )


def _hint(item: Item, users: list[str]) -> str:
    """Return the sentence that follows a refusal to remove the only copy of some texts."""
    if not item.is_data or users == [RUNNING]:
        return ""
    return " Its texts cannot be made again; to lose them all the same, add force=true."


def _record(item: Item, users: list[str]) -> dict[str, Any]:
    return {"name": item.name, "kind": item.kind, "bytes": item.size, "about": item.about, "used_by": users}


def _total_size(items: list[Item]) -> int:
    return sum(item.size or 0 for item in items)


def _first_few(users: list[str]) -> str:
    return first_names(users, shown=2)
