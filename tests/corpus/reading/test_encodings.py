"""`data.encoding`: nothing is guessed, and what is named is read."""

import gzip

import pytest

from cohlab.models.errors import UserError

TEXT = "The caf\u00e9\u2019s door stuck. We oiled it."
FILES = {
    "a.tsv": f"id\ttext\r\n1\t{TEXT}\r\n",
    "a.jsonl": f'{{"text": "{TEXT}"}}\n' * 2,
    "a.json": f'[{{"text": "{TEXT}"}}]',
    "a.txt": f"{TEXT}\n",
    "a.ris": f"TY  - JOUR\nAB  - {TEXT}\nER  - \n",
    "a.xml": f"<feed><entry><summary>{TEXT}</summary></entry></feed>",
}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_another_encoding_is_refused_until_it_is_named(read, name, encoding):
    content = FILES[name].encode(encoding)
    with pytest.raises(UserError, match="data.encoding=" if name == "a.xml" else f"data.encoding={encoding}"):
        read(name, content)
    assert read(name, content, encoding=encoding)[0].text == TEXT
    assert read(f"{name}.gz", gzip.compress(content), encoding=encoding)[0].text == TEXT


def test_naming_utf_8_still_allows_a_byte_order_mark(read):
    assert read("a.json", FILES["a.json"].encode("utf-8-sig"), encoding="UTF8")[0].text == TEXT


@pytest.mark.parametrize(("encoding", "cause"), [("windows", "not a known"), ("hex", "not a known"), ("utf-16", "not")])
def test_a_wrong_name_is_an_error(read, encoding, cause):
    with pytest.raises(UserError, match=cause):
        read("a.txt", TEXT, encoding=encoding)
