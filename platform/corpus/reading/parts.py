"""A located corpus, and the pieces of it that are read in parallel."""

from dataclasses import dataclass
from enum import StrEnum
from posixpath import basename
from typing import NamedTuple

from cohlab.platform.corpus.reading.files import File, content_key
from cohlab.platform.corpus.records import Split
from cohlab.platform.store.storage import digest

PART_BYTES = 32 * 2**20


class Format(StrEnum):
    """The values are those of `data.format=`. formats.py has the reader of each."""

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
    span: Span
    size: int  # its share of the file's bytes


@dataclass(frozen=True)
class Part:
    label: str
    reader: Format
    format: str  # in words, with all that was found of its layout
    split: Split | None
    size: int  # bytes, as stored
    files: tuple[File, ...]  # one, except for a folder of permutations
    span: Span = Span()
    id_prefix: str = ""
    separator: str | None = None  # between sentences
    further: tuple[str, ...] = ()  # columns whose cells each record is to carry
    split_field: str | None = None  # the column that gives each record its split
    other_columns: tuple[str, ...] = ()  # those that are called as split columns are, but hold something else

    @property
    def file(self) -> File:
        return self.files[0]

    def default_id(self, number: int) -> str:
        """The id of this part's `number`th record, counted from 1, if it has none of its own."""
        return f"{self.id_prefix}{self.span.records_before + number}"


@dataclass(frozen=True)
class Source:
    name: str
    parts: tuple[Part, ...]
    ignored: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # of what may be missing or misread

    @property
    def has_splits(self) -> bool:
        """Whether the input gives splits of its own, by its files' names or by a column."""
        return any(part.split or part.split_field for part in self.parts)

    def fingerprint(self) -> str:
        """A key of the content, how it is read and its splits, the same wherever the files lie."""
        return digest(
            [
                # Only among permutations does a file's name say what it holds.
                [part.split, part.format, content_key(file), len(part.files) > 1 and basename(file.name)]
                for part in self.parts
                if part.span.start == 0
                for file in part.files
            ]
        )
