"""The sizes up to which a corpus is small: once it is tokenized, one process prepares it, without Ray.

Word vectors are trained in shards only above all three. Those differ from the vectors of one process, so a change to
any of these needs a new `_SHARDS_VERSION` in pipeline.py.
"""

from cohlab.platform.corpus.reading import Source

SMALL_INPUT_BYTES = 8 << 20  # even compressed, this holds about `SMALL_TRAIN_TOKENS` at most
SMALL_TRAIN_DOCUMENTS = 30_000
SMALL_TRAIN_TOKENS = 6_000_000


def may_be_large(source: Source, limit: int | None) -> bool:
    """Tell, without reading the input, whether train can be large. The corpus's key depends on the answer."""
    if limit is not None and limit <= SMALL_TRAIN_DOCUMENTS:
        return False
    return sum(part.size for part in source.parts) > SMALL_INPUT_BYTES
