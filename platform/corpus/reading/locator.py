"""Turn what the user typed after `data=` into the parts that hold the records."""

import glob
import os
import re
from pathlib import Path
from posixpath import basename, dirname

from cohlab.models.errors import UserError, unknown
from cohlab.platform.corpus.reading.detection.survey import Survey
from cohlab.platform.corpus.reading.inputs import names
from cohlab.platform.corpus.reading.inputs.downloads import download
from cohlab.platform.corpus.reading.inputs.file_lists import listing_of_lone_list
from cohlab.platform.corpus.reading.inputs.files import File, folder_files, local_file, s3_files
from cohlab.platform.corpus.reading.paged.harvest import harvest, is_query
from cohlab.platform.corpus.reading.parts import PART_BYTES, Format, Source
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.store.damage import broken_seal
from cohlab.platform.store.storage import IN_HOME, home


def locate(data: str, part_bytes: int = PART_BYTES, *, reading: ReadConfig | None = None) -> Source:
    """Find the corpus that `data` names: a known name, a file, a folder, a glob, or an HTTP or S3 URL."""
    survey = Survey(part_bytes, reading or ReadConfig())
    if data == "lee":
        survey.format = survey.format or Format.DOCUMENT_LINES
        survey.add_file(local_file(names.lee_path(), "lee_background.cor"))
        return survey.source(data)
    if scheme := re.match(r"([A-Za-z][\w+]*)://", data):
        if scheme[1].lower() in ("http", "https"):
            return _web_source(survey, data)
        if scheme[1] == "s3":
            return _s3_source(survey, data)
        raise UserError(f"Cannot read {scheme[0]} URLs. Give a path, or an http, https or s3 URL.")
    if not data.strip():
        raise UserError("No data was named. Give a corpus name, a file, a folder, a glob or a URL.")
    if data.startswith(IN_HOME):
        data = str(home() / data.removeprefix(IN_HOME))
        for flaw in broken_seal(Path(data)):
            raise flaw.error("Give the same texts from Python again.")
    return _local_source(survey, data)


def locate_file(file: File, reading: ReadConfig) -> Source:
    """Return the corpus that one file holds."""
    return _file_source(Survey(PART_BYTES, reading), file)


def _local_source(survey: Survey, data: str) -> Source:
    path = names.known_folder(data) if data in names.PUBLISHED else Path(os.path.expanduser(data))
    path = Path(os.path.abspath(path))
    if os.path.isdir(path):
        return _folder_source(survey, path.name, path.name, folder_files(path))
    if os.path.isfile(path):
        if not survey.reading.format and (listing := listing_of_lone_list(path)):
            survey.add_listed(listing)
            return survey.source(path.name)
        return _file_source(survey, local_file(path, path.name))
    if os.path.exists(path):
        raise UserError(f"{data} is a pipe or a device, and cannot be read twice. Save it to a file first.")
    if glob.has_magic(data):
        return _glob_source(survey, path)
    if re.fullmatch(r"\w+", data):
        raise unknown("corpus, file or folder", data, ["lee", *names.PUBLISHED])
    raise UserError(f"There is no file or folder {data}.")


def _glob_source(survey: Survey, pattern: Path) -> Source:
    root = next(parent for parent in pattern.parents if not glob.has_magic(str(parent)))
    files_by_name = {}
    for match in map(Path, glob.glob(str(pattern), recursive=True)):
        name = match.relative_to(root).as_posix()
        if match.is_dir():
            prefix = "" if match == root else f"{name}/"
            files_by_name.update({file.name: file for file in folder_files(match, prefix)})
        else:
            files_by_name[name] = local_file(match, name)
    if not files_by_name:
        raise UserError(f"No file matches {pattern}.")
    name = pattern.relative_to(root).as_posix()
    names_a_suffix = pattern.suffix[1:].isalnum()
    return _folder_source(survey, name, root.name, list(files_by_name.values()), any_suffix=names_a_suffix)


def _web_source(survey: Survey, url: str) -> Source:
    files = harvest(url) if is_query(url) else [download(url)]
    if len(files) == 1 and not dirname(files[0].name):
        return _file_source(survey, files[0])
    survey.counts_pages = False  # the server has said that there are no more, whatever total it gave
    for file in files:
        survey.add_file(file)
    return survey.source(dirname(files[0].name))


def _s3_source(survey: Survey, url: str) -> Source:
    folder, files = s3_files(url)
    if folder:
        return _folder_source(survey, basename(folder), folder, files)
    return _file_source(survey, files[0])


def _file_source(survey: Survey, file: File) -> Source:
    survey.add_file(file)
    return survey.source(file.name)


def _folder_source(survey: Survey, name: str, root: str, files: list[File], *, any_suffix: bool = False) -> Source:
    survey.root = root
    survey.add_folder(files, any_suffix=any_suffix)
    return survey.source(name)
