"""Read Arrow's own files: the shards of a Hugging Face `save_to_disk` folder or cache, and Feather."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from cohlab.platform.corpus.reading.faults import Item
from cohlab.platform.corpus.reading.formats.parquet import (
    BATCH_ROWS,
    ROW_BYTES,
    arrow_errors,
    needed_columns,
    python_rows,
    row_item,
)
from cohlab.platform.corpus.reading.inputs.files import SAVE_AS_CSV, check_expansion, open_stored
from cohlab.platform.corpus.reading.parts import Part

ARROW_FILE_MAGIC = b"ARROW1\x00\x00"
ARROW_STREAM_MAGIC = b"\xff\xff\xff\xff"


def read_arrow(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each row."""
    number = decoded_bytes = 0
    with open_stored(part.file) as stream, arrow_errors(part.file):
        for batch in _batches(stream):
            decoded_bytes += batch.get_total_buffer_size() + ROW_BYTES * len(batch)
            check_expansion(part.file, decoded_bytes, SAVE_AS_CSV)
            batch = batch.select(needed_columns(batch.schema, text_field, part))
            batch.validate()
            for start in range(0, len(batch), BATCH_ROWS):
                for row in python_rows(batch.slice(start, BATCH_ROWS)):
                    number += 1
                    yield row_item(row, number, part, text_field)


def _batches(stream: BinaryIO) -> Iterator[Any]:
    """Yield the record batches of Arrow's file format or of its stream format."""
    import pyarrow as pa

    is_file = stream.read(len(ARROW_FILE_MAGIC)) == ARROW_FILE_MAGIC
    stream.seek(0)
    if is_file:
        reader = pa.ipc.open_file(stream)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from pa.ipc.open_stream(stream)
