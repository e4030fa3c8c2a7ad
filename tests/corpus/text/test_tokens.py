import random
import subprocess
import sys

from nltk.tokenize import NLTKWordTokenizer

from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.text.sentences import split_sentences
from cohlab.platform.corpus.text.tokens import UNKNOWN, tokenize

PIECES = [
    *"\"'`.,:;?!$%&@#*()[]{}<>-/\\_    \t\n\xa0\u2003\x1f\u2013\u2014\u2018\u2019\u201c\u201d«»„\u0663\ue000",
    *[
        "''",
        "``",
        "...",
        "--",
        "n't",
        "'s",
        "'LL",
        "'tis",
        "'Twas",
        "d'ye",
        "more'n",
        "Cannot",
        "wanna",
        "gonna",
    ],
    *["a", "Word", "3", "1,5", "é", "e.g.", " the "],
]


def differences(sentences):
    reference = NLTKWordTokenizer()
    expected = (reference.tokenize(" ".join(each.split())) or [UNKNOWN] for each in sentences)
    pairs = zip(sentences, tokenize(sentences).to_lists(), expected, strict=True)
    return [(sentence, ours, theirs) for sentence, ours, theirs in pairs if ours != theirs]


def test_news_is_tokenized_as_by_nltk():
    sentences = [each for record in read_records("lee", ReadConfig()) for each in split_sentences(record.text)]
    assert len(sentences) > 2000
    assert differences(sentences) == []


def test_random_marks_are_tokenized_as_by_nltk():
    draw = random.Random(0)
    assert differences(["".join(draw.choices(PIECES, k=draw.randint(0, 9))) for _ in range(8000)]) == []


def test_plain_words_do_not_import_nltk():
    script = """
import sys
from cohlab.platform.corpus.text.tokens import tokenize
assert tokenize(["Ice melts (slowly), at night."]).to_lists() == ["Ice melts ( slowly ) , at night .".split()]
assert "nltk" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_sentences():
    assert tokenize([]).to_lists() == []
