"""Lists within a paragraph: an item's marker starts its sentence, and never ends one."""

import re
from bisect import bisect_right

from cohlab.platform.corpus.text.wordlists import ABBREVIATIONS, BEFORE_NUMBER

_BULLETS = "•⁃◦▪‣"  # noqa: RUF001
ROMAN = ["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"]
_COUNT = rf"\d\d?|[a-h]|{'|'.join(ROMAN)}"
_MARKER = re.compile(rf"[{_BULLETS}]?\(?(?:{_COUNT}|(?P<capital>[A-H]|[IVX]{{1,4}}))(?:\.\)|\)\.|\.)")
_ITEM = re.compile(rf"(?P<bullet>(?:[{_BULLETS}] ?)?)(?P<count>{_COUNT})(?P<close>\.\)|[.)]) ")
_SURE_ITEM = re.compile(rf"(?:[{_BULLETS}] ?|\(?(?:{_COUNT})\.?\) |(?:[a-h]|ii+|iv)\. )[A-Z\d]")
_AFTER_COLON = re.compile(r": (?=[1ai]\.)")
_LONGEST_ITEM = 1000  # characters that are searched for the next marker


def is_marker(earlier: str, word: str) -> bool:
    """Whether `word`, with its stop, numbers an item. `earlier` is the end of what precedes it in its sentence."""
    if earlier[-1:] not in f":;{_BULLETS}" or not (marker := _MARKER.fullmatch(word)):
        return False
    return not (earlier and marker["capital"])


def opens_item(text: str, position: int) -> bool:
    return bool(_SURE_ITEM.match(text, position))


def starting_at_items(text: str, starts: list[int], enclosed: bytearray) -> list[int]:
    """`starts` of sentences, set right for items that have no stop of their own: `1. Sort them 2. Merge them`."""
    firsts = [*starts, *(each.end() for each in _AFTER_COLON.finditer(text))]
    items = [item for each in firsts if (item := _ITEM.match(text, each))]
    if not items:
        return starts
    found, markers = set(starts), {each[0] for each in items}
    for item in items:
        stands_alone, later = item.start() in found, bisect_right(starts, item.end())
        end = starts[later] if later < len(starts) else len(text)
        while (marker := _successor(item)) not in markers:
            at = text.find(f" {marker}", item.end(), min(end, item.end() + _LONGEST_ITEM)) + 1
            before = text[item.end() : at].split()[-1:]
            if not at or enclosed[at] or not (following := _ITEM.match(text, at)):
                break
            if not before or before[0].rstrip(".") in ABBREVIATIONS | BEFORE_NUMBER:
                break
            item, was_cut = following, following.end() in found
            if was_cut:
                found.remove(item.end())
                later += 1
                end = starts[later] if later < len(starts) else len(text)
            joined = before[0][-1] in ",;" or before[0] in ("and", "or")
            if not joined and (was_cut or (stands_alone and text[item.end()].isupper())):
                found.add(at)
    return sorted(found)


def _successor(item: re.Match[str]) -> str:
    count = item["count"]
    if count in ROMAN[:-1]:
        count = ROMAN[ROMAN.index(count) + 1]
    else:
        count = str(int(count) + 1) if count.isdigit() else chr(ord(count) + 1)
    return f"{item['bullet']}{count}{item['close']} "
