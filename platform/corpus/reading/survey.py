"""From files to parts: which of them are data, how each is read, and to which split it belongs."""

import re
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from posixpath import dirname, splitext

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import names, separators
from cohlab.platform.corpus.reading.detection import START_BYTES, binary_format, packing, text_format
from cohlab.platform.corpus.reading.fetching import unpack
from cohlab.platform.corpus.reading.file_lists import Listing, find_lists
from cohlab.platform.corpus.reading.files import File, is_compressed, open_content
from cohlab.platform.corpus.reading.formats import READERS, named_format
from cohlab.platform.corpus.reading.json_lines import cut_json_lines
from cohlab.platform.corpus.reading.layouts import LAYOUTS
from cohlab.platform.corpus.reading.lines import head_text, named_encoding
from cohlab.platform.corpus.reading.pages import Page, missing_pages, saved_page
from cohlab.platform.corpus.reading.parquet import cut_parquet
from cohlab.platform.corpus.reading.parts import Cut, Format, Part, Source, Span
from cohlab.platform.corpus.reading.permutations import ORDERING
from cohlab.platform.corpus.reading.sampling import Sample, sample
from cohlab.platform.corpus.reading.split_columns import NO_SPLIT_FIELD
from cohlab.platform.corpus.reading.unsupported import NotData
from cohlab.platform.corpus.reading.workbooks import cut_workbook
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.corpus.settings import ReadConfig

MAX_NESTING = 3  # of archives in archives
_UNMARKED = (Format.DOCUMENT_LINES, Format.PARAGRAPHS, Format.TITLED, Format.ALTERNATING)


def _natural_order(file: File) -> tuple[list[str | int], str]:
    """train-2 comes before train-10."""
    pieces = re.split(r"([0-9]+)", file.name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], file.name


class _Usual:
    """The files of a folder whose suffix is a usual one for data."""

    def __init__(self, found: list[str]) -> None:
        self.stems = {*found, *(splitext(name)[0] for name in found)}
        self.all_split = all(map(names.split_of, found))

    def exclude(self, name: str) -> bool:
        """Whether a file is another form of one of them, or stands outside their splits."""
        return splitext(name)[0] in self.stems or (self.all_split and not names.split_of(name))


def _split_by(part: Part, column: str) -> Part:
    return replace(part, split_field=column, format=f"{part.format}, splits from the column {column!r}")


def _only_split_column(part: Part, columns: list[str]) -> str:
    if len(columns) > 1:
        choice = shlex.quote(f"data.split_field={columns[0]}")
        raise UserError(
            f"{part.label}: more than one column could give the splits: {' and '.join(map(repr, columns))}. "
            f"Choose one, as with {choice}, or ignore them with data.split_field={NO_SPLIT_FIELD}."
        )
    return columns[0]


