"""Plain text that is wrapped, wholly or in part, gives its documents or is refused."""

import textwrap

import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.inputs.names import lee_path

ARTICLES = [" ".join(line.split()) for line in lee_path().read_text(encoding="utf-8").splitlines()[:120]]
WRAPPED_ARTICLES = {
    "all": range(120),
    "every other": range(0, 120, 2),
    "the first": range(10),
    "the last, past the file's head": range(110, 120),
}


def wrapped(width, which="all", articles=ARTICLES):
    return [
        textwrap.fill(text, width, break_on_hyphens=False, break_long_words=False)
        if number in WRAPPED_ARTICLES[which]
        else text
        for number, text in enumerate(articles)
    ]


@pytest.mark.parametrize("which", WRAPPED_ARTICLES)
@pytest.mark.parametrize("width", [25, 80, 250, 600])
def test_documents_between_blank_lines_are_read_whole(read, width, which):
    assert [record.text for record in read("a.txt", "\n\n".join(wrapped(width, which)))] == ARTICLES


def test_so_are_those_in_lower_case(read):
    articles = [text.lower() for text in ARTICLES]
    assert [record.text for record in read("a.txt", "\n\n".join(wrapped(250, articles=articles)))] == articles


@pytest.mark.parametrize("which", WRAPPED_ARTICLES)
@pytest.mark.parametrize("width", [80, 250])
def test_without_blank_lines_the_file_is_refused(read, width, which):
    content = "\n".join(wrapped(width, which))
    with pytest.raises(UserError, match=r"a.txt, line \d+: the text is wrapped.*data.format=paragraphs"):
        read("a.txt", content)
    assert len(read("a.txt", content, format="lines")) == len(content.splitlines())


@pytest.mark.parametrize("case", [str, str.lower])
@pytest.mark.parametrize("every", [1, 10])
def test_lines_without_a_last_full_stop_stay_documents(read, case, every):
    lines = [case(text if number % every else text.rstrip('."')) for number, text in enumerate(ARTICLES)]
    assert [record.text for record in read("a.txt", "\n".join(lines))] == lines
