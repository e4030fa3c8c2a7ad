"""Files that list the names of other files, and so give each its split. A list is no document."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.inputs import names
from cohlab.platform.corpus.reading.inputs.files import File, local_file, open_content
from cohlab.platform.corpus.reading.inputs.lines import numbered_lines
from cohlab.platform.corpus.records import Split

_NAMED_AS_LIST = re.compile(r"list|lst|files|ids|papers|index|all|names|manifest")
_SUFFIXES = ("", ".txt", ".lst", ".list", ".ids", ".files", ".split")
_FILE_NAME = re.compile(r"[^\s,;\"][^\t,;\"]{0,250}\.(te?xt|jsonl?|csv|tsv|xml|story|parquet|gz)", re.IGNORECASE)
# The NIPS abstracts also go round with a list for each year, whose entry 5 stands for the file a5.txt.
_NIPS_LISTS: dict[str, Split] = {"2013le_papers": "train", "2014_papers": "dev", "2015_papers": "test"}
_LINES_TRIED = 20
_LONGEST_ENTRY = 300


class _FileIndex:
    """Files by their name, with or without its suffix."""

    def __init__(self, files: list[File]) -> None:
        self.files_by_name: dict[str, list[File]] = defaultdict(list)
        for file in files:
            path = PurePosixPath(file.name)
            for name in {path.name, path.stem}:
                self.files_by_name[name].append(file)

    def find(self, entry: str) -> list[File]:
        """Return the files whose paths agree with `entry` in the most steps, counted from the end."""
        *folders, name = entry.split("/")
        matches = self.files_by_name.get(name, [])
        if not matches and name.isdecimal():  # see _NIPS_LISTS
            matches = self.files_by_name.get(f"a{name}", [])
        for depth, folder in enumerate(reversed(folders), 2):
            in_folder = [file for file in matches if file.name.split("/")[-depth:][0] == folder]
            matches = in_folder or matches
        return matches


@dataclass
class Listing:
    """The lists of a corpus, and what they say of its files."""

    lists: list[File] = field(default_factory=list)
    splits: dict[File, list[Split | None]] = field(default_factory=dict)  # of each file that is named
    missing: list[str] = field(default_factory=list)  # "LIST names ENTRY", for each entry that has no file

    def gives(self, split: Split) -> bool:
        """Tell whether the lists put any file in `split`."""
        return any(split in file_splits for file_splits in self.splits.values())

    def add_list(self, list_file: File, index: _FileIndex) -> None:
        """Give the list's split to each file that it names."""
        self.lists.append(list_file)
        split = _split_of_list(list_file)
        for entry in _list_entries(list_file):
            matches = index.find(entry)
            if len(matches) > 1 and split:  # the same names in train/ and test/
                matches = [file for file in matches if names.split_of(file.name) == split] or matches
            if len(matches) > 1:
                choices = " or ".join(file.name for file in matches[:3])
                raise UserError(
                    f"{list_file.name} names {entry}, which may be {choices}. Move one, or write paths in the list."
                )
            if matches:
                self._add_split(matches[0], split)
            else:
                self.missing.append(f"{list_file.name} names {entry}")

    def _add_split(self, file: File, split: Split | None) -> None:
        """Note one more split of a file. A list without a split counts only while no other list names the file."""
        known = self.splits.get(file)
        if known is None or known == [None]:
            self.splits[file] = [split]
        elif split and split not in known:
            known.append(split)


def find_lists(files: list[File]) -> Listing:
    """Find the lists among a folder's files: at least half of a list's first entries name other files there."""
    listing = Listing()
    candidates = [file for file in files if _is_named_like_list(file)]
    if not candidates:
        return listing
    index = _FileIndex(files)
    for file in candidates:
        first_entries = _list_entries(file, _LINES_TRIED)
        naming_others = sum(index.find(entry) not in ([], [file]) for entry in first_entries)
        if first_entries and 2 * naming_others >= len(first_entries):
            listing.add_list(file, index)
    return listing


def listing_of_lone_list(path: Path) -> Listing | None:
    """Return the files that a list names, when the user gave the list alone. Return None if `path` is no such list."""
    list_file = local_file(path, path.name)
    first_entries = _list_entries(list_file, _LINES_TRIED)
    if not first_entries or not are_file_names(first_entries):
        return None
    folder = _folder_that_holds(first_entries[0], path)
    if folder is None:
        return None
    listing = Listing([list_file])
    for entry in _list_entries(list_file):
        if (folder / entry).is_file():
            listing.splits[local_file(folder / entry, entry)] = [_split_of_list(list_file)]
        else:
            listing.missing.append(f"{list_file.name} names {entry}")
    return listing


def are_file_names(lines: list[str]) -> bool:
    """Tell whether the first of these lines all look like the names of data files."""
    most_spaces = 2 if len(lines) > 1 else 0
    return all(_FILE_NAME.fullmatch(line) and line.count(" ") <= most_spaces for line in lines[:_LINES_TRIED])


def _folder_that_holds(entry: str, list_path: Path) -> Path | None:
    """Look for an entry beside its list, then a folder up, then in exactly one folder inside either."""
    roots = [list_path.parent, list_path.parent.parent]
    for root in roots:
        if (root / entry).is_file():
            return root
    holders = [folder for root in roots for folder in root.glob("[!.]*/") if (folder / entry).is_file()]
    return holders[0] if len(holders) == 1 else None


def _is_named_like_list(file: File) -> bool:
    path = PurePosixPath(file.name.lower())
    return path.suffix in _SUFFIXES and bool(_split_of_list(file) or _NAMED_AS_LIST.search(path.name))


def _split_of_list(file: File) -> Split | None:
    name = PurePosixPath(file.name).name
    return _NIPS_LISTS.get(name) or names.split_of(name)


def _list_entries(file: File, most: int | None = None) -> list[str]:
    """Return the paths that a file lists, or none at all if one of its lines cannot be a path."""
    paths: list[str] = []
    with open_content(file) as stream:
        for _, line in numbered_lines(stream, file):
            if not isinstance(line, str) or len(line) > _LONGEST_ENTRY or "\0" in line:
                return []
            if entry := line.strip():
                paths.append(entry.replace("\\", "/").removeprefix("./"))
            if len(paths) == most:
                break
    return paths
