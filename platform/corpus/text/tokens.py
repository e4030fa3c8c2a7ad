"""NLTK's word tokens for many sentences at once.

Apart from the ends of a sentence, NLTK's rules never look past a space. So sentences are cut at spaces in
Arrow, each distinct chunk is tokenized once, and NLTK sees only the chunks that are more than a plain word.
"""

# ruff: noqa: RUF001

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# NLTK splits at < and >, so neither of these can be a real token.
PADDING, UNKNOWN = "<pad>", "<unk>"

# Without quotes, contractions or runs of marks, NLTK only sets certain marks apart.
_NEEDS_NLTK = r"""["'`«»“”‘’„]|\.\.|--|[:,][:,]|(?i)cannot|g[iıİ]mme|gonna|gotta|lemme|wanna|[:,][^\x00-\x7f]"""
_MARK = r"([][(){}<>;@#$%&?!*\x{2012}-\x{2015}])"
# Quotes that NLTK treats differently at either end of a sentence, and a final period before closing marks.
_ODD_ENDS = r"""^(?:''|""|"'')|'[A-Za-z]{1,2}'$|\.[])}>"'»”’ ]+$"""
_ODD_SPACE = r"^ | $|  |[\t-\r\x1c-\x1f\x85\p{Zl}\p{Zp}]|[^\P{Zs} ]"
# Chunks go to NLTK many to a call. This private-use character keeps them apart.
_FENCE = "\ue000"
# Of a sentence, and of the chunks sent in one call: NLTK gives up on a pattern that runs for seconds.
MAX_CHARACTERS = 100_000


@dataclass(frozen=True)
class Tokens:
    """Sentences of tokens, as indices into a list of their distinct words."""

    words: pa.Array  # string
    sentences: pa.Array  # list<int32>; a blank sentence is the one word UNKNOWN

    def to_lists(self) -> list[list[str]]:
        flat = self.words.take(self.sentences.values)
        return pa.ListArray.from_arrays(self.sentences.offsets, flat).to_pylist()


@cache
def _nltk() -> Callable[[str], list[str]]:
    """Importing NLTK loads all of it, SciPy and scikit-learn, which takes as long as torch. So the tokenizer's
    module is loaded under packages that have not been run, and they are then forgotten again.
    """
    bare = "nltk" not in sys.modules
    try:
        for package in ("nltk", "nltk.tokenize") if bare else ():
            spec = find_spec(package)
            assert spec
            sys.modules[package] = module_from_spec(spec)
        return import_module("nltk.tokenize.destructive").NLTKWordTokenizer().tokenize
    finally:
        for name in [name for name in list(sys.modules) if bare and name.partition(".")[0] == "nltk"]:
            del sys.modules[name]


def tokenize(sentences: pa.Array | Sequence[str]) -> Tokens:
    """What `NLTKWordTokenizer` gives for each sentence, once each run of white space is a single space."""
    text = sentences if isinstance(sentences, pa.Array) else pa.array(sentences, pa.string())
    text = pc.utf8_slice_codeunits(text, 0, MAX_CHARACTERS)
    odd = pc.match_substring_regex(text, _ODD_SPACE)
    spaced = [" ".join(each.split()) for each in text.filter(odd).to_pylist()]
    text = pc.replace_with_mask(text, odd, pa.array(spaced, pa.string()))
    whole = pc.or_(pc.match_substring_regex(text, _ODD_ENDS), pc.equal(text, ""))
    # A leading tab marks a chunk that is already in tokens, with tabs between them.
    done = ["\t" + "\t".join(_nltk()(each) if each else [UNKNOWN]) for each in text.filter(whole).to_pylist()]
    final_period = pc.and_not(pc.ends_with(text, "."), pc.ends_with(text, ".."))
    parted = pc.binary_replace_slice(text, -1, np.iinfo(np.int32).max, " .")
    text = pc.replace_with_mask(pc.if_else(final_period, parted, text), whole, pa.array(done, pa.string()))

    chunks = pc.split_pattern(text, " ")
    distinct = chunks.values.dictionary_encode()
    pieces = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(_spread(distinct.dictionary)))
    pieces = _without_blanks(pieces)
    words = pieces.values.dictionary_encode()
    by_chunk = pa.ListArray.from_arrays(pieces.offsets, words.indices).take(distinct.indices)
    return Tokens(words.dictionary, pa.ListArray.from_arrays(by_chunk.offsets.take(chunks.offsets), by_chunk.values))


def _spread(chunks: pa.Array) -> pa.Array:
    """Each chunk with white space between its tokens."""
    done = pc.starts_with(chunks, "\t")
    hard = pc.and_not(pc.match_substring_regex(chunks, _NEEDS_NLTK), done)
    spread = pc.replace_substring_regex(chunks, r"([:,])([^0-9]|$)", r" \1 \2")
    spread = pc.if_else(done, chunks, pc.replace_substring_regex(spread, _MARK, r" \1 "))
    return pc.replace_with_mask(spread, hard, pa.array(_by_nltk(chunks.filter(hard).to_pylist()), pa.string()))


def _by_nltk(chunks: list[str]) -> list[str]:
    """Tokenize chunks as in the middle of a sentence."""
    spread: list[str] = []
    calls = np.cumsum([len(each) for each in chunks]) // MAX_CHARACTERS
    for _, group in groupby(zip(calls.tolist(), chunks, strict=True), key=lambda pair: pair[0]):
        some = [chunk for _, chunk in group]
        if any(_FENCE in each for each in some):
            spread += [" ".join(_nltk()(f"x {each} x")[1:-1]) for each in some]
        else:
            spread += " ".join(_nltk()(f" {_FENCE} ".join(["", *some, ""]))).split(_FENCE)[1:-1]
    return spread


def _without_blanks(lists: pa.Array) -> pa.Array:
    keep = pc.not_equal(lists.values, "")
    kept_before = offsets_of(keep.to_numpy(zero_copy_only=False))
    return pa.ListArray.from_arrays(kept_before[lists.offsets.to_numpy()], lists.values.filter(keep))


def offsets_of(sizes: NDArray[np.integer] | Sequence[int]) -> NDArray[np.int32]:
    """Arrow's list offsets for lists of these sizes."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
