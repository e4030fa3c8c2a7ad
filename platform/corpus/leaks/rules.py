"""One thing to take out of a sentence, whatever the sentence's position.

Rules are stored with a model, which may come from a stranger. So a rule holds literal text and names from the
tables below, and never a regular expression.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from cohlab.models.errors import UserError

STOPS = ".!?"
# The ways to count sentences.
COUNTERS = {
    "digits": r"\d++",
    "roman": r"(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3})(?![a-z])",
    "capital roman": r"(?=[IVX])X{0,3}(?:IX|IV|V?I{0,3})(?![A-Z])",
    "letter": "[a-z]",
    "capital letter": "[A-Z]",
}
KINDS = ("text", "exact", "heading", *COUNTERS)

_HEADING = r"[A-Z]{3}[A-Z,&/()' -]{0,60}+:"
_CLOSER = r"""["'\u201d\u2019)\]}]"""
# A sentence also starts after a stop, as the splitter misses some breaks.
_SENTENCE_START = rf"(?:^|(?<=[.!?] )|(?<=[.!?]{_CLOSER} )|(?<=[.!?] {_CLOSER} ))"
_STARTS = {"sentence": _SENTENCE_START, "word": r"(?<![^\W_])", "anywhere": ""}
_ENDS = {"sentence": "$", "word": r"(?![^\W_])", "anywhere": ""}
_DIGITS = re.compile(r"\d+")
_ENDS_WITH_STOP = re.compile(rf"[.!?]{_CLOSER}*$")
_LEADING_PUNCTUATION = re.compile(r"^ *(?:[,;:.](?: +|$))*")


@dataclass(frozen=True)
class Rule:
    """Text to remove wherever it matches. `kind` says how to read `text`.

    text: as it is, but a number stands for any number. exact: as it is. heading: any capitals before a colon, and
    `text` is only an example. One of `COUNTERS`: a number in `text` stands for a counter of that style.
    """

    text: str
    kind: str = "text"
    starts: str = "anywhere"  # where a match must start: with a sentence, with a word, or anywhere
    ends: str = "anywhere"
    drops_sentence: bool = False  # the whole sentence goes, and not only the match
    is_opening: bool = False  # it stood near the start of its documents

    def __post_init__(self) -> None:
        has_text = isinstance(self.text, str) and self.text.strip()
        if not (has_text and self.kind in KINDS and self.starts in _STARTS and self.ends in _ENDS):
            raise UserError(
                f"This cohlab cannot read the stored rule for removing leaks {self!r:.200}. Upgrade cohlab."
            )

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """The regular expression for the text to remove."""
        if self.kind == "heading":
            body = _HEADING
        elif self.kind == "exact":
            body = re.escape(self.text)
        else:
            body = COUNTERS.get(self.kind, COUNTERS["digits"]).join(map(re.escape, _DIGITS.split(self.text)))
        return re.compile(_STARTS[self.starts] + body + _ENDS[self.ends])

    @cached_property
    def _required_text(self) -> str:
        """Text that every match has. Looking for it is much faster than the pattern."""
        return ":" if self.kind == "heading" else max(_DIGITS.split(self.text), key=len)

    def apply(self, sentence: str) -> str:
        """Return the sentence, which has single spaces, without the matches or the gaps that they would leave."""
        if self._required_text not in sentence:
            return sentence
        pieces = self.pattern.split(sentence)
        if len(pieces) == 1:
            return sentence
        if self.drops_sentence:
            return ""
        cleaned = " ".join(_joined(pieces).split())
        if not pieces[0]:
            cleaned = _LEADING_PUNCTUATION.sub("", cleaned)
        if not any(map(str.isalnum, cleaned)):
            return ""
        took_the_stop = not pieces[-1] and sentence[-1] in STOPS and not _ENDS_WITH_STOP.search(cleaned)
        if took_the_stop and self.text.strip(STOPS + " "):  # a missing stop would be a cue of its own
            return cleaned + sentence[-1]
        return cleaned


def _joined(pieces: list[str]) -> str:
    """Join what stood around the matches, so that no words merge and no punctuation is doubled or set adrift."""
    text = pieces[0]
    for piece in pieces[1:]:
        if text[-1:].isalnum() and piece[:1].isalnum():
            text += " "
        elif piece.strip() == "." and _ENDS_WITH_STOP.search(text.rstrip()):
            continue
        elif piece.startswith(tuple(STOPS + ",;:")):
            text = text.rstrip()
        text += piece
    return text


def masked(text: str) -> str:
    """Return the text with a 0 for each number."""
    return _DIGITS.sub("0", text)
