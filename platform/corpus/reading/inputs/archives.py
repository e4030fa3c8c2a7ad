"""Unpack an archive to files under the home folder, once. They are then read like any other files."""

import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO, Literal

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.inputs.files import (
    File,
    check_expansion,
    content_key,
    folder_files,
    open_content,
    read_errors_explained,
)
from cohlab.platform.store.damage import discard_if_broken, seal
from cohlab.platform.store.storage import atomically, home, sweep_drafts
from cohlab.platform.store.usage import use

Packing = Literal["zip", "tar", "single"]  # "single" is one compressed file

_CHUNK_BYTES = 2**20


def unpack(file: File, packing: Packing) -> list[File]:
    """Return the members of an archive, or the content of a compressed file, named as if the file were a folder."""
    from filelock import FileLock

    folder = home() / "inputs" / "unpacked" / content_key(file)[:20]
    use(folder)
    with read_errors_explained(file.name):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            discard_if_broken(folder)
            if not folder.exists():
                sweep_drafts(folder.parent, of=folder.name)
                with atomically(folder) as draft:
                    draft.mkdir()
                    _unpack_into(draft, file, packing)
                    seal(folder, draft)
    members = folder_files(folder, f"{file.name}/")
    # Members may be compressed in their turn. Together they must keep to the archive's limit.
    growth_left = max(1, file.most_unpacked_bytes // max(1, sum(member.size for member in members)))
    return [replace(member, share_of_archive=growth_left * member.size) for member in members]


def _unpack_into(folder: Path, file: File, packing: Packing) -> None:
    free_bytes = shutil.disk_usage(folder).free
    written_bytes = 0
    for name, content in _members(file, packing):
        steps = [step for step in name.replace("\\", "/").split("/") if step not in ("", ".")]
        if ".." in steps or not steps:
            raise UserError(f"{file.name} holds a path that leads out of it, {name!r}. Pack it again.")
        target = folder.joinpath(*steps)
        if target.exists():
            raise UserError(f"{file.name} holds {name!r} twice. Pack it again.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as copy:
            while chunk := content.read(_CHUNK_BYTES):
                written_bytes += len(chunk)
                check_expansion(file, written_bytes)
                if written_bytes > free_bytes:
                    raise UserError(f"No room to unpack {file.name} in {home()}. Set COHLAB_HOME elsewhere.")
                copy.write(chunk)


def _members(file: File, packing: Packing) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and the content of each member."""
    with open_content(file) as stream:
        if packing == "zip":
            yield from _zip_members(stream, file)
        elif packing == "tar":
            yield from _tar_members(stream, file)
        else:
            yield PurePosixPath(file.name).stem, stream


def _zip_members(stream: BinaryIO, file: File) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            if member.is_dir():
                continue
            try:
                yield member.filename, archive.open(member)
            except (RuntimeError, NotImplementedError):
                raise UserError(f"{file.name} is encrypted or packed by an unusual method. Unpack it first.") from None


def _tar_members(stream: BinaryIO, file: File) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.issym() or member.islnk():
                raise UserError(f"{file.name} holds a link, {member.name}. Unpack it first.")
            if content := archive.extractfile(member):
                yield member.name, content
        # tarfile takes a missing header for the end, but a whole archive ends with a block of zeros.
        if archive.fileobj is None or archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise EOFError("it stops before its end marker")
    while stream.read(_CHUNK_BYTES):  # the checksum comes last
        pass
