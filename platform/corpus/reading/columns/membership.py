"""The split and the group to which a record belongs, read from its cells."""

import shlex
from dataclasses import replace
from decimal import Decimal
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.columns.fields import FORMATS_WITH_COLUMNS, is_blank
from cohlab.platform.corpus.reading.columns.split_columns import NO_SPLIT_FIELD, split_named
from cohlab.platform.corpus.reading.faults import Fault, text_fault
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record, Split
from cohlab.platform.corpus.settings import ReadConfig

_TO_IGNORE = f"To ignore the column, set data.split_field={NO_SPLIT_FIELD}."


def named_columns(config: ReadConfig) -> dict[str, str]:
    """Return the split and group columns that the user has named, by the key that names each."""
    columns = {}
    if config.split_field and config.split_field != NO_SPLIT_FIELD:
        columns["data.split_field"] = config.split_field
    if config.group:
        columns["group"] = config.group
    return columns


def with_membership(record: Record, part: Part, config: ReadConfig) -> Record | Fault:
    """Fill in a record's split and group. Its `cells` end with those of `named_columns`, which are taken off."""
    named = named_columns(config)
    if not (named or part.split_field or record.split_cells):
        return record
    if named and not record.cells:
        key, column = next(iter(named.items()))
        raise UserError(
            f"{key}={column} names a column, but {part.file.name} ({part.format}) has none. "
            f"Give the texts as {FORMATS_WITH_COLUMNS}, or leave {key}= out."
        )
    further_count = len(record.cells) - len(named)
    cells = dict(zip(named, record.cells[further_count:], strict=True))

    split: Split | Fault | None = None
    if "data.split_field" in named:
        split = _split_of_cell(cells["data.split_field"], named["data.split_field"], record.where)
    elif config.split_field == NO_SPLIT_FIELD:
        split = None
    elif part.split_field:
        split = _split_of_cell(dict(record.split_cells).get(part.split_field), part.split_field, record.where)
    else:
        _refuse_late_split(record, part)
    if isinstance(split, Fault):
        return split

    group = None
    if "group" in named:
        if is_blank(cells["group"]):
            return Fault("no group", record.where, f"Its {named['group']!r} is empty, and group= names that column.")
        group = _group_name(cells["group"])
        if fault := text_fault(group, record.where):
            return fault
    return replace(record, cells=record.cells[:further_count], split_cells=(), split=split, group=group)


def _split_of_cell(cell: Any, column: str, where: str) -> Split | Fault:
    if is_blank(cell):
        return Fault("no split", where, f"Its {column!r} is empty; write train, dev or test. {_TO_IGNORE}")
    if split := split_named(str(cell)):
        return split
    return Fault("unknown split", where, f"Its {column!r} is {str(cell)!r:.40}; write train, dev or test. {_TO_IGNORE}")


def _refuse_late_split(record: Record, part: Part) -> None:
    """Stop at a split in a column whose first rows named none, since those rows have been read without one."""
    for column, cell in record.split_cells:
        if column not in part.other_columns and split_named(str(cell)):
            raise UserError(
                f"{record.where}: its {column!r} is {cell!r}, but the first rows of the file name no split. "
                f"Give every row its split, or set {shlex.quote(f'data.split_field={column}')} "
                f"data.on_error=skip to leave out the rows that have none. {_TO_IGNORE}"
            )


def _group_name(cell: Any) -> str:
    """Return one name for 7, 7.0 and "7", since tables turn whole numbers into any of them."""
    if isinstance(cell, float | Decimal) and float(cell).is_integer():
        return str(int(cell))
    return str(cell).strip()
