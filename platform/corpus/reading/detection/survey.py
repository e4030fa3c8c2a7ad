"""Turn files into parts: decide which of them are data, how each is read, and to which split it belongs."""

import re
import shlex
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from posixpath import dirname, splitext

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import separators
from cohlab.platform.corpus.reading.columns.layouts import LAYOUTS
from cohlab.platform.corpus.reading.columns.split_columns import NO_SPLIT_FIELD
from cohlab.platform.corpus.reading.detection.sample import Sample, take_sample
from cohlab.platform.corpus.reading.detection.signatures import START_BYTES, binary_format, detect_packing, text_format
from cohlab.platform.corpus.reading.detection.unsupported import NotData
from cohlab.platform.corpus.reading.formats.excel import cut_workbook
from cohlab.platform.corpus.reading.formats.json_lines import cut_json_lines
from cohlab.platform.corpus.reading.formats.parquet import cut_parquet
from cohlab.platform.corpus.reading.formats.permutations import ordering_files
from cohlab.platform.corpus.reading.formats.registry import READERS, named_format
from cohlab.platform.corpus.reading.inputs import names
from cohlab.platform.corpus.reading.inputs.archives import unpack
from cohlab.platform.corpus.reading.inputs.file_lists import Listing, find_lists
from cohlab.platform.corpus.reading.inputs.files import File, is_compressed, open_content
from cohlab.platform.corpus.reading.inputs.lines import head_text, named_encoding
from cohlab.platform.corpus.reading.paged.pages import Page, missing_page_warnings, saved_page
from cohlab.platform.corpus.reading.parts import Cut, Format, Part, Source, Span
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.corpus.settings import ReadConfig

MAX_NESTING = 3  # of archives in archives
# What a few lines of sentences, one on each, may be mistaken for.
_DOUBTFUL_LAYOUTS = (Format.DOCUMENT_LINES, Format.PARAGRAPHS, Format.TITLED, Format.ALTERNATING)


class _UsualFiles:
    """The files of a folder whose suffix is a usual one for data."""

    def __init__(self, file_names: list[str]) -> None:
        self.names_and_stems = {*file_names, *(splitext(name)[0] for name in file_names)}
        self.all_have_splits = all(map(names.split_of, file_names))

    @property
    def exist(self) -> bool:
        """Whether the folder has any."""
        return bool(self.names_and_stems)

    def rule_out(self, name: str) -> bool:
        """Tell whether another file is a second form of one of them, or stands outside their splits."""
        return splitext(name)[0] in self.names_and_stems or (self.all_have_splits and not names.split_of(name))


