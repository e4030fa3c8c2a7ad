"""Find plain text that is wrapped, at any width and in any part of a file, so that its lines are not documents."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain, groupby, pairwise
from statistics import median
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.formats.prose import SENTENCE_END, is_full
from cohlab.platform.corpus.reading.inputs.files import File, cached_result, open_content
from cohlab.platform.corpus.reading.inputs.lines import numbered_lines
from cohlab.platform.corpus.reading.parts import Format

BARE_LAYOUTS = (Format.DOCUMENT_LINES, Format.SENTENCE_LINES, Format.PARAGRAPHS)

_VERSION = 1  # raise it with any change to what is counted
_LEAST_WIDTH = 20
_LONGEST_RUN = 1000  # lines, so that text without full stops is not held whole
_CONCLUSIVE_LINES = 5  # a run this long does not fill its lines by chance
_CHANCE_SHARE = 0.002  # of runs that look wrapped only because a text lacks its last full stop
_BROKEN_SENTENCES_SHARE = 0.02  # of lines that a sentence splitter may have cut wrongly
_WIDTH_SLACK = 12  # characters either way
_LEAST_RUNS = 3  # that make a pattern
_MOST_PARAGRAPHS = 10  # of a block that is taken for one document without question


@dataclass
class Wrapping:
    """Counts over a whole file. A block lies between blank lines; a run is its lines up to one that ends a sentence."""

    blocks: int = 0
    runs: int = 0
    wrapped_runs: int = 0
    wrapped_breaks: int = 0  # the line breaks inside those
    longest_wrapped_run: int = 0  # in lines
    first_wrapped_line: int = 0
    deliberate_breaks: int = 0  # after a sentence, where the next word would have fitted on the line
    most_deliberate_breaks: int = 0  # in one block
    # Short runs of uncased text are counted apart: they prove nothing unless most break at one width.
    uncased_widths: list[int] = field(default_factory=list)

    def add_block(self, lines: Iterable[tuple[int, str]]) -> None:
        """Count the runs and line breaks of one block of numbered lines."""
        self.blocks += 1
        deliberate_before = self.deliberate_breaks
        for index, (number, run, following) in enumerate(_runs(lines)):
            self.runs += 1
            if _is_wrapped(run):
                self._add_wrapped(run, is_whole_block=index == 0 and not following)
                self.first_wrapped_line = self.first_wrapped_line or number
            if following and not is_full(run[-1], following, max(map(len, [*run, following]))):
                self.deliberate_breaks += 1
        self.most_deliberate_breaks = max(self.most_deliberate_breaks, self.deliberate_breaks - deliberate_before)

    def _add_wrapped(self, run: list[str], *, is_whole_block: bool) -> None:
        if len(run) <= 3 and run[0].islower() and not is_whole_block:
            self.uncased_widths.append(len(run[0]))
        else:
            self.wrapped_runs += 1
        self.wrapped_breaks += len(run) - 1
        self.longest_wrapped_run = max(self.longest_wrapped_run, len(run))

    @property
    def convincing_runs(self) -> int:
        """The wrapped runs that count as evidence."""
        usual = median(self.uncased_widths or [0])
        alike = sum(abs(width - usual) <= _WIDTH_SLACK for width in self.uncased_widths)
        share_a_width = alike >= _LEAST_RUNS and 2 * alike > len(self.uncased_widths)
        return self.wrapped_runs + (alike if share_a_width else 0)

    @property
    def is_more_than_chance(self) -> bool:
        """Whether the file has more wrapped runs, or a longer one, than unwrapped text would."""
        return self.convincing_runs > _CHANCE_SHARE * self.runs or self.longest_wrapped_run >= _CONCLUSIVE_LINES


def _runs(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, list[str], str]]:
    """Yield each run of a block, with the number of its first line and the line that follows it, if one does."""
    run: list[str] = []
    for (number, line), (_, following) in pairwise(chain(lines, [(0, "")])):
        run.append(line)
        is_finished = SENTENCE_END.search(line[-20:]) or line.endswith((">", "|"))  # the last two separate sentences
        if is_finished or not following or len(run) == _LONGEST_RUN:
            yield number - len(run) + 1, run, following
            run = []


def _is_wrapped(run: list[str]) -> bool:
    """Tell whether a run fills its lines and goes on in lower case."""
    if len(run) == 1:
        return False
    width = max(map(len, run))
    fills_lines = width >= _LEAST_WIDTH and all(is_full(line, following, width) for line, following in pairwise(run))
    return fills_lines and any(line[0].islower() for line in run[1:])


def _count_wrapping(file: File) -> dict[str, Any]:
    wrapping = Wrapping()
    with open_content(file) as stream:
        lines = ((number, line.strip()) for number, line in numbered_lines(stream, file) if isinstance(line, str))
        for is_filled, block in groupby(lines, lambda numbered: bool(numbered[1])):
            if is_filled:
                wrapping.add_block(block)
    return asdict(wrapping)


def layout_after_wrapping(file: File, layout: Format) -> Format:
    """Check the bare `layout` that a file's start suggests against all of it, and refuse if no layout fits."""
    wrapping = Wrapping(**cached_result(f"wrapping {_VERSION} {file.encoding}", file, lambda: _count_wrapping(file)))
    if not wrapping.is_more_than_chance:
        return layout
    has_block_of_many_paragraphs = wrapping.most_deliberate_breaks >= max(_MOST_PARAGRAPHS, wrapping.blocks / 5)
    has_documents_on_lines = layout is Format.DOCUMENT_LINES and wrapping.deliberate_breaks >= wrapping.blocks
    if layout is Format.SENTENCE_LINES and wrapping.deliberate_breaks > wrapping.wrapped_breaks:
        if wrapping.convincing_runs < max(_LEAST_RUNS, _BROKEN_SENTENCES_SHARE * wrapping.runs):
            return layout
        problem = "elsewhere each line is a sentence"
    elif has_block_of_many_paragraphs or has_documents_on_lines:
        problem = "blank lines do not seem to separate the documents"
    else:
        return Format.PARAGRAPHS
    raise UserError(
        f"{file.at(wrapping.first_wrapped_line)}: the text is wrapped here, but {problem}. Put a blank line after "
        "each document and set data.format=paragraphs, which joins its lines. To take each line as it is, set "
        "data.format=lines (a document on each) or data.format=sentences (a sentence on each)."
    )
