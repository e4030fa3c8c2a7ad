"""Files that list the names of other files, and so give each its split. A list is no document."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import names
from cohlab.platform.corpus.reading.files import File, local_file, open_content
from cohlab.platform.corpus.reading.lines import numbered_lines
from cohlab.platform.corpus.records import Split

_NAMED_AS_LIST = re.compile(r"list|lst|files|ids|papers|index|all|names|manifest")
_SUFFIXES = ("", ".txt", ".lst", ".list", ".ids", ".files", ".split")
_FILE_NAME = re.compile(r"[^\s,;\"][^\t,;\"]{0,250}\.(te?xt|jsonl?|csv|tsv|xml|story|parquet|gz)", re.IGNORECASE)
# The NIPS abstracts also go round with a list for each year, whose entry 5 stands for the file a5.txt.
_NIPS_LISTS: dict[str, Split] = {"2013le_papers": "train", "2014_papers": "dev", "2015_papers": "test"}
_LINES_TRIED = 20


def are_file_names(lines: list[str]) -> bool:
    spaces = 2 if len(lines) > 1 else 0
    return all(_FILE_NAME.fullmatch(line) and line.count(" ") <= spaces for line in lines[:_LINES_TRIED])


def _split(file: File) -> Split | None:
    own = PurePosixPath(file.name).name
    return _NIPS_LISTS.get(own) or names.split_of(own)


def _entries(file: File, most: int | None = None) -> list[str]:
    """Nothing, if a line cannot be a name."""
    found: list[str] = []
    with open_content(file) as stream:
        for _, line in numbered_lines(stream, file):
            if not isinstance(line, str) or len(line) > 300 or "\0" in line:
                return []
            if entry := line.strip():
                found.append(entry.replace("\\", "/").removeprefix("./"))
            if len(found) == most:
                break
    return found


class _Index:
    """Files by their name, with or without its suffix."""

    def __init__(self, files: list[File]) -> None:
        self.called: dict[str, list[File]] = defaultdict(list)
        for file in files:
            path = PurePosixPath(file.name)
            for name in {path.name, path.stem}:
                self.called[name].append(file)

    def find(self, entry: str) -> list[File]:
        """Those that agree with `entry` in the most steps, counted from the end."""
        *folders, name = entry.split("/")
        found = self.called.get(name) or self.called.get(f"a{name}" * name.isdecimal(), [])
        for depth, folder in enumerate(reversed(folders), 2):
            found = [each for each in found if each.name.split("/")[-depth:][0] == folder] or found
        return found


@dataclass
class Listing:
    lists: list[File] = field(default_factory=list)
    splits: dict[File, list[Split | None]] = field(default_factory=dict)  # of each file that is named
    missing: list[str] = field(default_factory=list)  # each as the list that names it, and the name

    def gives(self, split: Split) -> bool:
        return any(split in each for each in self.splits.values())

    def add(self, file: File, index: _Index) -> None:
        self.lists.append(file)
        split = _split(file)
        for entry in _entries(file):
            found = index.find(entry)
            if len(found) > 1:  # the same names in train/ and test/
                found = [each for each in found if split and names.split_of(each.name) == split] or found
            if len(found) > 1:
                both = " or ".join(each.name for each in found[:3])
                raise UserError(
                    f"{file.name} names {entry}, which may be {both}. Move one, or write paths in the list."
                )
            if not found:
                self.missing.append(f"{file.name} names {entry}")
            elif split not in (splits := self.splits.setdefault(found[0], [])):
                splits[:] = [*filter(None, splits), split] if split else splits or [None]


def find_lists(files: list[File]) -> Listing:
    def may_be_list(file: File) -> bool:
        path = PurePosixPath(file.name.lower())
        return path.suffix in _SUFFIXES and bool(_split(file) or _NAMED_AS_LIST.search(path.name))

    listing, candidates = Listing(), list(filter(may_be_list, files))
    index = _Index(files if candidates else [])
    for file in candidates:
        first = _entries(file, _LINES_TRIED)
        if first and 2 * sum(index.find(entry) not in ([], [file]) for entry in first) >= len(first):
            listing.add(file, index)
    return listing


def files_near(path: Path) -> Listing | None:
    """For a list that is given alone: what it names beside it, a folder up, or in a folder inside either."""
    own = local_file(path, path.name)
    first = _entries(own, _LINES_TRIED)
    if not first or not are_file_names(first):
        return None
    roots = [path.parent, path.parent.parent]
    for places in (roots, [each for root in roots for each in sorted(root.glob("[!.]*/"))]):
        if found := [each for each in places if (each / first[0]).is_file()]:
            break
    if len(found) != 1 and not (found and places is roots):
        return None
    listing = Listing([own])
    for entry in _entries(own):
        if (found[0] / entry).is_file():
            listing.splits[local_file(found[0] / entry, entry)] = [_split(own)]
        else:
            listing.missing.append(f"{own.name} names {entry}")
    return listing
