"""RIS, Web of Science's plain text and PubMed's MEDLINE: a tag at the start of each field, read by rispy."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cohlab.platform.corpus.reading.entries import entries
from cohlab.platform.corpus.reading.exports.placeholders import is_placeholder
from cohlab.platform.corpus.reading.faults import NO_ABSTRACT, Fault, Item
from cohlab.platform.corpus.reading.headings import without_headings
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record, Skipped

SPACE, DASH = r"[ \t\xa0]", r"[-\u2013]"  # as they are after a web page or a word processor, too

_RIS_TAG = re.compile(rf"^([A-Z][A-Z0-9]){SPACE}{{1,2}}{DASH}(?:{SPACE}|$)")
_MEDLINE_TAG = re.compile(rf"(?=.{{4}}{DASH})([A-Z]{{2,4}}){SPACE}*{DASH}")


def _medline_line(line: str) -> tuple[str | None, str]:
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
    parser.START_TAG, parser.parse_line = "PMID", _medline_line
    return parser


@dataclass(frozen=True)
class Tagged:
    parser: Callable[..., Any]
    start: re.Pattern[str]  # the first line of a record
    texts: tuple[str, ...]  # tags, in order of preference
    ids: tuple[str, ...]
    closed: bool = True  # whether a record ends with ER

    def read(self, part: Part, text_field: str | None) -> Iterator[Item]:
        texts = (text_field.upper(),) if text_field else self.texts
        tags = {tag: tag for tag in ("TY", "PT", "PMID", *texts, *self.ids)}
        parser = self.parser(mapping=tags, list_tags=list(texts), delimiter_tags_mapping={}, skip_unknown_tags=True)
        for number, entry in enumerate(entries(part.file, self.start), 1):
            if isinstance(entry, Fault):
                yield entry
                continue
            where, lines = part.file.at(entry[0]), entry[1]
            found = parser.parse_lines(iter(lines if self.closed else [*lines, "ER  -"]))
            if not found:
                yield Fault("no end of record", where, "The line ER is missing; the file may be cut off.")
                continue
            fields = found[0]
            candidates = ("\n".join(fields.get(tag, ())) for tag in texts)
            text = next((candidate for candidate in candidates if not is_placeholder(candidate)), None)
            identifier = next(
                (str(fields[tag]).strip() for tag in self.ids if not is_placeholder(str(fields.get(tag, "")))), None
            )
            if text is None:
                yield Skipped(NO_ABSTRACT, where)
            else:
                yield Record(identifier or part.default_id(number), without_headings(text), where)


RIS = Tagged(_ris_parser, re.compile(rf"TY{SPACE}{{1,2}}{DASH}"), ("AB", "N2"), ("DO", "AN", "ID"))
WEB_OF_SCIENCE = Tagged(_wos_parser, re.compile(r"PT \S"), ("AB",), ("UT", "DI"))
MEDLINE = Tagged(_medline_parser, re.compile(f"PMID{DASH}"), ("AB",), ("PMID",), closed=False)
