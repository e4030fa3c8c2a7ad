"""Read RIS, Web of Science's plain text and PubMed's MEDLINE with rispy. In each, a tag starts every field."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cohlab.platform.corpus.reading.faults import NO_ABSTRACT, Fault, Item
from cohlab.platform.corpus.reading.formats.exports.placeholders import is_placeholder
from cohlab.platform.corpus.reading.inputs.lines import read_entries
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record, Skipped
from cohlab.platform.corpus.text.headings import without_headings

# A web page or a word processor may have changed spaces to no-break spaces, and hyphens to dashes.
SPACE = r"[ \t\xa0]"
DASH = r"[-\u2013]"

_RIS_TAG = re.compile(rf"^([A-Z][A-Z0-9]){SPACE}{{1,2}}{DASH}(?:{SPACE}|$)")
_MEDLINE_TAG = re.compile(rf"(?=.{{4}}{DASH})([A-Z]{{2,4}}){SPACE}*{DASH}")


def _parse_medline_line(line: str) -> tuple[str | None, str]:
    """Return a line's tag and content. A line that continues a field has no tag."""
    tag = _MEDLINE_TAG.match(line)
    return (tag[1], line[tag.end() :].strip()) if tag else (None, line.strip())


def _ris_parser(**options: Any) -> Any:
    import rispy

    class Parser(rispy.RisParser):  # type: ignore[misc]
        def parse_line(self, line: str) -> Any:
            return super().parse_line(_RIS_TAG.sub(r"\1  - ", line))  # some exports put one space before the dash

    return Parser(**options)


def _wos_parser(**options: Any) -> Any:
    import rispy

    return rispy.WokParser(**options)


def _medline_parser(**options: Any) -> Any:
    import rispy

    parser = rispy.RisParser(**options)
    parser.START_TAG = "PMID"
    parser.parse_line = _parse_medline_line
    return parser


@dataclass(frozen=True)
class TaggedFormat:
    """One of the formats: how it is parsed, and which tags hold a record's text and id."""

    make_parser: Callable[..., Any]
    record_start: re.Pattern[str]
    text_tags: tuple[str, ...]  # in order of preference
    id_tags: tuple[str, ...]  # likewise
    has_end_tag: bool = True  # whether a record ends with ER

    def read(self, part: Part, text_field: str | None) -> Iterator[Item]:
        """Yield a record for each entry, with the text of its abstract or of the tag `text_field`."""
        text_tags = (text_field.upper(),) if text_field else self.text_tags
        kept_tags = {tag: tag for tag in ("TY", "PT", "PMID", *text_tags, *self.id_tags)}
        parser = self.make_parser(
            mapping=kept_tags, list_tags=list(text_tags), delimiter_tags_mapping={}, skip_unknown_tags=True
        )
        for number, entry in enumerate(read_entries(part.file, self.record_start), 1):
            if isinstance(entry, Fault):
                yield entry
                continue
            line_number, lines = entry
            where = part.file.at(line_number)
            parsed = parser.parse_lines(iter(lines if self.has_end_tag else [*lines, "ER  -"]))
            if not parsed:
                yield Fault("no end of record", where, "The line ER is missing; the file may be cut off.")
                continue
            fields = parsed[0]
            text = _first_given("\n".join(fields.get(tag, ())) for tag in text_tags)
            identifier = _first_given(str(fields.get(tag, "")) for tag in self.id_tags)
            if text is None:
                yield Skipped(NO_ABSTRACT, where)
            else:
                yield Record(identifier or part.default_id(number), without_headings(text), where)


def _first_given(values: Iterable[str]) -> str | None:
    """Return the first value that is neither blank nor a placeholder such as NA."""
    return next((value.strip() for value in values if not is_placeholder(value)), None)


RIS = TaggedFormat(_ris_parser, re.compile(rf"TY{SPACE}{{1,2}}{DASH}"), ("AB", "N2"), ("DO", "AN", "ID"))
WEB_OF_SCIENCE = TaggedFormat(_wos_parser, re.compile(r"PT \S"), ("AB",), ("UT", "DI"))
MEDLINE = TaggedFormat(_medline_parser, re.compile(f"PMID{DASH}"), ("AB",), ("PMID",), has_end_tag=False)
