"""Turn a record's text into sentences."""

from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.text.markup import without_markup
from cohlab.platform.corpus.text.notices import without_notice
from cohlab.platform.corpus.text.sections import without_section_headings
from cohlab.platform.corpus.text.sentences import split_sentences


def sentences_of(record: Record) -> list[str]:
    """Return the sentences. Raw text loses its markup, headings and copyright notice; a list is kept as it is."""
    if not isinstance(record.text, str):
        return record.text
    return split_sentences(without_notice(without_section_headings(without_markup(record.text))))
