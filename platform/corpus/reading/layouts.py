"""Rows whose text is not simply one column. They are told by their column names, in any format that has columns."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from cohlab.platform.corpus.reading.headings import without_headings

_NUMBERED = re.compile(r"(?:input)?s(?:ent(?:ence)?)?(\d{1,4})")
_ENDING = re.compile(r"(?:randomfifth)?sentencequiz[12]")
_ANSWER = "answerrightending"
_WOS_MARKS = ("pt", "ut", "ti", "au")
_LEAST_SENTENCE_COLUMNS = 3  # two are more likely a pair to compare


class Misfit(Exception):
    """A row does not hold what its layout promises. The arguments are a reason and a detail."""


class Layout(NamedTuple):
    label: str
    columns: Callable[[list[str]], list[str]]  # of these plain names, those that hold the text, the main one first
    text: Callable[[dict[str, Any]], Any]  # from those columns
    ids: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()  # other columns by which it is told
    named: bool = True  # whether it applies as well when `text_field` names its main column


def _all_of(*wanted: str) -> Callable[[list[str]], list[str]]:
    return lambda names: list(wanted) if set(wanted) <= set(names) else []


def _sentence_columns(names: list[str]) -> list[str]:
    numbered = sorted((int(match[1]), name) for name in names if (match := _NUMBERED.fullmatch(name)))
    if len(numbered) < _LEAST_SENTENCE_COLUMNS:
        return []
    endings = sorted(filter(_ENDING.fullmatch, names))
    return [name for _, name in numbered] + ([*endings, _ANSWER] if len(endings) == 2 and _ANSWER in names else [])


def _story(row: dict[str, Any]) -> list[Any]:
    """The Story Cloze test gives two endings, and says which is right."""
    cells = list(row.values())
    if _ANSWER in row:
        *cells, first, second, answer = cells
        if str(answer).strip() not in ("1", "2"):
            raise Misfit("no right ending", f"AnswerRightEnding must be 1 or 2, and is {answer!r:.40}.")
        cells.append(first if str(answer).strip() == "1" else second)
    return [each for each in cells if each is not None and each == each and str(each).strip()]


def _unshuffled(row: dict[str, Any]) -> list[Any]:
    """`orig_sents` gives, for each place of the true order, a place in `shuf_sents`; or the sentence itself."""
    shuffled, order = row["shufsents"], row["origsents"]
    if isinstance(order, str):  # numbers in a table's cell
        order = re.findall(r"\d+", order)
    if isinstance(shuffled, list) and isinstance(order, list):
        places = [str(each).strip() for each in order]
        if sorted(places) == sorted(map(str, range(len(shuffled)))):
            return [shuffled[int(each)] for each in places]
        if sorted(map(str, order)) == sorted(map(str, shuffled)):
            return order
    raise Misfit("not a permutation", "orig_sents must give each place of shuf_sents once, counted from 0.")


def _uninverted(row: dict[str, Any]) -> str:
    """OpenAlex lists the places of each word. Tables hold that as JSON text, or as a map."""
    (index,) = row.values()
    if not index or index != index:
        return ""
    try:
        index = dict(json.loads(index) or {} if isinstance(index, str) else index)
        words = sorted((int(place), word) for word, places in index.items() for place in places or ())
        return without_headings(" ".join(word for _, word in words))
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise Misfit("malformed index", "abstract_inverted_index must map each word to a list of places.") from None


def _wos_columns(names: list[str]) -> list[str]:
    return ["ab"] if "ab" in names and set(_WOS_MARKS) & set(names) else []


LAYOUTS = {
    "rocstories": Layout(
        "a column for each sentence", _sentence_columns, _story, ("storyid", "inputstoryid", "id"), named=False
    ),
    "rebart": Layout("Re-BART", _all_of("shufsents", "origsents"), _unshuffled),
    "openalex": Layout("OpenAlex", _all_of("abstractinvertedindex"), _uninverted),
    # Its column ID holds keywords.
    "wos-table": Layout("Web of Science", _wos_columns, lambda row: row["ab"], ("ut", "di"), _WOS_MARKS),
}
