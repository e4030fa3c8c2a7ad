"""Hashes between sentences, such as the <eos> of the NIPS abstracts. Left in, they would give position away."""

import re
from functools import lru_cache

EOS = "<eos>"

_ESCAPES = {r"\t": "\t", r"\n": "\n"}
_CLOSES_SENTENCE = re.compile(r"""[.!?\u3002\u2026]["'\u2019\u201d)\] ]{0,6}\s?<eos>|<eos>\s*$|^\s*<eos>""", re.I)
_FULL_STOP = re.compile(r"[.!?](\s|$)")


def as_meant(typed: str | None) -> str | None:
    """A tab or a line break is hard to type, so it may be written as its escape."""
    return _ESCAPES.get(typed, typed) if typed else None


@lru_cache
def pattern(separator: str) -> re.Pattern[str]:
    """A word is matched only whole, a tag in any case, and <s> along with </s>."""
    if tag := re.fullmatch(r"</?(\w+)>", separator):
        return re.compile(f"</?{tag[1]}>", re.IGNORECASE)
    before, after = (r"\b" * end.isalnum() for end in (separator[0], separator[-1]))
    return re.compile(before + re.escape(separator) + after)


def holds(text: str | list[str], separator: str | None) -> bool:
    """Whether `text` has the separator. With none named, whether <eos> ends sentences and is not just spoken of."""
    whole = text if isinstance(text, str) else "\n".join(text)
    if not pattern(separator or EOS).search(whole):
        return False
    return bool(separator or _CLOSES_SENTENCE.search(whole) or not _FULL_STOP.search(whole))


def divided(text: str | list[str], separator: str) -> list[str]:
    pieces = (piece for each in ([text] if isinstance(text, str) else text) for piece in pattern(separator).split(each))
    return [sentence for piece in pieces if (sentence := piece.strip())]


def as_given(text: str) -> str | list[str]:
    """A text that comes by itself, with no file around it to show whether <eos> is its separator."""
    return divided(text, EOS) if holds(text, None) else text
