"""The home folder, and writing to it so that nothing half-written is ever seen."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from cohlab.models.errors import UserError


def home() -> Path:
    return Path(os.environ.get("COHLAB_HOME") or "~/.cohlab").expanduser().resolve()


def digest(value: Any) -> str:
    """A short stable key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or folder; it becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{uuid4().hex[:8]}-{target.name}")
    try:
        yield draft
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with atomically(path) as draft:
        draft.write_text(json.dumps(value, indent=1), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def check_format(what: str, found: object, supported: int) -> None:
    if found != supported:
        raise UserError(f"{what} has format version {found}; this cohlab reads {supported}. Upgrade cohlab.")
