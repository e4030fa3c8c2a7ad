"""From what the user typed after `data=` to the parts that hold the records."""

import glob
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from posixpath import basename, dirname

from cohlab.models.errors import UserError, unknown
from cohlab.platform.corpus.reading import names
from cohlab.platform.corpus.reading.detection import HEAD_BYTES, NotData, detect_format, packing
from cohlab.platform.corpus.reading.fetching import download, unpack
from cohlab.platform.corpus.reading.files import (
    File,
    folder_files,
    is_compressed,
    local_file,
    open_content,
    s3_files,
)
from cohlab.platform.corpus.reading.json_lines import cut_json_lines
from cohlab.platform.corpus.reading.parquet import cut_parquet
from cohlab.platform.corpus.reading.parts import PART_BYTES, Format, Part, Source, Span
from cohlab.platform.corpus.reading.permutations import ORDERING
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.store.storage import IN_HOME, home

MAX_NESTING = 3  # of archives in archives


def _natural_order(file: File) -> tuple[list[str | int], str]:
    """train-2 comes before train-10."""
    pieces = re.split(r"([0-9]+)", file.name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], file.name


@dataclass
class _Survey:
    root: str
    part_bytes: int
    parts: list[Part] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)

    def add_all(self, files: list[File], depth: int = 0, *, chosen: bool = False) -> None:
        """`chosen` files were picked by their suffix, so an unusual one is no reason to pass them over."""
        files = sorted(files, key=_natural_order)
        visible = [file for file in files if not names.is_hidden(file.name)]
        documents = {match["document"] for file in visible if (match := ORDERING.fullmatch(file.name))}
        permuted = defaultdict(list)
        for file in files:
            if names.is_hidden(file.name):
                self.ignored.append(file.name)
            elif file.name in documents or ORDERING.fullmatch(file.name):
                permuted[dirname(file.name)].append(file)
            elif names.is_about_data(file.name) or not (chosen or names.has_data_suffix(file.name)):
                self.ignored.append(file.name)
            else:
                try:
                    self.add(file, depth)
                except NotData:
                    if chosen or Path(file.name).suffix[1:].isalpha():
                        raise
                    self.ignored.append(file.name)
        for folder, members in permuted.items():
            split, size = names.split_of(folder, self.root), sum(file.size for file in members)
            self.parts.append(Part(folder or self.root, Format.PERMUTATIONS.value, split, size, tuple(members)))

    def add(self, file: File, depth: int = 0) -> None:
        with open_content(file) as stream:
            head = stream.read(HEAD_BYTES)
        compressed = is_compressed(file)
        if kind := packing(head, compressed):
            if depth == MAX_NESTING:
                raise UserError(f"{file.name} lies inside {MAX_NESTING} archives. Unpack it first.")
            self.add_all(unpack(file, kind), depth + 1, chosen=kind == "single")
            return
        form = detect_format(head, file.name)
        cuts = []
        if form is Format.PARQUET:
            cuts = cut_parquet(file, self.part_bytes)
        elif form is Format.JSON_LINES and not compressed and file.size > self.part_bytes:
            cuts = cut_json_lines(file, self.part_bytes)
        split = names.split_of(file.name, self.root)
        for number, (span, size) in enumerate(cuts or [(Span(), file.size)], 1):
            label = f"{file.name} ({number}/{len(cuts)})" if len(cuts) > 1 else file.name
            self.parts.append(Part(label, form.value, split, size, (file,), span))

    def source(self, name: str) -> Source:
        if not self.parts:
            passed = f" Passed over: {', '.join(self.ignored[:10])}." if self.ignored else " It is empty."
            raise UserError(f"{name} holds no data files.{passed}")
        parts = self.parts
        if len({part.file.name for part in parts}) > 1:
            parts = [replace(part, id_prefix=f"{part.file.name}:") for part in parts]
        return Source(name, tuple(parts), tuple(self.ignored))


def locate_file(file: File, part_bytes: int = PART_BYTES) -> Source:
    survey = _Survey("", part_bytes)
    survey.add(file)
    return survey.source(file.name)


def _locate_files(name: str, root: str, files: list[File], part_bytes: int, chosen: bool = False) -> Source:
    survey = _Survey(root, part_bytes)
    survey.add_all(files, chosen=chosen)
    return survey.source(name)


def _locate_pattern(pattern: Path, part_bytes: int) -> Source:
    root = next(parent for parent in pattern.parents if not glob.has_magic(str(parent)))
    files = {}
    for match in map(Path, glob.glob(str(pattern), recursive=True)):
        name = match.relative_to(root).as_posix()
        found = folder_files(match, f"{name}/" * (match != root)) if match.is_dir() else [local_file(match, name)]
        files.update({file.name: file for file in found})
    if not files:
        raise UserError(f"No file matches {pattern}.")
    name, chosen = pattern.relative_to(root).as_posix(), pattern.suffix[1:].isalnum()
    return _locate_files(name, root.name, list(files.values()), part_bytes, chosen)


def locate(data: str, part_bytes: int = PART_BYTES, *, reading: ReadConfig | None = None) -> Source:
    """Find the corpus that `data` names: a known name, a file, a folder, a glob, or an HTTP or S3 URL."""
    if data == "lee":
        file = local_file(names.lee_path(), "lee_background.cor")
        return Source(data, (Part(file.name, Format.DOCUMENT_LINES.value, None, file.size, (file,)),))
    if scheme := re.match(r"([A-Za-z][\w+]*)://", data):
        if scheme[1].lower() in ("http", "https"):
            return locate_file(download(data), part_bytes)
        if scheme[1] != "s3":
            raise UserError(f"Cannot read {scheme[0]} URLs. Give a path, or an http, https or s3 URL.")
        folder, files = s3_files(data)
        if folder:
            return _locate_files(basename(folder), folder, files, part_bytes)
        return locate_file(files[0], part_bytes)
    if not data.strip():
        raise UserError("No data was named. Give a corpus name, a file, a folder, a glob or a URL.")
    if data.startswith(IN_HOME):
        data = str(home() / data.removeprefix(IN_HOME))
    path = names.known_folder(data) if data in names.PUBLISHED else Path(os.path.expanduser(data))
    path = Path(os.path.abspath(path))
    if os.path.isdir(path):
        return _locate_files(path.name, path.name, folder_files(path), part_bytes)
    if os.path.isfile(path):
        return locate_file(local_file(path, path.name), part_bytes)
    if os.path.exists(path):
        raise UserError(f"{data} is a pipe or a device, and cannot be read twice. Save it to a file first.")
    if glob.has_magic(data):
        return _locate_pattern(path, part_bytes)
    if re.fullmatch(r"\w+", data):
        raise unknown("corpus, file or folder", data, ["lee", *names.PUBLISHED])
    raise UserError(f"There is no file or folder {data}.")
