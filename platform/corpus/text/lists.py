"""Handle lists within a paragraph: an item's marker, such as `2.` or `b)`, starts its sentence and never ends one."""

import re
from bisect import bisect_right

from cohlab.platform.corpus.text.wordlists import ABBREVIATIONS, BEFORE_NUMBER

ROMAN_NUMERALS = ["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"]

_BULLETS = "•⁃◦▪‣"  # noqa: RUF001
_COUNTER = rf"\d\d?|[a-h]|{'|'.join(ROMAN_NUMERALS)}"
_MARKER_WITH_PERIOD = re.compile(rf"[{_BULLETS}]?\(?(?:{_COUNTER}|(?P<capital>[A-H]|[IVX]{{1,4}}))(?:\.\)|\)\.|\.)")
_MARKER = re.compile(rf"(?P<bullet>(?:[{_BULLETS}] ?)?)(?P<counter>{_COUNTER})(?P<closing>\.\)|[.)]) ")
_CERTAIN_ITEM = re.compile(rf"(?:[{_BULLETS}] ?|\(?(?:{_COUNTER})\.?\) |(?:[a-h]|ii+|iv)\. )[A-Z\d]")
_COLON_BEFORE_LIST = re.compile(r": (?=[1ai]\.)")
_LONGEST_ITEM = 1000  # characters that are searched for the next marker


def is_marker(before: str, word: str) -> bool:
    """Return whether `word`, with its period, numbers a list item. `before` precedes it in its sentence."""
    marker_may_follow = not before or before[-1] in f":;{_BULLETS}"
    if not marker_may_follow:
        return False
    marker = _MARKER_WITH_PERIOD.fullmatch(word)
    if marker is None:
        return False
    return not (before and marker["capital"])  # within a sentence, a capital is more likely an initial


def starts_item(text: str, position: int) -> bool:
    """Return whether a list item certainly starts at `position`."""
    return bool(_CERTAIN_ITEM.match(text, position))


def move_breaks_to_items(text: str, starts: list[int], enclosed: bytearray) -> list[int]:
    """Correct the `starts` of sentences for items that have no period, as in `1. Sort them 2. Merge them`.

    From each marker that starts a sentence or follows a colon, this follows the list to its later markers. A break
    that was put after such a marker is removed, and one is put before it unless the sentence goes on.
    """
    list_starts = [*starts, *(colon.end() for colon in _COLON_BEFORE_LIST.finditer(text))]
    first_markers = [marker for start in list_starts if (marker := _MARKER.match(text, start))]
    if not first_markers:
        return starts
    corrected = set(starts)
    known_markers = {marker[0] for marker in first_markers}
    for marker in first_markers:
        list_starts_sentence = marker.start() in corrected
        next_sentence = bisect_right(starts, marker.end())
        while _successor(marker) not in known_markers:
            sentence_end = starts[next_sentence] if next_sentence < len(starts) else len(text)
            next_marker = _find_successor(text, marker, sentence_end, enclosed)
            if next_marker is None:
                break
            item_words = text[marker.end() : next_marker.start()].split()
            if not item_words or item_words[-1].rstrip(".") in ABBREVIATIONS | BEFORE_NUMBER:  # as in "Fig. 2."
                break
            marker = next_marker
            had_break_after = marker.end() in corrected
            if had_break_after:
                corrected.remove(marker.end())
                next_sentence += 1
            if item_words[-1][-1] in ",;" or item_words[-1] in ("and", "or"):
                continue
            if had_break_after or (list_starts_sentence and text[marker.end()].isupper()):
                corrected.add(marker.start())
    return sorted(corrected)


def _find_successor(text: str, marker: re.Match[str], end: int, enclosed: bytearray) -> re.Match[str] | None:
    """Find the marker of the next item before `end`, outside formulas and brackets."""
    space = text.find(f" {_successor(marker)}", marker.end(), min(end, marker.end() + _LONGEST_ITEM))
    if space < 0 or enclosed[space + 1]:
        return None
    return _MARKER.match(text, space + 1)


def _successor(marker: re.Match[str]) -> str:
    """Return how the next item's marker would be written: `c) ` after `b) `."""
    counter = marker["counter"]
    if counter in ROMAN_NUMERALS[:-1]:
        next_counter = ROMAN_NUMERALS[ROMAN_NUMERALS.index(counter) + 1]
    elif counter.isdigit():
        next_counter = str(int(counter) + 1)
    else:
        next_counter = chr(ord(counter) + 1)
    return f"{marker['bullet']}{next_counter}{marker['closing']} "
