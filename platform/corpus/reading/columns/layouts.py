"""Rows whose text is not simply one column. They are recognized by their column names, in any format."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from cohlab.platform.corpus.text.headings import without_headings

PAIRS = "pairs"  # the layout of a `better` and a `worse` text, which become two records

_NUMBERED = re.compile(r"(?:input)?s(?:ent(?:ence)?)?(\d{1,4})")
_ENDING = re.compile(r"(?:randomfifth)?sentencequiz[12]")
_ANSWER = "answerrightending"
_WOS_SIGNS = ("pt", "ut", "ti", "au")
_LEAST_SENTENCE_COLUMNS = 3  # two are more likely a pair to compare


class MalformedRow(Exception):
    """A row does not hold what its layout promises. The arguments are the reason and the detail of its `Fault`."""


class Layout(NamedTuple):
    """A way in which columns hold a text. All names here are without case or punctuation."""

    label: str
    columns: Callable[[list[str]], list[str]]  # picks the columns that hold the text, the main one first; or none
    text: Callable[[dict[str, Any]], Any]  # makes the text from the cells of those columns
    ids: tuple[str, ...] = ()  # its id columns, if they are not the usual ones
    signs: tuple[str, ...] = ()  # other columns by which it is recognized
    applies_when_named: bool = True  # whether it applies as well when `text_field` names its main column


def _all_of(*wanted: str) -> Callable[[list[str]], list[str]]:
    """Return a `Layout.columns` that picks these columns if a row has them all."""
    return lambda names: list(wanted) if set(wanted) <= set(names) else []


def _sentence_columns(names: list[str]) -> list[str]:
    """Pick the columns sentence1, sentence2, ... in order, then the Story Cloze test's endings and answer."""
    numbered = []
    for name in names:
        if match := _NUMBERED.fullmatch(name):
            numbered.append((int(match[1]), name))
    if len(numbered) < _LEAST_SENTENCE_COLUMNS:
        return []
    columns = [name for _, name in sorted(numbered)]
    endings = sorted(filter(_ENDING.fullmatch, names))
    if len(endings) == 2 and _ANSWER in names:
        columns += [*endings, _ANSWER]
    return columns


def _story_sentences(row: dict[str, Any]) -> list[Any]:
    """Return the filled sentence cells. Of the Story Cloze test's two endings, keep the right one."""
    cells = list(row.values())
    if _ANSWER in row:
        *cells, first_ending, second_ending, answer = cells
        if str(answer).strip() not in ("1", "2"):
            raise MalformedRow("no right ending", f"AnswerRightEnding must be 1 or 2, and is {answer!r:.40}.")
        cells.append(first_ending if str(answer).strip() == "1" else second_ending)
    return [cell for cell in cells if cell is not None and not _is_nan(cell) and str(cell).strip()]


def _unshuffled_sentences(row: dict[str, Any]) -> list[Any]:
    """Return Re-BART's sentences in their true order. `orig_sents` holds their places in `shuf_sents`, or them."""
    shuffled = row["shufsents"]
    order = row["origsents"]
    if isinstance(order, str):  # numbers in a table's cell
        order = re.findall(r"\d+", order)
    if isinstance(shuffled, list) and isinstance(order, list):
        places = [str(place).strip() for place in order]
        if sorted(places) == sorted(map(str, range(len(shuffled)))):
            return [shuffled[int(place)] for place in places]
        if sorted(map(str, order)) == sorted(map(str, shuffled)):
            return order
    raise MalformedRow("not a permutation", "orig_sents must give each place of shuf_sents once, counted from 0.")


def _text_of_inverted_index(row: dict[str, Any]) -> str:
    """Return the text for which OpenAlex lists the places of each word. Tables hold that as JSON text, or as a map."""
    (index,) = row.values()
    if not index or _is_nan(index):
        return ""
    try:
        if isinstance(index, str):
            index = json.loads(index) or {}
        placed_words = []
        for word, places in dict(index).items():
            placed_words += [(int(place), word) for place in places or ()]
        return without_headings(" ".join(word for _, word in sorted(placed_words)))
    except (ValueError, TypeError, OverflowError, RecursionError):
        detail = "abstract_inverted_index must map each word to a list of places."
        raise MalformedRow("malformed index", detail) from None


def _wos_columns(names: list[str]) -> list[str]:
    return ["ab"] if "ab" in names and set(_WOS_SIGNS) & set(names) else []


def _is_nan(cell: Any) -> bool:
    return cell != cell


# The keys are values of `data.format=`.
LAYOUTS = {
    "rocstories": Layout(
        "a column for each sentence",
        _sentence_columns,
        _story_sentences,
        ids=("storyid", "inputstoryid", "id"),
        applies_when_named=False,
    ),
    PAIRS: Layout("pairs of texts", _all_of("better", "worse"), lambda row: row["better"], applies_when_named=False),
    "rebart": Layout("Re-BART", _all_of("shufsents", "origsents"), _unshuffled_sentences),
    "openalex": Layout("OpenAlex", _all_of("abstractinvertedindex"), _text_of_inverted_index),
    # Its column ID holds keywords.
    "wos-table": Layout("Web of Science", _wos_columns, lambda row: row["ab"], ids=("ut", "di"), signs=_WOS_SIGNS),
}
