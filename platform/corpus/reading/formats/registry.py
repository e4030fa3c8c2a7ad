"""The table of formats: what `prepare` calls each, and its reader."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cohlab.models.errors import unknown
from cohlab.platform.corpus.reading.columns.fields import normalized_name
from cohlab.platform.corpus.reading.columns.layouts import LAYOUTS
from cohlab.platform.corpus.reading.faults import Item
from cohlab.platform.corpus.reading.formats import plain_text, titled
from cohlab.platform.corpus.reading.formats.arrow import read_arrow
from cohlab.platform.corpus.reading.formats.arxiv_xml import read_feed
from cohlab.platform.corpus.reading.formats.chen import read_chen
from cohlab.platform.corpus.reading.formats.delimited import read_delimited
from cohlab.platform.corpus.reading.formats.excel import read_workbook
from cohlab.platform.corpus.reading.formats.exports import tagged
from cohlab.platform.corpus.reading.formats.exports.bibtex import read_bibtex
from cohlab.platform.corpus.reading.formats.exports.crossref import read_crossref
from cohlab.platform.corpus.reading.formats.exports.pubmed_xml import read_pubmed_xml
from cohlab.platform.corpus.reading.formats.json_document import read_json_document
from cohlab.platform.corpus.reading.formats.json_lines import read_json_lines
from cohlab.platform.corpus.reading.formats.labelled import read_labelled, read_pubmed_rct
from cohlab.platform.corpus.reading.formats.parquet import read_parquet
from cohlab.platform.corpus.reading.formats.permutations import read_permutations
from cohlab.platform.corpus.reading.formats.sind import read_sind
from cohlab.platform.corpus.reading.parts import Format, Part


class Reader(NamedTuple):
    """How one format is read."""

    label: str  # part of a corpus's fingerprint: to change it is to have corpora prepared again
    read: Callable[[Part, str | None], Iterator[Item]]  # given a part and `text_field`
    has_columns: bool = True


def _text_reader(label: str, read: Callable[[Part], Iterator[Item]]) -> Reader:
    """Return the reader of a format that has no columns, and so no use for `text_field`."""
    return Reader(label, lambda part, _: read(part), has_columns=False)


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
    Format.CHEN: _text_reader("Chen et al. text", read_chen),
    Format.PERMUTATIONS: _text_reader("Barzilay-Lapata", read_permutations),
    Format.PUBMED_RCT: _text_reader("PubMed-RCT", read_pubmed_rct),
    Format.LABELLED: _text_reader("text, one labelled sentence a line", read_labelled),
    Format.TAGGED: _text_reader("text, one tagged sentence a line", plain_text.read_blocks),
    Format.DOCUMENT_LINES: _text_reader("text, one document a line", plain_text.read_document_lines),
    Format.SENTENCE_LINES: _text_reader("text, one sentence a line", plain_text.read_blocks),
    Format.PARAGRAPHS: _text_reader("text, wrapped paragraphs", plain_text.read_blocks),
    Format.TITLED: _text_reader("text, a title above each abstract", titled.read_titled),
    Format.ALTERNATING: _text_reader("text, titles and abstracts in turn", titled.read_alternating),
    Format.LAST_CELL: _text_reader("text, a title and a tab before each abstract", titled.read_last_cells),
}
_OTHER_NAMES = {"tsv": "csv", "ndjson": "jsonl", "excel": "xlsx", "bib": "bibtex", "nbib": "medline", "atom": "xml"}


def named_format(name: str | None) -> tuple[Format | None, str | None]:
    """Return what `data.format=` asks for: a format, or else a key of `LAYOUTS`, in whichever format has columns."""
    if name is None:
        return None, None
    choices = {normalized_name(choice): choice for choice in (*READERS, *LAYOUTS) if choice != Format.PERMUTATIONS}
    choice = choices.get(_OTHER_NAMES.get(normalized_name(name), normalized_name(name)))
    if choice is None:
        raise unknown("data.format", name, map(str, choices.values()))
    return (choice, None) if isinstance(choice, Format) else (None, choice)


def read_items(part: Part, text_field: str | None) -> Iterator[Item]:
    """Return what the reader of the part's format yields."""
    reader = READERS[part.reader]
    if text_field and not reader.has_columns and part.reader not in (Format.CHEN, Format.PERMUTATIONS):
        return read_delimited(part, text_field)  # a table after all, or a message that the column is missing
    return reader.read(part, text_field)
