"""A sentence reads the same however it was cased or tokenized."""

import pytest
from nltk.tokenize import NLTKWordTokenizer

from cohlab.models.parts.plain_text import plain

WRITTEN = [
    'He said, "I don\'t know (really)."',
    "It's Ann's well-known dog; they can't, won't and cannot pay $3.50 or 1,000!",
    "We're gonna win 5% -- aren't we?",
    "Café [sic] opens at 9:30.",
]


@pytest.mark.parametrize("sentence", WRITTEN)
def test_every_form_gives_the_printed_one_in_lower_case(sentence):
    tokenized = " ".join(NLTKWordTokenizer().tokenize(sentence, convert_parentheses=True))
    typeset = sentence.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}").replace(" -- ", "\N{EM DASH}")
    forms = [sentence, sentence.upper(), tokenized, tokenized.replace("l-k", "l - k"), typeset, plain(sentence)]
    assert {plain(form) for form in forms} == {sentence.lower()}
