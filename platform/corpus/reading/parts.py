"""A located corpus, and the pieces of it that are read in parallel."""

from dataclasses import dataclass
from enum import StrEnum
from posixpath import basename

from cohlab.platform.corpus.reading.files import File, content_key
from cohlab.platform.corpus.records import Split
from cohlab.platform.store.storage import digest

PART_BYTES = 32 * 2**20


class Format(StrEnum):
    PARQUET = "Parquet"
    JSON_LINES = "JSON Lines"
    JSON = "JSON"
    CSV = "CSV"
    XML = "XML"
    CHEN = "Chen et al. text"
    PERMUTATIONS = "Barzilay-Lapata"
    TAGGED = "text, one tagged sentence a line"
    DOCUMENT_LINES = "text, one document a line"
    SENTENCE_LINES = "text, one sentence a line"
    PARAGRAPHS = "text, wrapped paragraphs"


@dataclass(frozen=True)
class Span:
    """The stretch of a file that a part covers."""

    start: int = 0  # a byte of JSON Lines, a row group of Parquet
    stop: int | None = None
    lines_before: int = 0
    records_before: int = 0


@dataclass(frozen=True)
class Part:
    label: str
    format: str
    split: Split | None
    size: int  # bytes, as stored
    files: tuple[File, ...]  # one, except for a folder of permutations
    span: Span = Span()
    id_prefix: str = ""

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

    def fingerprint(self) -> str:
        """A key of the content and its splits, the same wherever the files lie."""
        return digest(
            [
                # Only among permutations does a file's name say what it holds.
                [part.split, part.format, content_key(file), len(part.files) > 1 and basename(file.name)]
                for part in self.parts
                if part.span.start == 0
                for file in part.files
            ]
        )
