"""A located corpus, and the parts of it that are read in parallel."""

from dataclasses import dataclass
from enum import StrEnum
from posixpath import basename
from typing import NamedTuple

from cohlab.platform.corpus.reading.inputs.files import File, content_key
from cohlab.platform.corpus.records import Split
from cohlab.platform.store.storage import digest

PART_BYTES = 32 * 2**20


class Format(StrEnum):
    """A format that can be read. The values are those of `data.format=`; formats/registry.py has the readers."""

    PARQUET = "parquet"
    ARROW = "arrow"
    JSON_LINES = "jsonl"
    JSON = "json"
    CSV = "csv"
    XLSX = "xlsx"
    XML = "xml"
    PUBMED_XML = "pubmed-xml"
    MEDLINE = "medline"
    RIS = "ris"
    WEB_OF_SCIENCE = "wos"
    BIBTEX = "bibtex"
    CROSSREF = "crossref"
    SIND = "sind"
    CHEN = "chen"
    PERMUTATIONS = "permutations"
    PUBMED_RCT = "pubmed-rct"
    LABELLED = "labelled"
    TAGGED = "tagged"
    DOCUMENT_LINES = "lines"
    SENTENCE_LINES = "sentences"
    PARAGRAPHS = "paragraphs"
    TITLED = "titled"
    ALTERNATING = "titled-lines"
    LAST_CELL = "titled-tabs"


@dataclass(frozen=True)
class Span:
    """The stretch of a file that a part covers."""

    start: int = 0  # a byte of JSON Lines, a row group of Parquet, a sheet of a workbook
    stop: int | None = None
    lines_before: int = 0
    records_before: int = 0
    sheet: str = ""


class Cut(NamedTuple):
    """One of the spans into which a file is cut."""

    span: Span
    size: int  # its share of the file's bytes


@dataclass(frozen=True)
class Part:
    """A file, or a span of one, with all that is needed to read it by itself."""

    label: str  # its name in messages and progress
    reader: Format
    format: str  # in words, with all that was detected of its layout
    split: Split | None  # as the name of its file, folder or sheet says
    size: int  # bytes, as stored
    files: tuple[File, ...]  # one, except for a folder of permutations
    span: Span = Span()
    id_prefix: str = ""
    separator: str | None = None  # between sentences
    further: tuple[str, ...] = ()  # columns whose cells each record is to carry
    split_field: str | None = None  # the column that gives each record its split
    layout: str | None = None  # a key of `LAYOUTS`, if no single column holds the text
    other_columns: tuple[str, ...] = ()  # columns that are named like split columns, but hold something else

    @property
    def file(self) -> File:
        """The part's first file, which is nearly always its only one."""
        return self.files[0]

    def default_id(self, number: int) -> str:
        """Return the id for this part's `number`th record, counted from 1, if the record gives none."""
        return f"{self.id_prefix}{self.span.records_before + number}"


@dataclass(frozen=True)
class Source:
    """A corpus that has been located, but not yet read."""

    name: str
    parts: tuple[Part, ...]
    ignored: tuple[str, ...] = ()  # the names of files that are not data
    warnings: tuple[str, ...] = ()  # of what may be missing or misread

    def fingerprint(self) -> str:
        """Return a key of the content, how it is read and its splits. It is the same wherever the files lie."""
        descriptions = []
        for part in self.parts:
            if part.span.start != 0:  # the file's first part stands for all of it
                continue
            for file in part.files:
                # Only among permutations does a file's name say what it holds.
                name = basename(file.name) if len(part.files) > 1 else False
                descriptions.append([part.split, part.format, content_key(file), name])
        return digest(descriptions)
