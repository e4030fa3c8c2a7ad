"""Find a corpus and read its records, whatever form it is held in. Nothing here imports Ray."""

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, MAX_SENTENCES
from cohlab.platform.corpus.reading.locating import locate
from cohlab.platform.corpus.reading.parts import Part, Source
from cohlab.platform.corpus.reading.read import read_part, read_records

__all__ = ["MAX_RECORD_BYTES", "MAX_SENTENCES", "Part", "Source", "locate", "read_part", "read_records"]
