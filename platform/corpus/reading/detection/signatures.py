"""Tell a file's format from how it starts. Its suffix only settles what the start leaves open."""

import codecs
import re
import zipfile

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.detection.text_layouts import plain_text_layout
from cohlab.platform.corpus.reading.detection.unsupported import (
    NotData,
    refuse_known_binary,
    refuse_known_text,
    refuse_known_zip,
)
from cohlab.platform.corpus.reading.formats.arrow import ARROW_FILE_MAGIC, ARROW_STREAM_MAGIC
from cohlab.platform.corpus.reading.formats.delimited import looks_delimited
from cohlab.platform.corpus.reading.formats.exports.tagged import DASH, SPACE
from cohlab.platform.corpus.reading.formats.json_lines import DECODER, UNDECODABLE
from cohlab.platform.corpus.reading.inputs.archives import Packing
from cohlab.platform.corpus.reading.inputs.files import SAVE_AS_CSV, File, check_expansion, open_stored
from cohlab.platform.corpus.reading.inputs.lines import HEAD_CHARACTERS
from cohlab.platform.corpus.reading.parts import Format
from cohlab.platform.corpus.settings import ReadConfig

START_BYTES = 512  # enough for the signature of any binary format

_JSON_START = re.compile(r"""\{\s*("|\}|'\w+':|$)|\[\s*([{"]|\[\s*["\]]|\]\s*$|$)""")
_XML_START = re.compile(
    r"<(\?xml|!--|!DOCTYPE|(\w+:)?(feed|OAI-PMH|entry|records?|ListRecords|Pubmed\w+|Medline\w+|TEI|RDF|mods\w*|article)\b)"
)
_WEB_PAGE = re.compile(r"(<\?xml.*?\?>\s*)?<(!doctype html|html)", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")
_WIDE_ENCODINGS = {  # by how a file starts; only to say in the refusal what to set
    "utf-32": re.escape(codecs.BOM_UTF32_LE) + b"|" + re.escape(codecs.BOM_UTF32_BE),
    "utf-16": re.escape(codecs.BOM_UTF16_LE) + b"|" + re.escape(codecs.BOM_UTF16_BE),
    "utf-16-le": rb"([^\x00]\x00){4}",
    "utf-16-be": rb"(\x00[^\x00]){4}",
}
_SUFFIX = re.compile(r"\.(\w+?)(\.(gz|bz2|xz|zstd?))?$")
_BINDING_SUFFIXES = ("parquet", "pq", "zip", "tar", "xml", "xlsx", "arrow", "ris", "bib", "nbib", "ciw")  # never prose
_BINARY = {
    b"PAR1": Format.PARQUET,
    ARROW_FILE_MAGIC: Format.ARROW,
    ARROW_STREAM_MAGIC: Format.ARROW,
    b"PK\x03\x04": Format.XLSX,  # any other zip has been unpacked
}
_EXPORTS = {
    Format.MEDLINE: re.compile(rf"^PMID{DASH}{SPACE}*\d+{SPACE}*\n+[A-Z](?:[A-Z]|{SPACE}){{3}}{DASH}", re.MULTILINE),
    Format.RIS: re.compile(rf"^TY{SPACE}{{1,2}}{DASH}{SPACE}.*\n+[A-Z][A-Z0-9]{SPACE}{{1,2}}{DASH}", re.MULTILINE),
    Format.WEB_OF_SCIENCE: re.compile(r"\AFN .*\n+VR \d|^PT [A-Z]+ *\n+[A-Z][A-Z0-9] \S", re.MULTILINE),
    Format.BIBTEX: re.compile(r"^[ \t]*@\w+\s*[{(]([^,\n]*,\s*)?[\w-]+\s*=", re.MULTILINE),
}
_PUBMED_XML = re.compile(r"<(PubmedArticle(Set)?|PubmedBookArticle|MedlineCitation(Set)?)[\s>]")
_SIND = re.compile(
    r"""\{\s*("(images|albums|annotations)"\s*:\s*\[\s*[\[{\]]|"info"\s*:\s*\{|"type"\s*:\s*"story-in)"""
    r""".*?"(album_id|story_id|vist_label)"\s*:""",
    re.DOTALL,
)
_CROSSREF = re.compile(r""""(container-)?title"\s*:\s*\[|"reference-count"\s*:""")


def detect_packing(start: bytes, compressed: bool, file: File) -> Packing | None:
    """Return how a file has to be unpacked before it is read, or None if it is read as it is."""
    if start.startswith(tuple(_BINARY)) and compressed:  # these are not read from start to end
        return "single"
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return None if _is_workbook(file) else "zip"
    if start[257:263] in (b"ustar\x00", b"ustar ") and b"\x00" in start[:257]:
        return "tar"
    return None


def binary_format(start: bytes, file: File, named: Format | None) -> Format | None:
    """Return the format that a file's first bytes show, or None if it is to be read as text.

    `named` is the user's choice. It settles how text is read, but cannot make text of a binary file.
    """
    binary = next((binary for magic, binary in _BINARY.items() if start.startswith(magic)), None)
    if named and named is not binary and (binary or named in _BINARY.values()):
        raise UserError(f"{file.name} is {binary or f'not {named}'}, though data.format={named} is set.")
    if binary:
        return binary
    if not named:
        refuse_known_binary(start, file.name)
    for encoding, signature in _WIDE_ENCODINGS.items():
        if file.encoding is None and re.match(signature, start):
            raise UserError(
                f"{file.name}: wrong encoding. It seems to be {encoding.upper()}, not UTF-8; "
                f"set data.encoding={encoding}."
            )
    return None


def text_format(head: str, file: File, reading: ReadConfig, named: Format | None) -> Format:
    """Return the format of a file whose text starts with `head`: the `named` one, or else the one that it shows."""
    name = file.name
    text = head.removeprefix("\ufeff").lstrip()
    if not named:
        refuse_known_text(head, name)
    _refuse_without_text(head, name)
    if named:
        if named in _EXPORTS and not _EXPORTS[named].search(text) and len(head) < HEAD_CHARACTERS:
            raise UserError(f"{name} is not {named}, though data.format={named} is set. It starts with {text[:40]!r}.")
        return named
    if _WEB_PAGE.match(text):
        raise NotData(f"{name} is a web page, not data. If it was downloaded, use the link to the raw file.")
    if text.startswith("version https://git-lfs"):
        raise UserError(f"{name} is a Git LFS pointer, not the data. Run: git lfs pull")

    suffix = _suffix(name)
    if structured := _json_or_xml_format(text, suffix) or _export_or_table_format(text, suffix, reading):
        return structured
    if suffix in _BINDING_SUFFIXES:
        raise UserError(f"{name} does not hold what its suffix says. It starts with {text[:40]!r}.")
    return plain_text_layout(text, file, reading)


def _suffix(name: str) -> str:
    """Return a file's suffix in lower case, passing over that of its compression."""
    match = _SUFFIX.search(name.lower())
    return match[1] if match else ""


def _json_or_xml_format(text: str, suffix: str) -> Format | None:
    if _JSON_START.match(text):
        return _json_format(text, suffix)
    if _XML_START.match(text) or (suffix in ("xml", "atom") and text.startswith("<")):
        return Format.PUBMED_XML if _PUBMED_XML.search(text[:4096]) else Format.XML
    if suffix in ("jsonl", "ndjson", "json") or re.search(r'^\{"\w+":.*\}$', text[:8192], re.MULTILINE):
        return Format.JSON_LINES  # whose first line is broken
    return None


def _export_or_table_format(text: str, suffix: str, reading: ReadConfig) -> Format | None:
    is_table = looks_delimited(text)
    export_starts = []
    for export, signature in _EXPORTS.items():
        if match := signature.search(text):
            export_starts.append((match.start(), export))
    if export_starts:
        position, export = min(export_starts)
        if position == 0 or not (is_table or suffix in ("csv", "tsv")):  # a table's cell may hold BibTeX
            return export
    if is_table or (suffix in ("csv", "tsv", "tab") and (reading.text_field or not reading.separator)):
        return Format.CSV
    return None


def _json_format(text: str, suffix: str) -> Format:
    """Tell which of the formats that are written in JSON a text is in."""
    if re.search(r'"DOI"\s*:', text) and _CROSSREF.search(text):
        return Format.CROSSREF
    lines = [line.rstrip() for line in text.split("\n", 50) if line.strip()]
    if len(lines) > 1 and _is_json(lines[0]):
        return Format.JSON_LINES
    if _SIND.match(text):
        return Format.SIND
    if lines[0].endswith(("[", "{", "},", "],")) or (lines[0].startswith("[") and "{" in lines[0][:20]):
        return Format.JSON
    # The first line is the only one, or is broken, or is longer than the head.
    if suffix in ("jsonl", "ndjson") or any(line.startswith("{") and _is_json(line) for line in lines[1:3]):
        return Format.JSON_LINES
    return Format.JSON


def _is_json(line: str) -> bool:
    try:
        return isinstance(DECODER.decode(line), dict | list | str)
    except UNDECODABLE:
        return False


def _is_workbook(file: File) -> bool:
    """Tell whether a zip archive is an Excel workbook. Refuse the other documents that are zip archives."""
    with open_stored(file) as stream, zipfile.ZipFile(stream) as archive:
        members = archive.namelist()
        refuse_known_zip(members, file.name)
        if "xl/workbook.xml" not in members:
            return False
        check_expansion(file, sum(member.file_size for member in archive.infolist()), SAVE_AS_CSV)
        return True


def _refuse_without_text(head: str, name: str) -> None:
    """Refuse a file that is binary or blank."""
    if len(_CONTROL.findall(head[:4096])) > 2 + len(head[:4096]) // 50:
        raise NotData(f"{name} is a binary file of a kind that is not read. Save it as CSV, JSON or Parquet.")
    if not head.strip():
        if len(head) == HEAD_CHARACTERS:
            raise UserError(f"{name} starts with {HEAD_CHARACTERS} characters of blank space. Remove it.")
        raise UserError(f"{name} is empty.")
