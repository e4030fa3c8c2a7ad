"""Arrow's own files: the shards of a Hugging Face `save_to_disk` folder or cache, and Feather."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from cohlab.platform.corpus.reading.faults import Item, not_utf8
from cohlab.platform.corpus.reading.fields import make_record
from cohlab.platform.corpus.reading.files import open_stored
from cohlab.platform.corpus.reading.parquet import BATCH_ROWS, arrow_errors, needed_columns, python_rows
from cohlab.platform.corpus.reading.parts import Part

FILE_MAGIC = b"ARROW1\x00\x00"
STREAM_MAGIC = b"\xff\xff\xff\xff"


def _batches(stream: BinaryIO) -> Iterator[Any]:
    import pyarrow as pa

    is_file = stream.read(len(FILE_MAGIC)) == FILE_MAGIC
    stream.seek(0)
    if is_file:
        reader = pa.ipc.open_file(stream)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from pa.ipc.open_stream(stream)


def read_arrow(part: Part, text_field: str | None) -> Iterator[Item]:
    file, number = part.file, 0
    with open_stored(file) as stream, arrow_errors(file):
        for batch in _batches(stream):
            batch = batch.select(needed_columns(batch.schema, text_field, part))
            batch.validate()
            for start in range(0, len(batch), BATCH_ROWS):
                for row in python_rows(batch.slice(start, BATCH_ROWS)):
                    number += 1
                    where = f"{file.name}, row {number}"
                    if row is None:
                        yield not_utf8(where)
                    else:
                        yield make_record(row, text_field, where, part.default_id(number), part.further)