@dataclass
class Survey:
    """What is known so far of an input's files. Add the files, then call `source`."""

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
        self.separator = separators.from_setting(self.reading.separator)
        self.encoding = named_encoding(self.reading.encoding)

    def add_file(self, file: File, depth: int = 0) -> None:
        """Detect a file's format and add its parts, or unpack it and add its members. `depth` counts archives."""
        file = replace(file, encoding=self.encoding)
        with open_content(file) as stream:
            start = stream.read(START_BYTES)
        compressed = is_compressed(file)
        if packing := detect_packing(start, compressed, file):
            if depth == MAX_NESTING:
                raise UserError(f"{file.name} lies inside {MAX_NESTING} archives. Unpack it first.")
            self.add_folder(unpack(file, packing), depth + 1, any_suffix=packing == "single")
            return

        head = ""
        file_format = binary_format(start, file, self.format)
        if file_format is None:
            head = head_text(file)
            file_format = text_format(head, file, self.reading, self.format)
        for number, part in enumerate(self._cut_into_parts(file, file_format, compressed)):
            if number == 0 or part.span.sheet:  # a file's parts are alike, but each sheet is a table of its own
                sampled = self._with_sampled_layout(part, head)
            self.parts.append(replace(part, format=sampled.format, separator=sampled.separator, layout=sampled.layout))
        if self.counts_pages and (page := saved_page(sampled, head, self.reading.text_field)):
            self.pages.append(page)

    def add_folder(self, files: list[File], depth: int = 0, *, any_suffix: bool = False) -> None:
        """Add those of a folder's files that are data. With `any_suffix`, an unusual suffix rules no file out."""
        files = sorted((replace(file, encoding=self.encoding) for file in files), key=_natural_order)
        visible = [file for file in files if not names.is_hidden(file.name)]
        listing = find_lists(visible)
        if any(map(listing.gives, SPLITS)):
            self.add_listed(listing, depth)
            files = [file for file in files if file not in listing.splits and file not in listing.lists]
            # With no list for train, the files that no list names are the rest of the corpus.
            visible = [] if listing.gives("train") else [file for file in files if not names.is_hidden(file.name)]

        candidates = {file for file in visible if not names.is_about_data(file.name) and file not in listing.lists}
        usual_files = _UsualFiles([file.name for file in candidates if names.has_data_suffix(file.name)])
        if self.reading.format and not usual_files.exist:
            any_suffix = True
        orderings = ordering_files(visible)
        orderings_by_folder = defaultdict(list)
        for file in files:
            if file in orderings:
                orderings_by_folder[dirname(file.name)].append(file)
            elif file not in candidates or not self._add_if_data(file, depth, any_suffix, usual_files):
                self.ignored.append(file.name)
        for folder, members in orderings_by_folder.items():
            self._add_permutations(folder, members)

    def add_listed(self, listing: Listing, depth: int = 0) -> None:
        """Add the files that lists name, each in the splits of its lists."""
        if listing.missing:
            others = f", nor are {len(listing.missing) - 1:,} others" if len(listing.missing) > 1 else ""
            message = f"{listing.missing[0]}, which is not there{others}."
            if self.reading.on_error == "fail":
                raise UserError(f"{message} To go on without, set data.on_error=skip.")
            self.warnings.append(message)
        listed_parts = []
        for file in sorted(listing.splits, key=_natural_order):
            first_new = len(self.parts)
            self.add_file(file, depth)
            for split in listing.splits[file]:
                listed_parts += [replace(part, split=split or part.split) for part in self.parts[first_new:]]
            del self.parts[first_new:]
        self.parts += _with_common_layout(listed_parts)

    def source(self, name: str) -> Source:
        """Return the corpus that the added files make. Raise if they hold no data, or not what the settings say."""
        if not self.parts and self.ignored:
            raise UserError(
                f"{name} holds no data files. Passed over: {', '.join(self.ignored[:10])}. "
                "To read these, give a glob or data.format=."
            )
        if not self.parts:
            raise UserError(f"{name} holds no data files. It is empty.")
        self._check_samples(name)
        parts = self._parts_with_split_columns()
        if len({part.file.name for part in parts}) > 1:
            parts = [replace(part, id_prefix=f"{part.file.name}:{part.id_prefix}") for part in parts]
        return Source(name, tuple(parts), tuple(self.ignored), (*self.warnings, *missing_page_warnings(self.pages)))

    def _add_permutations(self, folder: str, files: list[File]) -> None:
        description = READERS[Format.PERMUTATIONS].label
        split = names.split_of(folder, self.root)
        size = sum(file.size for file in files)
        self.parts.append(Part(folder or self.root, Format.PERMUTATIONS, description, split, size, tuple(files)))

    def _add_if_data(self, file: File, depth: int, any_suffix: bool, usual_files: _UsualFiles) -> bool:
        """Add a file of a folder unless it seems not to be data. Return whether it was added."""
        if not any_suffix and not names.has_data_suffix(file.name):
            if not names.may_be_data(file.name):
                return False
            # Beside other data it may be the original of a conversion, the paper's references or a table of results.
            if usual_files.exist and (usual_files.rule_out(file.name) or not self._holds_texts(file, depth)):
                return False
        try:
            self.add_file(file, depth)
        except NotData:
            if any_suffix or PurePosixPath(file.name).suffix[1:].isalpha():
                raise
            return False
        return True

    def _holds_texts(self, file: File, depth: int) -> bool:
        """Tell whether a file can be read and has more than one text, without adding it."""
        probe = Survey(self.part_bytes, replace(self.reading, on_error="skip"))
        try:
            probe.add_file(file, depth)
        except UserError:
            return False
        return not probe.samples or sum(sample.texts for sample in probe.samples.values()) > 1

    def _cut_into_parts(self, file: File, file_format: Format, compressed: bool) -> list[Part]:
        cuts = self._cuts(file, file_format, compressed) or [Cut(Span(), file.size)]
        parts = []
        for number, (span, size) in enumerate(cuts, 1):
            label = file.name
            id_prefix = ""
            if len(cuts) > 1 and span.sheet:
                label = f"{file.name} ({span.sheet})"
                id_prefix = f"{span.sheet}:"
            elif len(cuts) > 1:
                label = f"{file.name} ({number}/{len(cuts)})"
            split = names.split_of(span.sheet) or names.split_of(file.name, self.root)
            parts.append(Part(label, file_format, READERS[file_format].label, split, size, (file,), span, id_prefix))
        return parts

    def _cuts(self, file: File, file_format: Format, compressed: bool) -> list[Cut]:
        """Return the spans of a file that can be read in parallel, or none if it has to be read whole."""
        if file_format is Format.PARQUET:
            return cut_parquet(file, self.part_bytes)
        if file_format is Format.XLSX:
            return cut_workbook(file, self.reading.text_field)
        # Lines are found by their bytes there, which is safe only in UTF-8.
        if file_format is Format.JSON_LINES and not (compressed or file.encoding) and file.size > self.part_bytes:
            return cut_json_lines(file, self.part_bytes)
        return []

    def _with_sampled_layout(self, part: Part, head: str) -> Part:
        """Return `part` with the column layout and the sentence separator that its first records show."""
        has_columns = READERS[part.reader].has_columns or self.reading.text_field or self.layout
        may_have_separator = self.separator or separators.pattern(separators.EOS).search(head)
        if not (has_columns or may_have_separator):
            return part
        whole_table = part if part.span.sheet else replace(part, span=Span())
        sample = take_sample(whole_table, self.reading)
        self.samples[part.file, part.span.sheet] = sample
        if self.layout and sample.layout != self.layout:
            raise UserError(f"{part.label} lacks the columns of data.format={self.layout}; it is {part.format}.")
        if sample.layout:
            part = replace(part, format=f"{part.format}, {LAYOUTS[sample.layout].label}", layout=sample.layout)
        if sample.separated and (self.separator or 4 * sample.separated >= sample.texts):
            separator = self.separator or separators.EOS
            if part.reader is Format.CSV and self.separator and separator in head.partition("\n")[0]:
                self.warnings.append(
                    f"In {part.label}, {separator!r} divides the columns, and data.separator= has it end sentences "
                    "too. Columns are found without that key."
                )
            part = replace(part, format=f"{part.format}, {separator!r} between sentences", separator=separator)
        return part

    def _check_samples(self, name: str) -> None:
        """Refuse a corpus without abstracts, or without the separator that the user has named."""
        samples = self.samples.values()
        texts = sum(sample.texts for sample in samples)
        separated = sum(sample.separated for sample in samples)
        if not texts and len(samples) == len(self.parts) and any(sample.without_abstract for sample in samples):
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

    def _parts_with_split_columns(self) -> list[Part]:
        """Return the parts, each with the column that gives its records their splits, if it has one."""
        if self.reading.split_field == NO_SPLIT_FIELD:
            return self.parts
        if self.reading.split_field:
            return [_with_split_column(part, self.reading.split_field) for part in self.parts]
        # What one file shows of a column holds for the same column in the others.
        holding_splits = {column for sample in self.samples.values() for column in sample.columns_judged("splits")}
        parts = []
        for part in self.parts:
            sample = self.samples.get((part.file, part.span.sheet))
            if sample is None:
                parts.append(part)
            elif columns := [column for column in sample.split_columns if column in holding_splits]:
                parts.append(_with_split_column(part, _only_split_column(part, columns)))
            else:
                parts.append(replace(part, other_columns=sample.columns_judged("other")))
        return parts


