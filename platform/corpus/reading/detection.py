"""A file's format, told from its first bytes. Its suffix only settles what they leave open."""

import codecs
import re

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.delimited import looks_delimited
from cohlab.platform.corpus.reading.json_lines import DECODER, UNDECODABLE
from cohlab.platform.corpus.reading.parts import Format
from cohlab.platform.corpus.reading.plain import text_layout

HEAD_BYTES = 2**16

_JSON_START = re.compile(r"""\{\s*("|\}|'\w+':|$)|\[\s*([{"]|\[\s*["\]]|\]\s*$|$)""")
_XML_START = re.compile(r"<(\?xml|!--|!DOCTYPE|(\w+:)?(feed|OAI-PMH|entry|record|ListRecords)\b)")
_WEB_PAGE = re.compile(r"(<\?xml.*?\?>\s*)?<(!doctype html|html)", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_SUFFIX = re.compile(r"\.(\w+?)(\.(gz|bz2|xz|zstd?))?$")


class NotData(UserError):
    """The file is of a kind that holds no records."""


def packing(head: bytes, compressed: bool) -> str | None:
    """How a file has to be unpacked before it is read: as a "zip", a "tar" or a "single" file."""
    if head.startswith((b"PAR1", b"PK\x03\x04")) and compressed:  # these are read from their end
        return "single"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    return "tar" if head[257:263] in (b"ustar\x00", b"ustar ") and b"\x00" in head[:257] else None


def _is_json(line: str) -> bool:
    try:
        return isinstance(DECODER.decode(line), dict | list | str)
    except UNDECODABLE:
        return False


def _json_format(text: str, suffix: str) -> Format:
    lines = [line.rstrip() for line in text.split("\n", 50) if line.strip()]
    if len(lines) > 1 and _is_json(lines[0]):
        return Format.JSON_LINES
    if lines[0].endswith(("[", "{", "},", "],")) or (lines[0].startswith("[") and "{" in lines[0][:20]):
        return Format.JSON
    # The first line is the only one, or is broken, or is longer than the head.
    if suffix in ("jsonl", "ndjson") or any(line.startswith("{") and _is_json(line) for line in lines[1:3]):
        return Format.JSON_LINES
    return Format.JSON


def detect_format(head: bytes, name: str) -> Format:
    suffix = match[1] if (match := _SUFFIX.search(name.lower())) else ""
    if head.startswith(b"PAR1"):
        return Format.PARQUET
    wide = re.match(rb"([^\x00]\x00){4}|(\x00[^\x00]){4}", head)
    if wide or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        raise UserError(f"{name}: wrong encoding. It is UTF-16 or UTF-32; save or convert it as UTF-8.")
    if len(_CONTROL.findall(head[:4096])) > 2 + len(head[:4096]) // 50 or head.startswith(b"%PDF"):
        raise NotData(f"{name} is a binary file of a kind that is not read. Save it as CSV, JSON or Parquet.")
    text = re.sub(r"\r\n?", "\n", head.decode("utf-8-sig", "replace")).lstrip()
    if not text:
        if len(head) == HEAD_BYTES:
            raise UserError(f"{name} starts with {HEAD_BYTES} bytes of blank space. Remove it.")
        raise UserError(f"{name} is empty.")
    if _WEB_PAGE.match(text):
        raise NotData(f"{name} is a web page, not data. If it was downloaded, use the link to the raw file.")
    if text.startswith("version https://git-lfs"):
        raise UserError(f"{name} is a Git LFS pointer, not the data. Run: git lfs pull")
    if _JSON_START.match(text):
        return _json_format(text, suffix)
    if _XML_START.match(text) or (suffix in ("xml", "atom") and text.startswith("<")):
        return Format.XML
    if suffix in ("jsonl", "ndjson", "json") or re.search(r'^\{"\w+":.*\}$', text[:8192], re.MULTILINE):
        return Format.JSON_LINES
    if suffix in ("csv", "tsv", "tab") or looks_delimited(text):
        return Format.CSV
    if suffix in ("parquet", "pq", "zip", "tar", "xml"):
        raise UserError(f"{name} does not hold what its suffix says. It starts with {text[:40]!r}.")
    return text_layout(text)
