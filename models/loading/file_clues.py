"""What a model's source and fields say about the files that it may read, without running it."""

import ast
import os
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from cohlab.models.loading.file_view import HOW_TO_TRACK, UntrackableFile
from cohlab.models.loading.model_files import ModelFiles
from cohlab.models.loading.sources import Source
from cohlab.models.loading.syntax import nodes

# A name with one of these between its underscores suggests a file. A wrong guess costs a short pass, or a refusal.
_FILE_WORDS = frozenset(
    {"open", "read", "load", "loadtxt", "genfromtxt", "fromfile", "memmap", "file", "files", "tracked"}
    | {"glob", "iglob", "rglob", "iterdir", "listdir", "scandir", "walk"}
    | {"zipfile", "gzipfile", "fileinput", "configparser", "autoconfig", "automodel", "autotokenizer"}
)
_COMPILED_FORMATS = frozenset(
    {".safetensors", ".onnx", ".gguf", ".h5", ".hdf5", ".parquet", ".arrow", ".feather", ".db", ".sqlite", ".sqlite3"}
    | {".model", ".bin", ".ftz", ".arpa", ".klm", ".mdb"}
)
_COMPILED_READERS = frozenset(
    {"ctypes", "dbm", "duckdb", "fasttext", "h5py", "kenlm", "lmdb", "onnxruntime", "polars", "pyarrow"}
    | {"safetensors", "sentencepiece", "shelve", "sqlite3", "subprocess", "tokenizers"}
)


def mentions_files(sources: Sequence[Source]) -> bool:
    """Return whether the code has a name like `open`, `read_csv` or `__file__`."""
    names = {name for source in sources for name in _names(source.text)} - {"load_state_dict"}
    return any(word in _FILE_WORDS for name in names for word in name.lower().split("_"))


def named_paths(sources: Sequence[Source], field_values: Iterable[object]) -> set[Path]:
    """Return the existing paths that a field or a string in the code names, from the code's folder or from here."""
    strings = {value for value in field_values if isinstance(value, str)}
    strings.update(string for source in sources for string in _strings(source.text))
    folders = {Path(), *(source.path.parent for source in sources)}
    candidates = (
        os.path.join(folder, os.path.expanduser(string))
        for string in strings
        if string.strip("./~ ") and string.isprintable()
        for folder in folders
    )
    existing = {Path(os.path.abspath(path)) for path in candidates if os.path.exists(path)}
    return existing - {source.path for source in sources}


def refuse_unseen_reads(sources: Sequence[Source], unaccounted: Collection[Path], files: ModelFiles) -> None:
    """Refuse a model that names a file which compiled code may be reading, since no hook sees that.

    `unaccounted` are the named paths. A model that calls `tracked` anywhere is taken to track all such files.
    """
    if any("tracked" in _names(source.text) for source in sources):
        return
    imports_compiled_reader = any(
        name.partition(".")[0] in _COMPILED_READERS for source in sources for name in source.imports
    )
    tracked_names = {os.path.basename(path) for path in (*(file.path for file in files.opened), *files.written)}
    for named in sorted(path for path in unaccounted if path.name not in tracked_names):
        if named.is_dir():
            # A word such as "data" may be a folder's name by chance, so some other file of it must have been read.
            is_in_use = files.holds_opened(str(named))
            suspects = [path for path in named.iterdir() if is_in_use and path.suffix in _COMPILED_FORMATS]
        else:
            suspects = [named] if named.suffix in _COMPILED_FORMATS or imports_compiled_reader else []
        for path in sorted(suspects):
            if path.name not in tracked_names and not os.access(path, os.X_OK):
                raise UntrackableFile(
                    f"{sources[0].path.name} seems to read {path} through compiled code, which cohlab cannot see. "
                    f"So that file would be neither in the job's key nor stored. {HOW_TO_TRACK}"
                )


@lru_cache(1024)
def _names(text: str) -> frozenset[str]:
    """Return the variables and attributes that the code uses, and the names that it imports."""
    names = set()
    for node in nodes(text):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.alias):
            names.add(node.name)
    return frozenset(names)


@lru_cache(1024)
def _strings(text: str) -> frozenset[str]:
    """Return the code's strings, and the paths that it joins from them, as in `HERE / "data" / "words.txt"`."""
    return frozenset("/".join(parts) for node in nodes(text) if (parts := _path_parts(node)))


def _path_parts(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return [node.value]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return _path_parts(node.left) + _path_parts(node.right)
    if isinstance(node, ast.Call):
        return [part for argument in node.args for part in _path_parts(argument)]
    return []
