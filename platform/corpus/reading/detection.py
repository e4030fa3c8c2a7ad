"""A file's format, told from its first bytes. Its suffix only settles what they leave open."""

import codecs
import re
import zipfile
from itertools import groupby

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import arrow, separators
from cohlab.platform.corpus.reading.delimited import looks_delimited
from cohlab.platform.corpus.reading.exports.tagged import DASH, SPACE
from cohlab.platform.corpus.reading.fetching import check_expansion
from cohlab.platform.corpus.reading.file_lists import are_file_names
from cohlab.platform.corpus.reading.files import File, open_stored
from cohlab.platform.corpus.reading.json_lines import DECODER, UNDECODABLE
from cohlab.platform.corpus.reading.labelled import labelled_layout
from cohlab.platform.corpus.reading.lines import HEAD_CHARACTERS
from cohlab.platform.corpus.reading.parts import Format
from cohlab.platform.corpus.reading.plain import bare_layout, is_wrapped, marked_layout
from cohlab.platform.corpus.reading.titled import titled_layout
from cohlab.platform.corpus.reading.unsupported import NotData, refuse_known_binary, refuse_known_text, refuse_known_zip
from cohlab.platform.corpus.reading.wrapping import BARE_LAYOUTS, layout_after_wrapping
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
_BINARY = {
    b"PAR1": Format.PARQUET,
    arrow.FILE_MAGIC: Format.ARROW,
    arrow.STREAM_MAGIC: Format.ARROW,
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


def _is_workbook(file: File) -> bool:
    with open_stored(file) as stream, zipfile.ZipFile(stream) as archive:
        members = archive.namelist()
        refuse_known_zip(members, file.name)
        if found := "xl/workbook.xml" in members:
            check_expansion(file, sum(each.file_size for each in archive.infolist()))
        return found


def packing(head: bytes, compressed: bool, file: File) -> str | None:
    """How a file has to be unpacked before it is read: as a "zip", a "tar" or a "single" file."""
    if head.startswith(tuple(_BINARY)) and compressed:  # these are not read from start to end
        return "single"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return None if _is_workbook(file) else "zip"
    return "tar" if head[257:263] in (b"ustar\x00", b"ustar ") and b"\x00" in head[:257] else None


def _is_json(line: str) -> bool:
    try:
        return isinstance(DECODER.decode(line), dict | list | str)
    except UNDECODABLE:
        return False


def _json_format(text: str, suffix: str) -> Format:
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


def _text_layout(text: str, name: str, reading: ReadConfig) -> Format:
    lines = [line.strip() for line in text.split("\n")]
    found = [list(block) for filled, block in groupby(lines, bool) if filled]
    filled = list(filter(None, lines))
    if reading.text_field:  # it will be read as a table
        return marked_layout(found) or bare_layout(found)
    if are_file_names(filled):
        raise UserError(
            f"{name} is a list of file names, and {filled[0]} was not found. Give the folder that holds the lists "
            "and their files, and name each list after its split: train, dev or test."
        )
    separator = separators.as_meant(reading.separator)
    if separator != "\t" and (labelled := labelled_layout(lines)):
        return labelled
    if marked := marked_layout(found):
        return marked
    held = [line for line in filled if separators.holds(line, separator)]
    divided = [line for line in held if len(separators.divided(line, separator or separators.EOS)) > 1]
    if 4 * len(divided) >= len(filled):
        if len(found) > 1 and is_wrapped(found) and len(found) < len(filled) / 2:
            return Format.PARAGRAPHS
        return (separator != "\t" and titled_layout(found)) or Format.DOCUMENT_LINES
    if 4 * len(held) >= len(filled):  # the mark ends each line
        return Format.SENTENCE_LINES
    return titled_layout(found) or bare_layout(found)


def binary_format(start: bytes, file: File, named: Format | None) -> Format | None:
    """Return the format that a file's first bytes show, or None if it is to be read as text.

    `named` is the user's choice. It settles how text is read, but cannot make text of a binary file.
    """
    binary = next((form for magic, form in _BINARY.items() if start.startswith(magic)), None)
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


def _refuse_without_text(head: str, name: str) -> None:
    if len(_CONTROL.findall(head[:4096])) > 2 + len(head[:4096]) // 50:
        raise NotData(f"{name} is a binary file of a kind that is not read. Save it as CSV, JSON or Parquet.")
    if not head.strip():
        if len(head) == HEAD_CHARACTERS:
            raise UserError(f"{name} starts with {HEAD_CHARACTERS} characters of blank space. Remove it.")
        raise UserError(f"{name} is empty.")


def text_format(head: str, file: File, reading: ReadConfig, named: Format | None) -> Format:
    """Return the format of a file whose text starts with `head`: the `named` one, or else the one that it shows."""
    name, text = file.name, head.removeprefix("\ufeff").lstrip()
    if not named:
        refuse_known_text(head, name)
    _refuse_without_text(head, name)
    if named:
        if named in _EXPORTS and not _EXPORTS[named].search(text) and len(head) < HEAD_CHARACTERS:
            raise UserError(f"{name} is not {named}, though data.format={named} is set. It starts with {text[:40]!r}.")
        return named
    suffix = match[1] if (match := _SUFFIX.search(name.lower())) else ""
    if _WEB_PAGE.match(text):
        raise NotData(f"{name} is a web page, not data. If it was downloaded, use the link to the raw file.")
    if text.startswith("version https://git-lfs"):
        raise UserError(f"{name} is a Git LFS pointer, not the data. Run: git lfs pull")
    if _JSON_START.match(text):
        return _json_format(text, suffix)
    if _XML_START.match(text) or (suffix in ("xml", "atom") and text.startswith("<")):
        return Format.PUBMED_XML if _PUBMED_XML.search(text[:4096]) else Format.XML
    if suffix in ("jsonl", "ndjson", "json") or re.search(r'^\{"\w+":.*\}$', text[:8192], re.MULTILINE):
        return Format.JSON_LINES
    is_table = looks_delimited(text)
    starts = [(found.start(), form) for form, signature in _EXPORTS.items() if (found := signature.search(text))]
    if starts and (min(starts)[0] == 0 or not (is_table or suffix in ("csv", "tsv"))):  # a cell may hold BibTeX
        return min(starts)[1]
    separator = separators.as_meant(reading.separator)
    if is_table or (suffix in ("csv", "tsv", "tab") and (reading.text_field or not separator)):
        return Format.CSV
    if suffix in ("parquet", "pq", "zip", "tar", "xml", "xlsx", "arrow", "ris", "bib", "nbib", "ciw"):
        raise UserError(f"{name} does not hold what its suffix says. It starts with {text[:40]!r}.")
    layout = _text_layout(text, name, reading)
    if layout in BARE_LAYOUTS and not reading.text_field:
        return layout_after_wrapping(file, layout)
    return layout
