"""Formats that are known but not read. Each is refused by name: taken for plain text, it would train on its markup."""

import re

from cohlab.models.errors import UserError

_AS_TABLE = "Save it as CSV, JSON Lines or Parquet."
_AS_TEXT = "Save the texts as plain text or CSV."
_EXPORT = "Export the records as RIS, BibTeX or CSV."
_PUBMED = "In PubMed, save with the format PubMed."
_LINE = r"(?:.*\n){0,60}?"  # some lines further down

# Each kind is its signature, what a message calls it, and what the user can do.
_BINARY_KINDS = [
    (rb"\s*%PDF", "a PDF", _AS_TEXT),
    (rb"\xd0\xcf\x11\xe0", "an old Office file (.xls or .doc) or an encrypted one", "Save it as .xlsx or CSV."),
    (rb"\x80[\x02-\x05]", "a Python pickle, which could run code", _AS_TABLE),
    (rb"\x93NUMPY", "a NumPy array", _AS_TABLE),
    (rb"\x89HDF", "an HDF5 file", _AS_TABLE),
    (rb"SQLite format 3", "an SQLite database", _AS_TABLE),
    (rb"Obj\x01", "an Avro file", _AS_TABLE),
    (rb"7z\xbc\xaf|Rar!\x1a", "a 7z or RAR archive", "Unpack it first."),
]
_TEXT_KINDS = [
    (r"\{\\rtf", "an RTF document", _AS_TEXT),
    (r"\d{5}[a-z]{3}.{12}4500|=LDR  ", "MARC", _EXPORT),
    (_LINE + r"%[0AT] .*\n" + _LINE + r"%[ADTX] .*\n" + _LINE + r"%[ADJTX] ", "EndNote's tagged format", _EXPORT),
    (_LINE + r"RT [A-Z].*\n" + _LINE + r"(A1|T1) ", "RefWorks' tagged format", _EXPORT),
    (r"Scopus\s+EXPORT DATE.*+\s*+(?!@\w|TY  -)", "Scopus's plain text", _EXPORT),  # its BibTeX starts so too
    (
        r"(.*\n){0,9}?<\d+>\s*\n(Accession Number|Unique Identifier|Title|Database|[A-Z]{2} +- )",
        "an Ovid export",
        _EXPORT,
    ),
    (r"1[.:] \S.*\n(.*\n){0,120}?(.* )?PMID: \d+", "PubMed's text for reading (Abstract or Summary)", _PUBMED),
    (r"(#.*\n){0,20}+1(-\d)?(\t[^\t\n]+){9}\n|-DOCSTART-", "CoNLL, a word on each line", _AS_TEXT),
    (r"(%.*\n\s*){0,60}+\\documentclass", "a LaTeX document", _AS_TEXT),
    (r"(---\n)?(\w+:\n)?\s?\s?- \w+: .*\n +\w+:|cff-version:", "YAML", _AS_TABLE),
    (r"(?i:@relation) \S", "Weka's ARFF", _AS_TABLE),
    (r"WARC/1", "a web archive", _AS_TEXT),
    (r"<(DOC|doc)( [^>\n]*)?>\s*\n", "SGML documents (TREC, Gigaword or WikiExtractor)", _AS_TABLE),
]
_MEMBERS = {
    "word/document.xml": ("a Word document", _AS_TEXT),
    "ppt/presentation.xml": ("a PowerPoint file", _AS_TEXT),
    "xl/workbook.bin": ("a binary Excel workbook (.xlsb)", "Save it as .xlsx or CSV."),
    "META-INF/manifest.xml": ("an OpenDocument file (.ods or .odt)", "Save it as .xlsx or CSV."),
    "META-INF/container.xml": ("an EPUB book", _AS_TEXT),
    "Index/Document.iwa": ("a Numbers or Pages file", "Export it as .xlsx or CSV."),
}


class NotData(UserError):
    """The file is of a kind that holds no records, or none that are read."""


def _refusal(name: str, kind: str, remedy: str) -> NotData:
    return NotData(f"{name} is {kind}, a format that is not read. {remedy}")


def refuse_known_binary(start: bytes, name: str) -> None:
    """Refuse a file whose first bytes are those of a binary format that is not read."""
    for signature, kind, remedy in _BINARY_KINDS:
        if re.match(signature, start):
            raise _refusal(name, kind, remedy)


def refuse_known_text(head: str, name: str) -> None:
    """Refuse a file whose text starts as that of a format that is not read."""
    for signature, kind, remedy in _TEXT_KINDS:
        if re.match(signature, head[:8192].lstrip()):
            raise _refusal(name, kind, remedy)


def refuse_known_zip(members: list[str], name: str) -> None:
    """Refuse a zip archive whose members show it to be a document, such as a Word file."""
    for member in _MEMBERS.keys() & members:
        raise _refusal(name, *_MEMBERS[member])
