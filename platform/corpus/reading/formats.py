"""The one table of formats: what `prepare` calls each, and its reader."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cohlab.models.errors import unknown
from cohlab.platform.corpus.reading import plain, titled
from cohlab.platform.corpus.reading.arrow import read_arrow
from cohlab.platform.corpus.reading.delimited import read_delimited
from cohlab.platform.corpus.reading.exports import tagged
from cohlab.platform.corpus.reading.exports.bibtex import read_bibtex
from cohlab.platform.corpus.reading.exports.crossref import read_crossref
from cohlab.platform.corpus.reading.exports.pubmed_xml import read_pubmed_xml
from cohlab.platform.corpus.reading.faults import Item
from cohlab.platform.corpus.reading.feeds import read_feed
from cohlab.platform.corpus.reading.fields import plain as plain_name
from cohlab.platform.corpus.reading.json_document import read_json_document
from cohlab.platform.corpus.reading.json_lines import read_json_lines
from cohlab.platform.corpus.reading.labelled import read_labelled, read_pubmed_rct
from cohlab.platform.corpus.reading.layouts import LAYOUTS
from cohlab.platform.corpus.reading.parquet import read_parquet
from cohlab.platform.corpus.reading.parts import Format, Part
from cohlab.platform.corpus.reading.permutations import read_permutations
from cohlab.platform.corpus.reading.sind import read_sind
from cohlab.platform.corpus.reading.workbooks import read_workbook


class Reader(NamedTuple):
    label: str  # part of a corpus's fingerprint: to change it is to have corpora prepared again
    read: Callable[[Part, str | None], Iterator[Item]]  # given `text_field`
    has_fields: bool = True


def _text(label: str, read: Callable[[Part], Iterator[Item]]) -> Reader:
    return Reader(label, lambda part, _: read(part), has_fields=False)


READERS: dict[Format, Reader] = {
    Format.PARQUET: Reader("Parquet", read_parquet),
    Format.ARROW: Reader("Arrow", read_arrow),
    Format.JSON_LINES: Reader("JSON Lines", read_json_lines),
    Format.JSON: Reader("JSON", read_json_document),
    Format.CSV: Reader("CSV", read_delimited),
    Format.XLSX: Reader("Excel", read_workbook),
    Format.XML: Reader("XML", read_feed),
    Format.PUBMED_XML: Reader("PubMed XML", read_pubmed_xml),
    Format.MEDLINE: Reader("PubMed (MEDLINE)", tagged.MEDLINE.read),
    Format.RIS: Reader("RIS", tagged.RIS.read),
    Format.WEB_OF_SCIENCE: Reader("Web of Science", tagged.WEB_OF_SCIENCE.read),
    Format.BIBTEX: Reader("BibTeX", read_bibtex),
    Format.CROSSREF: Reader("Crossref", read_crossref),
    Format.SIND: Reader("SIND", read_sind),
    Format.CHEN: _text("Chen et al. text", plain.read_chen),
    Format.PERMUTATIONS: _text("Barzilay-Lapata", read_permutations),
    Format.PUBMED_RCT: _text("PubMed-RCT", read_pubmed_rct),
    Format.LABELLED: _text("text, one labelled sentence a line", read_labelled),
    Format.TAGGED: _text("text, one tagged sentence a line", plain.read_blocks),
    Format.DOCUMENT_LINES: _text("text, one document a line", plain.read_document_lines),
    Format.SENTENCE_LINES: _text("text, one sentence a line", plain.read_blocks),
    Format.PARAGRAPHS: _text("text, wrapped paragraphs", plain.read_blocks),
    Format.TITLED: _text("text, a title above each abstract", titled.read_titled),
    Format.ALTERNATING: _text("text, titles and abstracts in turn", titled.read_alternating),
    Format.LAST_CELL: _text("text, a title and a tab before each abstract", titled.read_last_cells),
}
_OTHER_NAMES = {"tsv": "csv", "ndjson": "jsonl", "excel": "xlsx", "bib": "bibtex", "nbib": "medline", "atom": "xml"}


def named_format(name: str | None) -> tuple[Format | None, str | None]:
    """What `data.format=` asks for: a reader, or a layout of columns in whichever format has them."""
    if name is None:
        return None, None
    known = {plain_name(each): each for each in (*READERS, *LAYOUTS) if each != Format.PERMUTATIONS}
    found = known.get(_OTHER_NAMES.get(plain_name(name), plain_name(name)))
    if found is None:
        raise unknown("data.format", name, map(str, known.values()))
    return (found, None) if isinstance(found, Format) else (None, found)


def items(part: Part, text_field: str | None) -> Iterator[Item]:
    reader = READERS[part.reader]
    if text_field and not reader.has_fields and part.reader not in (Format.CHEN, Format.PERMUTATIONS):
        return read_delimited(part, text_field)  # a table after all, or a message that the column is missing
    return reader.read(part, text_field)
