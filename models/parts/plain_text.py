"""Rewrite a sentence so that its case, and the spaces around its punctuation, leave no trace."""

import re
import unicodedata

# What tokenizers and typesetters write for plain punctuation. Longer spellings come before their parts.
SPELLINGS = {
    "-lrb-": "(",
    "-rrb-": ")",
    "-lsb-": "[",
    "-rsb-": "]",
    "-lcb-": "{",
    "-rcb-": "}",
    "\N{LEFT DOUBLE QUOTATION MARK}": '"',
    "\N{RIGHT DOUBLE QUOTATION MARK}": '"',
    "\N{LEFT SINGLE QUOTATION MARK}": "'",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{EN DASH}": "-",
    "\N{EM DASH}": "--",
    "`": "'",
}
# Each pattern is replaced in turn, in a text that has one space between any two words or marks.
JOINS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"' '", '"'),
        (r"(?<=\w) ?n ' t\b", "n't"),
        (r" ' (s|re|ve|ll|d|m)\b", r"'\1"),
        (r"\bcan not\b", "cannot"),
        (r"\b(gon|wan) na\b", r"\1na"),
        (r"\bgot ta\b", "gotta"),
        (r"(?<=\d) ([.:]) (?=\d)", r"\1"),
        (r"(?<=\d) , (?=\d{3}\b)", ","),
        (r"- -", "--"),
        (r" ([-/]) ", r"\1"),
        (r'" ([^"]*) "', r'"\1"'),
        (r" ([.,;:!?%)\]}])", r"\1"),
        (r"([(\[{$£€]) ", r"\1"),
    ]
]


def plain(sentence: str) -> str:
    """Return the sentence in lower case, spaced as in print, whether it came tokenized or not."""
    text = unicodedata.normalize("NFKC", sentence).casefold()
    for spelling, mark in SPELLINGS.items():
        text = text.replace(spelling, f" {mark} ")
    text = " ".join("".join(f" {char} " if _is_mark(char) else char for char in text).split())
    for pattern, replacement in JOINS:
        text = pattern.sub(replacement, text)
    return text


def _is_mark(char: str) -> bool:
    """Return whether Unicode counts the character as punctuation or as a symbol."""
    return unicodedata.category(char)[0] in "PS"
