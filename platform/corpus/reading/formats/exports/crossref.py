"""Read Crossref's works, as its API and its public data file give them."""

from collections.abc import Iterator
from dataclasses import replace

from cohlab.platform.corpus.reading.columns.fields import has_text_column, make_record
from cohlab.platform.corpus.reading.faults import NO_ABSTRACT, Fault, Item
from cohlab.platform.corpus.reading.formats.json_document import json_rows
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record


def read_crossref(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each work, with its DOI as the id."""
    text_field = text_field or "abstract"
    for number, row in enumerate(json_rows(part.file, "DOI"), 1):
        if isinstance(row, Fault):
            yield Fault("not a work", row.where, "Nothing in it has a DOI.")
            continue
        where, work, _ = row
        if not has_text_column(work, text_field):
            yield Fault(NO_ABSTRACT, where, f"This work has no {text_field!r}, as many in Crossref do not.")
            continue
        item = make_record(work, text_field, where, part.default_id(number))
        yield replace(item, id=str(work.get("DOI", item.id))) if isinstance(item, Record) else item
