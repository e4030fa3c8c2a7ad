"""Separators between sentences, such as the <eos> of the NIPS abstracts. Left in, they would give position away."""

import re
from functools import lru_cache

EOS = "<eos>"

_ESCAPES = {r"\t": "\t", r"\n": "\n"}
_CLOSES_SENTENCE = re.compile(r"""[.!?\u3002\u2026]["'\u2019\u201d)\] ]{0,6}\s?<eos>|<eos>\s*$|^\s*<eos>""", re.I)
_FULL_STOP = re.compile(r"[.!?](\s|$)")


def from_setting(typed: str | None) -> str | None:
    """Return the separator that `data.separator` means. A tab or a line break may be typed as its escape."""
    return _ESCAPES.get(typed, typed) if typed else None


@lru_cache
def pattern(separator: str) -> re.Pattern[str]:
    """Return a pattern for the separator. It matches a word only whole, a tag in any case, and <s> along with </s>."""
    if tag := re.fullmatch(r"</?(\w+)>", separator):
        return re.compile(f"</?{tag[1]}>", re.IGNORECASE)
    before = r"\b" if separator[0].isalnum() else ""
    after = r"\b" if separator[-1].isalnum() else ""
    return re.compile(before + re.escape(separator) + after)


def holds(text: str | list[str], separator: str | None) -> bool:
    """Tell whether `text` has the separator. With none named: whether <eos> ends sentences, and is not just a word."""
    whole = text if isinstance(text, str) else "\n".join(text)
    if not pattern(separator or EOS).search(whole):
        return False
    return bool(separator or _CLOSES_SENTENCE.search(whole) or not _FULL_STOP.search(whole))


def divided(text: str | list[str], separator: str) -> list[str]:
    """Return the sentences between the separators, stripped, without empty ones."""
    passages = [text] if isinstance(text, str) else text
    sentences = []
    for passage in passages:
        sentences += [piece.strip() for piece in pattern(separator).split(passage) if piece.strip()]
    return sentences


def divided_at_eos(text: str) -> str | list[str]:
    """Divide a text at <eos> if that ends its sentences. This is for a text that comes with no file around it."""
    return divided(text, EOS) if holds(text, None) else text
