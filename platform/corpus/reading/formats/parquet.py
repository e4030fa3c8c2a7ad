"""Read Parquet, a batch at a time and only in the columns that are needed. Arrow's files share the helpers here."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.columns.fields import OTHER_TEXTS, choose_columns, further_columns, make_record
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item, not_utf8, too_large
from cohlab.platform.corpus.reading.inputs.files import SAVE_AS_CSV, File, check_expansion, open_stored
from cohlab.platform.corpus.reading.parts import Cut, Part, Span

BATCH_ROWS = 256
# What a row and a value count for in a table's size, since a few bytes can declare millions of empty ones.
ROW_BYTES = 100
_VALUE_BYTES = 8


def read_parquet(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each row of the part's row groups."""
    with _open_parquet(part.file) as table:
        columns = needed_columns(table.schema_arrow, text_field, part)
        number = 0
        for index in range(table.num_row_groups)[part.span.start : part.span.stop]:
            group = table.metadata.row_group(index)
            # The footer can show that a row is too large, before a page of it is decoded.
            if group.num_rows and _column_bytes(group, columns[0]) > 8 * MAX_RECORD_BYTES * group.num_rows:
                if group.num_rows > 1:
                    last_row = part.span.records_before + number + group.num_rows
                    raise too_large(f"{_row_place(part, number + 1)} to {last_row}").error()
                number += 1
                yield too_large(_row_place(part, number))
                continue
            for batch in table.iter_batches(BATCH_ROWS, [index], columns, use_threads=False):
                for row in python_rows(batch):
                    number += 1
                    yield row_item(row, number, part, text_field)


def cut_parquet(file: File, part_bytes: int) -> list[Cut]:
    """Cut a file into runs of row groups that hold about `part_bytes` once decoded."""
    with _open_parquet(file) as table:
        groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    check_expansion(file, sum(map(_declared_bytes, groups)), SAVE_AS_CSV)
    total_bytes = sum(group.total_byte_size for group in groups) or 1
    cuts = []
    start = rows_before = run_bytes = 0
    for stop, group in enumerate(groups, 1):
        run_bytes += group.total_byte_size
        if run_bytes >= part_bytes or stop == len(groups):
            cuts.append(Cut(Span(start, stop, records_before=rows_before), file.size * run_bytes // total_bytes))
            rows_before += sum(member.num_rows for member in groups[start:stop])
            start = stop
            run_bytes = 0
    return cuts


def needed_columns(schema: Any, text_field: str | None, part: Part) -> list[str]:
    """Return the columns of an Arrow schema that have to be read, the text's first."""
    names = schema.names
    columns = choose_columns(tuple(names), text_field, part.file.name)
    if isinstance(columns, Fault):
        raise columns.error()
    further = further_columns(names, part.further, part.file.name)
    if OTHER_TEXTS in part.further:
        further += [name for name in string_columns(schema) if names.count(name) == 1]
    needed = [*columns.texts, *columns.layout_columns, columns.id, columns.categories, *columns.splits, *further]
    return list(dict.fromkeys(filter(None, needed)))


def string_columns(schema: Any) -> list[str]:
    """Return the names of an Arrow schema's columns that hold strings."""
    import pyarrow as pa

    return [column.name for column in schema if column.type in (pa.string(), pa.large_string(), pa.string_view())]


def python_rows(batch: Any) -> list[dict[str, Any] | None]:
    """Return a batch's rows as dicts, with bytes as text. None stands for a row that is not UTF-8."""
    import pyarrow as pa

    binary_types = (pa.binary(), pa.large_binary())
    columns = [column.with_type(pa.string()) if column.type in binary_types else column for column in batch.schema]
    try:
        return batch.cast(pa.schema(columns)).to_pylist()
    except (pa.ArrowInvalid, UnicodeDecodeError):
        if len(batch) == 1:
            return [None]
        return [python_rows(batch.slice(index, 1))[0] for index in range(len(batch))]


def row_item(row: dict[str, Any] | None, number: int, part: Part, text_field: str | None) -> Item:
    """Return the record of a part's `number`th row, as `python_rows` gave it, or its fault."""
    where = _row_place(part, number)
    if row is None:
        return not_utf8(where)
    return make_record(row, text_field, where, part.default_id(number), part.further)


@contextmanager
def arrow_errors(file: File) -> Iterator[None]:
    """Turn what PyArrow raises into a message about the file."""
    import pyarrow as pa

    try:
        yield
    except pa.ArrowException as error:
        raise UserError(f"{file.name} is cut off or damaged ({error}). Download or copy it again.") from None


@contextmanager
def _open_parquet(file: File) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with open_stored(file) as stream, arrow_errors(file):
        yield pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)


def _row_place(part: Part, number: int) -> str:
    return f"{part.file.name}, row {part.span.records_before + number}"


def _column_bytes(group: Any, name: str) -> int:
    """Return the uncompressed size of one column in a row group."""
    chunks = (group.column(index) for index in range(group.num_columns))
    return sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema == name)


def _declared_bytes(group: Any) -> int:
    """Return the size of a row group once decoded, as far as the footer shows it."""
    values = sum(group.column(index).num_values for index in range(group.num_columns))
    return group.total_byte_size + ROW_BYTES * group.num_rows + _VALUE_BYTES * values
