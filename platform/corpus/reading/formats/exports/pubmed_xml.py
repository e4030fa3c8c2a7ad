"""Read PubMed's XML, from E-utilities or the yearly baseline."""

from collections.abc import Iterator

from cohlab.platform.corpus.reading.faults import NO_ABSTRACT, Item
from cohlab.platform.corpus.reading.formats.xml_elements import read_elements, text_of
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record, Skipped

_RECORD_TAGS = ("MedlineCitation", "BookDocument")  # not the whole article, whose list of references may be huge


def read_pubmed_xml(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each citation: its abstract's sections, without their labels or any translation."""
    for number, (line, citation) in enumerate(read_elements(part.file, _RECORD_TAGS), 1):
        if text_field:
            sections = [element for element in citation.iter() if element.tag.lower() == text_field.lower()]
        else:
            sections = citation.findall(".//Abstract/AbstractText")
        where = part.file.at(line)
        if text := "\n\n".join(filter(None, map(text_of, sections))):
            yield Record(text_of(citation.find("PMID")) or part.default_id(number), text, where)
        else:
            yield Skipped(NO_ABSTRACT, where)
