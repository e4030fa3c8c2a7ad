"""From what the user typed after `data=` to the parts that hold the records."""

import glob
import os
import re
from pathlib import Path
from posixpath import basename, dirname

from cohlab.models.errors import UserError, unknown
from cohlab.platform.corpus.reading import names
from cohlab.platform.corpus.reading.fetching import download
from cohlab.platform.corpus.reading.file_lists import files_near
from cohlab.platform.corpus.reading.files import File, folder_files, local_file, s3_files
from cohlab.platform.corpus.reading.harvesting import harvest, is_query
from cohlab.platform.corpus.reading.parts import PART_BYTES, Format, Source
from cohlab.platform.corpus.reading.survey import Survey
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.store.damage import broken_seal
from cohlab.platform.store.storage import IN_HOME, home


def _one(survey: Survey, file: File) -> Source:
    survey.add(file)
    return survey.source(file.name)


def locate_file(file: File, reading: ReadConfig) -> Source:
    return _one(Survey(PART_BYTES, reading), file)


def _several(survey: Survey, name: str, root: str, files: list[File], chosen: bool = False) -> Source:
    survey.root = root
    survey.add_all(files, chosen=chosen)
    return survey.source(name)


def _local_file(survey: Survey, path: Path) -> Source:
    if not survey.reading.format and (listing := files_near(path)):
        survey.add_listed(listing)
        return survey.source(path.name)
    return _one(survey, local_file(path, path.name))


def _web(survey: Survey, url: str) -> Source:
    files = harvest(url) if is_query(url) else [download(url)]
    if len(files) == 1 and not dirname(files[0].name):
        return _one(survey, files[0])
    survey.counts_pages = False  # the server has said that there are no more, whatever total it gave
    for file in files:
        survey.add(file)
    return survey.source(dirname(files[0].name))


def _pattern(survey: Survey, pattern: Path) -> Source:
    root = next(parent for parent in pattern.parents if not glob.has_magic(str(parent)))
    files = {}
    for match in map(Path, glob.glob(str(pattern), recursive=True)):
        name = match.relative_to(root).as_posix()
        found = folder_files(match, f"{name}/" * (match != root)) if match.is_dir() else [local_file(match, name)]
        files.update({file.name: file for file in found})
    if not files:
        raise UserError(f"No file matches {pattern}.")
    name, chosen = pattern.relative_to(root).as_posix(), pattern.suffix[1:].isalnum()
    return _several(survey, name, root.name, list(files.values()), chosen)


def locate(data: str, part_bytes: int = PART_BYTES, *, reading: ReadConfig | None = None) -> Source:
    """Find the corpus that `data` names: a known name, a file, a folder, a glob, or an HTTP or S3 URL."""
    survey = Survey(part_bytes, reading or ReadConfig())
    if data == "lee":
        file = local_file(names.lee_path(), "lee_background.cor")
        survey.format = survey.format or Format.DOCUMENT_LINES
        survey.add(file)
        return survey.source(data)
    if scheme := re.match(r"([A-Za-z][\w+]*)://", data):
        if scheme[1].lower() in ("http", "https"):
            return _web(survey, data)
        if scheme[1] != "s3":
            raise UserError(f"Cannot read {scheme[0]} URLs. Give a path, or an http, https or s3 URL.")
        folder, files = s3_files(data)
        if folder:
            return _several(survey, basename(folder), folder, files)
        return _one(survey, files[0])
    if not data.strip():
        raise UserError("No data was named. Give a corpus name, a file, a folder, a glob or a URL.")
    if data.startswith(IN_HOME):
        data = str(home() / data.removeprefix(IN_HOME))
        for flaw in broken_seal(Path(data)):
            raise flaw.error("Give the same texts from Python again.")
    path = names.known_folder(data) if data in names.PUBLISHED else Path(os.path.expanduser(data))
    path = Path(os.path.abspath(path))
    if os.path.isdir(path):
        return _several(survey, path.name, path.name, folder_files(path))
    if os.path.isfile(path):
        return _local_file(survey, path)
    if os.path.exists(path):
        raise UserError(f"{data} is a pipe or a device, and cannot be read twice. Save it to a file first.")
    if glob.has_magic(data):
        return _pattern(survey, path)
    if re.fullmatch(r"\w+", data):
        raise unknown("corpus, file or folder", data, ["lee", *names.PUBLISHED])
    raise UserError(f"There is no file or folder {data}.")
