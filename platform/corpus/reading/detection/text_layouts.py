"""Tell how plain text is laid out: what a line is, and what separates the documents."""

from itertools import chain, groupby

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import separators
from cohlab.platform.corpus.reading.detection.line_wraps import BARE_LAYOUTS, layout_after_wrapping
from cohlab.platform.corpus.reading.formats.chen import has_chen_header
from cohlab.platform.corpus.reading.formats.labelled import labelled_layout
from cohlab.platform.corpus.reading.formats.permutations import TAG
from cohlab.platform.corpus.reading.formats.prose import is_wrapped, mostly_documents
from cohlab.platform.corpus.reading.formats.titled import titled_layout
from cohlab.platform.corpus.reading.inputs.file_lists import are_file_names
from cohlab.platform.corpus.reading.inputs.files import File
from cohlab.platform.corpus.reading.parts import Format
from cohlab.platform.corpus.settings import ReadConfig


def plain_text_layout(head: str, file: File, reading: ReadConfig) -> Format:
    """Return the layout of a plain text file that starts with `head`."""
    layout = _layout_of_head(head, file.name, reading)
    if layout in BARE_LAYOUTS and not reading.text_field:
        return layout_after_wrapping(file, layout)
    return layout


def _layout_of_head(head: str, name: str, reading: ReadConfig) -> Format:
    lines = [line.strip() for line in head.split("\n")]
    filled_lines = [line for line in lines if line]
    blocks = [list(block) for filled, block in groupby(lines, bool) if filled]  # the runs between blank lines
    if reading.text_field:  # it will be read as a table
        return _layout_with_ids(blocks) or _bare_layout(blocks)
    if are_file_names(filled_lines):
        raise UserError(
            f"{name} is a list of file names, and {filled_lines[0]} was not found. Give the folder that holds the "
            "lists and their files, and name each list after its split: train, dev or test."
        )
    separator = separators.from_setting(reading.separator)
    if separator != "\t" and (layout := labelled_layout(lines)):
        return layout
    return (
        _layout_with_ids(blocks)
        or _separated_layout(blocks, separator)
        or titled_layout(blocks)
        or _bare_layout(blocks)
    )


def _layout_with_ids(blocks: list[list[str]]) -> Format | None:
    """Recognize Chen et al.'s headers, or Barzilay and Lapata's tag before each sentence."""
    if 2 * sum(map(has_chen_header, blocks)) >= len(blocks):
        return Format.CHEN
    lines = list(chain.from_iterable(blocks))
    whole_lines = lines[:-1] or lines  # the head may end inside its last line
    return Format.TAGGED if all(TAG.match(line) for line in whole_lines) else None


def _separated_layout(blocks: list[list[str]], separator: str | None) -> Format | None:
    """Return the layout of text in which at least a quarter of the lines hold a sentence separator."""
    lines = list(chain.from_iterable(blocks))
    with_separator = [line for line in lines if separators.holds(line, separator)]
    with_several_sentences = [
        line for line in with_separator if len(separators.divided(line, separator or separators.EOS)) > 1
    ]
    if 4 * len(with_several_sentences) >= len(lines):
        if 1 < len(blocks) < len(lines) / 2 and is_wrapped(blocks):
            return Format.PARAGRAPHS
        if separator == "\t":
            return Format.DOCUMENT_LINES
        return titled_layout(blocks) or Format.DOCUMENT_LINES
    if 4 * len(with_separator) >= len(lines):  # the separator ends each line
        return Format.SENTENCE_LINES
    return None


def _bare_layout(blocks: list[list[str]]) -> Format:
    """Return the layout of text that has no ids, labels, titles or separators."""
    if is_wrapped(blocks):
        return Format.PARAGRAPHS
    lines = list(chain.from_iterable(blocks))
    return Format.DOCUMENT_LINES if mostly_documents(lines) else Format.SENTENCE_LINES
