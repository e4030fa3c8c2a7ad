import pytest

from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.settings import ReadConfig


@pytest.fixture(scope="session")
def news():
    """Real prose, cut to 3 to 6 sentences."""
    documents = map(sentences_of, read_records("lee", ReadConfig()))
    return [each[: 3 + number % 4] for number, each in enumerate(documents) if len(each) > 2]