@dataclass
class Survey:
    part_bytes: int
    reading: ReadConfig
    root: str = ""  # the name of the folder that the user gave
    counts_pages: bool = True  # whether to warn of saved pages of a reply that are not all there
    parts: list[Part] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    samples: dict[tuple[File, str], Sample] = field(default_factory=dict)  # by file and sheet
    pages: list[Page] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.format, self.layout = named_format(self.reading.format)
        self.separator = separators.as_meant(self.reading.separator)
        self.encoding = named_encoding(self.reading.encoding)

    def add_all(self, files: list[File], depth: int = 0, *, chosen: bool = False) -> None:
        """`chosen` files were picked by their suffix, so an unusual one is no reason to pass them over."""
        files = sorted((replace(file, encoding=self.encoding) for file in files), key=_natural_order)
        visible = [file for file in files if not names.is_hidden(file.name)]
        listing = find_lists(visible)
        if any(map(listing.gives, SPLITS)):
            self.add_listed(listing, depth)
            files = [file for file in files if file not in listing.splits and file not in listing.lists]
            # With no list for train, the files that no list names are the rest of the corpus.
            visible = [] if listing.gives("train") else [file for file in files if not names.is_hidden(file.name)]
        documents = {match["document"] for file in visible if (match := ORDERING.fullmatch(file.name))}
        data = [file for file in visible if not names.is_about_data(file.name) and file not in listing.lists]
        usual = _Usual([file.name for file in data if names.has_data_suffix(file.name)])
        chosen, candidates = chosen or (bool(self.reading.format) and not usual.stems), set(data)
        shown, permuted = set(visible), defaultdict(list)
        for file in files:
            if file in shown and (file.name in documents or ORDERING.fullmatch(file.name)):
                permuted[dirname(file.name)].append(file)
            elif not (file in candidates and self._add_if_data(file, depth, chosen, usual)):
                self.ignored.append(file.name)
        for folder, members in permuted.items():
            split, size = names.split_of(folder, self.root), sum(file.size for file in members)
            label = READERS[Format.PERMUTATIONS].label
            self.parts.append(Part(folder or self.root, Format.PERMUTATIONS, label, split, size, tuple(members)))

    def _add_if_data(self, file: File, depth: int, chosen: bool, usual: _Usual) -> bool:
        if not chosen and not names.has_data_suffix(file.name):
            if not names.may_be_data(file.name):
                return False
            # Beside other data it may be the original of a conversion, the paper's references or a table of results.
            if usual.stems and (usual.exclude(file.name) or not self._holds_texts(file, depth)):
                return False
        try:
            self.add(file, depth)
        except NotData:
            if chosen or PurePosixPath(file.name).suffix[1:].isalpha():
                raise
            return False
        return True

    def _holds_texts(self, file: File, depth: int) -> bool:
        trial = Survey(self.part_bytes, replace(self.reading, on_error="skip"))
        try:
            trial.add(file, depth)
        except UserError:
            return False
        return not trial.samples or sum(each.texts for each in trial.samples.values()) > 1

    def add_listed(self, listing: Listing, depth: int = 0) -> None:
        """The files that lists name, each in the splits of its lists."""
        if listing.missing:
            others = f", nor are {len(listing.missing) - 1:,} others" if len(listing.missing) > 1 else ""
            message = f"{listing.missing[0]}, which is not there{others}."
            if self.reading.on_error == "fail":
                raise UserError(f"{message} To go on without, set data.on_error=skip.")
            self.warnings.append(message)
        found = []
        for file in sorted(listing.splits, key=_natural_order):
            before = len(self.parts)
            self.add(file, depth)
            splits = listing.splits[file]
            found += [replace(part, split=split or part.split) for split in splits for part in self.parts[before:]]
            del self.parts[before:]
        # A few lines say little of their layout, so the files of one corpus decide together.
        layouts = Counter(part.reader for part in found)
        if 2 * layouts[Format.SENTENCE_LINES] > len(found):
            label = READERS[Format.SENTENCE_LINES].label
            found = [
                replace(part, reader=Format.SENTENCE_LINES, format=label)
                if part.reader in _UNMARKED and not part.separator
                else part
                for part in found
            ]
        self.parts += found

    def add(self, file: File, depth: int = 0) -> None:
        file = replace(file, encoding=self.encoding)
        with open_content(file) as stream:
            start = stream.read(START_BYTES)
        compressed = is_compressed(file)
        if kind := packing(start, compressed, file):
            if depth == MAX_NESTING:
                raise UserError(f"{file.name} lies inside {MAX_NESTING} archives. Unpack it first.")
            self.add_all(unpack(file, kind), depth + 1, chosen=kind == "single")
            return
        binary = binary_format(start, file, self.format)
        head = "" if binary else head_text(file)
        form = binary or text_format(head, file, self.reading, self.format)
        cuts = self._cuts(file, form, compressed) or [Cut(Span(), file.size)]
        for number, (span, size) in enumerate(cuts, 1):
            split = names.split_of(span.sheet) or names.split_of(file.name, self.root)
            label = f"{file.name} ({span.sheet or f'{number}/{len(cuts)}'})" if len(cuts) > 1 else file.name
            prefix = f"{span.sheet}:" if span.sheet and len(cuts) > 1 else ""
            part = Part(label, form, READERS[form].label, split, size, (file,), span, prefix)
            if number == 1 or span.sheet:
                first = self._sampled(part, head)
            self.parts.append(replace(part, format=first.format, separator=first.separator))
        if self.counts_pages and (page := saved_page(first, head, self.reading.text_field)):
            self.pages.append(page)

    def _cuts(self, file: File, form: Format, compressed: bool) -> list[Cut]:
        if form is Format.PARQUET:
            return cut_parquet(file, self.part_bytes)
        if form is Format.XLSX:
            return cut_workbook(file, self.reading.text_field)
        # Lines are found by their bytes there, which is safe only in UTF-8.
        if form is Format.JSON_LINES and not (compressed or file.encoding) and file.size > self.part_bytes:
            return cut_json_lines(file, self.part_bytes)
        return []

    def _sampled(self, part: Part, head: str) -> Part:
        """`part` with the layout and separator that its first records show."""
        has_fields = READERS[part.reader].has_fields or self.reading.text_field or self.layout
        if not (has_fields or self.separator or separators.pattern(separators.EOS).search(head)):
            return part
        whole = part if part.span.sheet else replace(part, span=Span())
        self.samples[part.file, part.span.sheet] = found = sample(whole, self.reading)
        if self.layout and found.layout != self.layout:
            raise UserError(f"{part.label} lacks the columns of data.format={self.layout}; it is {part.format}.")
        if found.layout:
            part = replace(part, format=f"{part.format}, {LAYOUTS[found.layout].label}")
        if found.separated and (self.separator or 4 * found.separated >= found.texts):
            separator = self.separator or separators.EOS
            if part.reader is Format.CSV and self.separator and separator in head.partition("\n")[0]:
                self.warnings.append(
                    f"In {part.label}, {separator!r} divides the columns, and data.separator= has it end sentences "
                    "too. Columns are found without that key."
                )
            part = replace(part, format=f"{part.format}, {separator!r} between sentences", separator=separator)
        return part

    def _check_samples(self, name: str) -> None:
        samples = self.samples.values()
        texts, separated = sum(each.texts for each in samples), sum(each.separated for each in samples)
        if not texts and len(samples) == len(self.parts) and any(each.without_abstract for each in samples):
            wanted = repr(self.reading.text_field) if self.reading.text_field else "an abstract"
            raise UserError(
                f"No record of {name} has {wanted}. Export them again with their abstracts, "
                "or name the field that holds the text with data.text_field=NAME."
            )
        if self.separator and texts and not separated:
            raise UserError(
                f"None of the first {texts:,} texts of {name} holds {self.separator!r}. "
                "data.separator= names what stands between the sentences of a text, not between columns or documents."
            )
        if self.separator and 2 * separated < texts:
            self.warnings.append(
                f"Only {separated:,} of the first {texts:,} texts of {name} hold {self.separator!r}. "
                "In a file that has it, a text without it is one sentence; check data.separator=."
            )

    def _with_split_fields(self) -> list[Part]:
        """Return the parts, each with the column that gives its records their splits, if it has one."""
        if self.reading.split_field == NO_SPLIT_FIELD:
            return self.parts
        if self.reading.split_field:
            return [_split_by(part, self.reading.split_field) for part in self.parts]
        # What one file shows of a column holds for the same column in the others.
        in_any_file = {column for found in self.samples.values() for column in found.columns_of("splits")}
        parts = []
        for part in self.parts:
            found = self.samples.get((part.file, part.span.sheet))
            if found is None:
                parts.append(part)
            elif columns := [column for column in found.split_columns if column in in_any_file]:
                parts.append(_split_by(part, _only_split_column(part, columns)))
            else:
                parts.append(replace(part, other_columns=found.columns_of("other")))
        return parts

    def source(self, name: str) -> Source:
        if not self.parts:
            passed = f" Passed over: {', '.join(self.ignored[:10])}." if self.ignored else " It is empty."
            hint = " To read these, give a glob or data.format=." if self.ignored else ""
            raise UserError(f"{name} holds no data files.{passed}{hint}")
        self._check_samples(name)
        parts = self._with_split_fields()
        if len({part.file.name for part in parts}) > 1:
            parts = [replace(part, id_prefix=f"{part.file.name}:{part.id_prefix}") for part in parts]
        return Source(name, tuple(parts), tuple(self.ignored), (*self.warnings, *missing_pages(self.pages)))