def _natural_order(file: File) -> tuple[list[str | int], str]:
    """Return a sort key by which train-2 comes before train-10."""
    pieces = re.split(r"([0-9]+)", file.name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], file.name


def _with_common_layout(parts: list[Part]) -> list[Part]:
    """Read all listed files as a sentence on each line, if most are. A few lines say little of their own layout."""
    if 2 * sum(part.reader is Format.SENTENCE_LINES for part in parts) <= len(parts):
        return parts
    description = READERS[Format.SENTENCE_LINES].label
    settled = []
    for part in parts:
        if part.reader in _DOUBTFUL_LAYOUTS and not part.separator:
            part = replace(part, reader=Format.SENTENCE_LINES, format=description)
        settled.append(part)
    return settled


def _with_split_column(part: Part, column: str) -> Part:
    return replace(part, split_field=column, format=f"{part.format}, splits from the column {column!r}")


def _only_split_column(part: Part, columns: list[str]) -> str:
    """Return the one column in `columns`. If there are several, the user has to choose."""
    if len(columns) > 1:
        choice = shlex.quote(f"data.split_field={columns[0]}")
        raise UserError(
            f"{part.label}: more than one column could give the splits: {' and '.join(map(repr, columns))}. "
            f"Choose one, as with {choice}, or ignore them with data.split_field={NO_SPLIT_FIELD}."
        )
    return columns[0]
