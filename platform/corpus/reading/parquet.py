"""Parquet, read a batch at a time and only in the columns that are needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item, not_utf8, too_large
from cohlab.platform.corpus.reading.fields import OTHER_TEXTS, choose_columns, further_columns, make_record
from cohlab.platform.corpus.reading.files import File, open_stored
from cohlab.platform.corpus.reading.parts import Cut, Part, Span

BATCH_ROWS = 256


@contextmanager
def arrow_errors(file: File) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except pa.ArrowException as error:
        raise UserError(f"{file.name} is cut off or damaged ({error}). Download or copy it again.") from None


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with open_stored(file) as stream, arrow_errors(file):
        yield pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)


def string_columns(schema: Any) -> list[str]:
    """Return the names of an Arrow schema's columns that hold strings."""
    import pyarrow as pa

    return [column.name for column in schema if column.type in (pa.string(), pa.large_string(), pa.string_view())]


def needed_columns(schema: Any, text_field: str | None, part: Part) -> list[str]:
    """Return the columns of an Arrow schema that have to be read, the text's first."""
    names = schema.names
    columns = choose_columns(tuple(names), text_field, part.file.name)
    if isinstance(columns, Fault):
        raise columns.error()
    further = further_columns(names, part.further, part.file.name)
    if OTHER_TEXTS in part.further:
        further += [name for name in string_columns(schema) if names.count(name) == 1]
    needed = [*columns.texts, *columns.others, columns.id, columns.categories, *columns.splits, *further]
    return list(dict.fromkeys(filter(None, needed)))


def cut_parquet(file: File, part_bytes: int) -> list[Cut]:
    """Runs of row groups that hold about `part_bytes` once decoded, each with its share of the file."""
    with _opened(file) as table:
        groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    total = sum(group.total_byte_size for group in groups) or 1
    cuts, start, rows, size = [], 0, 0, 0
    for stop, group in enumerate(groups, 1):
        size += group.total_byte_size
        if size >= part_bytes or stop == len(groups):
            cuts.append(Cut(Span(start, stop, records_before=rows), file.size * size // total))
            rows += sum(each.num_rows for each in groups[start:stop])
            start, size = stop, 0
    return cuts


def _text_bytes(group: Any, name: str) -> int:
    chunks = (group.column(index) for index in range(group.num_columns))
    return sum(each.total_uncompressed_size for each in chunks if each.path_in_schema == name)


def python_rows(batch: Any) -> list[dict[str, Any] | None]:
    """None stands for a row that is not UTF-8."""
    import pyarrow as pa

    as_text = [
        each.with_type(pa.string()) if each.type in (pa.binary(), pa.large_binary()) else each for each in batch.schema
    ]
    try:
        return batch.cast(pa.schema(as_text)).to_pylist()
    except (pa.ArrowInvalid, UnicodeDecodeError):
        if len(batch) == 1:
            return [None]
        return [row for index in range(len(batch)) for row in python_rows(batch.slice(index, 1))]


def read_parquet(part: Part, text_field: str | None) -> Iterator[Item]:
    def place(number: int) -> str:
        return f"{part.file.name}, row {part.span.records_before + number}"

    with _opened(part.file) as table:
        needed = needed_columns(table.schema_arrow, text_field, part)
        number = 0
        for index in range(table.num_row_groups)[part.span.start : part.span.stop]:
            group = table.metadata.row_group(index)
            # The footer can show that a row is too large, before a page of it is decoded.
            if group.num_rows and _text_bytes(group, needed[0]) > 8 * MAX_RECORD_BYTES * group.num_rows:
                if group.num_rows > 1:
                    raise too_large(f"{place(number + 1)} to {number + group.num_rows}").error()
                number += 1
                yield too_large(place(number))
                continue
            for batch in table.iter_batches(BATCH_ROWS, [index], needed, use_threads=False):
                for row in python_rows(batch):
                    number += 1
                    if row is None:
                        yield not_utf8(place(number))
                    else:
                        yield make_record(row, text_field, place(number), part.default_id(number), part.further)
