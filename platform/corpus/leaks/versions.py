"""Tell whether documents are versions of a few texts, such as the summaries of one article.

Their words keep to the same places because they tell the same story, which is no leak.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cohlab.platform.corpus.leaks.cues import Stretch
from cohlab.platform.corpus.leaks.evidence import Document

_MAX_DOCUMENTS = 60  # more documents than this that are all alike come from a template, which is a leak
_SHARED_WORDS = 5  # versions share at least so many long words
_SHARED_SHARE = 0.4  # and at least this share of the shorter one's
_LONG_WORD = re.compile(r"[^\W\d_]{5,}")


class _Text(NamedTuple):
    """What a document says apart from the cue."""

    rest_of_sentence: str
    long_words: frozenset[str]

    def is_version_of(self, other: "_Text") -> bool:
        if len(self.rest_of_sentence.split()) > 2 and self.rest_of_sentence == other.rest_of_sentence:
            return True  # as with stories that continue one prompt
        shorter = min(len(self.long_words), len(other.long_words))
        return len(self.long_words & other.long_words) >= max(_SHARED_WORDS, _SHARED_SHARE * shorter)


def are_versions(documents: Sequence[Document], occurrences: Sequence[Stretch]) -> bool:
    """Say whether most of the documents, which have a cue at these occurrences, retell an earlier one."""
    if len(documents) > _MAX_DOCUMENTS:
        return False
    rests = {sentence: sentence[:start] + sentence[end:] for sentence, start, end in occurrences}
    texts = []
    for document in documents:
        rest = next((rests[sentence] for sentence in document if sentence in rests), "")
        without_cue = " ".join(rests.get(sentence, sentence) for sentence in document)
        texts.append(_Text(rest, frozenset(_LONG_WORD.findall(without_cue.lower()))))
    retellings = sum(any(map(text.is_version_of, texts[:index])) for index, text in enumerate(texts))
    return retellings > len(texts) * 2 / 3
