"""Find a corpus and read its records, whatever form it is held in. Nothing here imports Ray.

An input becomes records in two steps:

1. `locate` (locator.py) turns what the user typed after `data=` into a `Source`, a list of `Part`s (parts.py).
   inputs/ lists, downloads and unpacks the files, and paged/ fetches the pages of an API. detection/ tells which
   files are data, and the format of each.
2. `read_part` (reader.py) yields the records of one part. formats/ has a reader for each format, and columns/ finds
   the text, id, split and group in a row. A malformed record is a `Fault` (faults.py).

`read_records` does both. To add a format, see formats/__init__.py.
"""

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, MAX_SENTENCES
from cohlab.platform.corpus.reading.locator import locate
from cohlab.platform.corpus.reading.parts import Part, Source
from cohlab.platform.corpus.reading.reader import read_part, read_records

__all__ = ["MAX_RECORD_BYTES", "MAX_SENTENCES", "Part", "Source", "locate", "read_part", "read_records"]
