"""Tokenize many sentences at once, with the same result as NLTK's word tokenizer.

Apart from the ends of a sentence, NLTK's rules never look past a space. So sentences are cut at spaces into *chunks*,
in Arrow, and each distinct chunk is tokenized once. NLTK itself sees only the chunks that Arrow cannot handle, and is
imported only if there are any.
"""

# ruff: noqa: RUF001

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# NLTK splits at < and >, so neither of these can be a real token.
PADDING, UNKNOWN = "<pad>", "<unk>"
# The longest sentence, and about the most that is sent in one call: NLTK gives up on a pattern that runs for seconds.
MAX_CHARACTERS = 100_000

# Quotes, contractions and runs of marks. Without them, NLTK only puts spaces around certain marks.
_CHUNK_NEEDS_NLTK = r"""["'`«»“”‘’„]|\.\.|--|[:,][:,]|(?i)cannot|g[iıİ]mme|gonna|gotta|lemme|wanna|[:,][^\x00-\x7f]"""
_MARK = r"([][(){}<>;@#$%&?!*\x{2012}-\x{2015}])"
_COLON_OR_COMMA = r"([:,])([^0-9]|$)"  # not within a number
# Quotes that NLTK treats differently at either end of a sentence, and a final period before closing marks.
_SENTENCE_NEEDS_NLTK = r"""^(?:''|""|"'')|'[A-Za-z]{1,2}'$|\.[])}>"'»”’ ]+$"""
_IRREGULAR_SPACE = r"^ | $|  |[\t-\r\x1c-\x1f\x85\p{Zl}\p{Zp}]|[^\P{Zs} ]"
# Chunks go to NLTK many to a call. This private-use character keeps them apart.
_SEPARATOR = "\ue000"


@dataclass(frozen=True)
class Tokens:
    """Sentences of tokens, as indices into a list of their distinct words."""

    words: pa.Array  # string
    sentences: pa.Array  # list<int32>; a blank sentence is the one word UNKNOWN

    def to_lists(self) -> list[list[str]]:
        """Return each sentence as a list of its words."""
        all_words = self.words.take(self.sentences.values)
        return pa.ListArray.from_arrays(self.sentences.offsets, all_words).to_pylist()


def tokenize(sentences: pa.Array | Sequence[str]) -> Tokens:
    """Return what `NLTKWordTokenizer` gives for each sentence, once each run of white space is a single space."""
    texts = sentences if isinstance(sentences, pa.Array) else pa.array(sentences, pa.string())
    texts = _with_single_spaces(pc.utf8_slice_codeunits(texts, 0, MAX_CHARACTERS))
    chunks = pc.split_pattern(_with_ends_tokenized(texts), " ")
    distinct_chunks = chunks.values.dictionary_encode()
    chunk_tokens = _tokenize_chunks(distinct_chunks.dictionary)
    distinct_words = chunk_tokens.values.dictionary_encode()
    # Give each occurrence of a chunk its words, and then join the chunks of each sentence.
    words_by_distinct_chunk = pa.ListArray.from_arrays(chunk_tokens.offsets, distinct_words.indices)
    words_by_chunk = words_by_distinct_chunk.take(distinct_chunks.indices)
    sentence_offsets = words_by_chunk.offsets.take(chunks.offsets)
    return Tokens(distinct_words.dictionary, pa.ListArray.from_arrays(sentence_offsets, words_by_chunk.values))


def offsets_of(sizes: NDArray[np.integer] | Sequence[int]) -> NDArray[np.int32]:
    """Return Arrow's list offsets for lists of these sizes."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)


@cache
def _nltk_tokenizer() -> Callable[[str], list[str]]:
    from nltk.tokenize import NLTKWordTokenizer  # takes seconds, as NLTK loads SciPy and scikit-learn

    return NLTKWordTokenizer().tokenize


def _with_single_spaces(texts: pa.Array) -> pa.Array:
    is_irregular = pc.match_substring_regex(texts, _IRREGULAR_SPACE)
    regular = [" ".join(text.split()) for text in texts.filter(is_irregular).to_pylist()]
    return pc.replace_with_mask(texts, is_irregular, pa.array(regular, pa.string()))


def _with_ends_tokenized(texts: pa.Array) -> pa.Array:
    """Apply NLTK's rules for the ends of a sentence, after which every chunk can be tokenized alone.

    Usually that is a space before the final period. A sentence with other ends goes to NLTK whole, and becomes a
    single finished chunk, in which a tab precedes each token.
    """
    needs_nltk = pc.or_(pc.match_substring_regex(texts, _SENTENCE_NEEDS_NLTK), pc.equal(texts, ""))
    finished_chunks = []
    for text in texts.filter(needs_nltk).to_pylist():
        tokens = _nltk_tokenizer()(text) if text else [UNKNOWN]
        finished_chunks.append("\t" + "\t".join(tokens))
    has_final_period = pc.and_not(pc.ends_with(texts, "."), pc.ends_with(texts, ".."))
    with_period_apart = pc.binary_replace_slice(texts, -1, np.iinfo(np.int32).max, " .")
    texts = pc.if_else(has_final_period, with_period_apart, texts)
    return pc.replace_with_mask(texts, needs_nltk, pa.array(finished_chunks, pa.string()))


def _tokenize_chunks(chunks: pa.Array) -> pa.Array:
    """Return a list of tokens for each chunk."""
    is_finished = pc.starts_with(chunks, "\t")
    spaced = pc.replace_substring_regex(chunks, _COLON_OR_COMMA, r" \1 \2")
    spaced = pc.replace_substring_regex(spaced, _MARK, r" \1 ")
    spaced = pc.if_else(is_finished, chunks, spaced)
    needs_nltk = pc.and_not(pc.match_substring_regex(chunks, _CHUNK_NEEDS_NLTK), is_finished)
    spaced_by_nltk = _space_with_nltk(chunks.filter(needs_nltk).to_pylist())
    spaced = pc.replace_with_mask(spaced, needs_nltk, pa.array(spaced_by_nltk, pa.string()))
    return _without_empty_strings(pc.ascii_split_whitespace(pc.ascii_trim_whitespace(spaced)))


def _space_with_nltk(chunks: list[str]) -> list[str]:
    """Return each chunk with spaces between the tokens that NLTK gives it in the middle of a sentence."""
    spaced: list[str] = []
    call_numbers = np.cumsum([len(chunk) for chunk in chunks]) // MAX_CHARACTERS
    for _, numbered_chunks in groupby(zip(call_numbers.tolist(), chunks, strict=True), key=lambda pair: pair[0]):
        batch = [chunk for _, chunk in numbered_chunks]
        nltk_tokenize = _nltk_tokenizer()
        if any(_SEPARATOR in chunk for chunk in batch):
            spaced += [" ".join(nltk_tokenize(f"x {chunk} x")[1:-1]) for chunk in batch]
        else:
            tokens = nltk_tokenize(f" {_SEPARATOR} ".join(["", *batch, ""]))
            spaced += " ".join(tokens).split(_SEPARATOR)[1:-1]
    return spaced


def _without_empty_strings(lists: pa.Array) -> pa.Array:
    is_kept = pc.not_equal(lists.values, "")
    kept_before = offsets_of(is_kept.to_numpy(zero_copy_only=False))
    return pa.ListArray.from_arrays(kept_before[lists.offsets.to_numpy()], lists.values.filter(is_kept))
