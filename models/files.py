"""Declare a file that a model of your own reads, where cohlab cannot find that out by itself."""

import os
from pathlib import Path

from cohlab.models.loading.file_hooks import tracked_path


def tracked(path: str | os.PathLike[str]) -> Path:
    """Make a file or folder part of the model, and return the path to read it from.

    Its content enters the job's key, reaches the workers and is stored with the model. Files that Python code opens
    are tracked without this. Call it in `__init__` for a file that compiled code reads, as SQLite and SentencePiece
    do, or that only some documents make the model open.
    """
    name = os.fspath(path)
    return Path(tracked_path(name, "folder" if os.path.isdir(name) else "file"))
