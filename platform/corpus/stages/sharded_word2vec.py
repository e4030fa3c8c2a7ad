"""Train gensim's CBOW on all of a cluster's cores, with the same result on any number of them.

The text is cut into shards, and the shards are taken in rounds. Each shard of a round is a Ray task that trains its own
copy of the model. The driver then combines their changes, and the next round starts from the result. The shards, the
rounds, the seeds and the order of every sum depend on the text alone.

Shapes: V words, E dimensions. The weights [2, V, E] are the model's input vectors and its output vectors.
"""

import logging
import math
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import ray
from gensim.models import Word2Vec
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from cohlab.platform.corpus.featurizer import UNKNOWN_ROW, vocabulary_rows
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.progress import ProgressLog
from cohlab.platform.corpus.stages.token_blocks import TokenBlock

log = logging.getLogger("cohlab")

Floats = NDArray[np.float32]

_END_OF_SENTENCE = 0  # the row of the padding, which no token has
_ROW = np.dtype(np.int32)
_SHARD_ROWS = 200_000  # about 0.3 s of training, which is ten times what it takes to send the weights
_MAX_ROUND_SHARDS = 64
_ROUND_GROWTH = 0.25  # a round has at most this share of the shards before it, as early training changes the most
# At this rate, half the passes give vectors as good as those of gensim's default rate, 0.025.
_LEARNING_RATE = 0.06
_LEAST_TOKENS_TRAINED = 25_000_000  # sets the default number of passes
# The logistic loss has a second derivative of about 0.1. An input vector meets it in 6 predictions at each occurrence,
# and an output vector in one.
_INPUT_CURVATURE = 0.5
_OUTPUT_CURVATURE = 0.1


def flat_rows(vocabulary: pa.Array, lowercase: bool, block: TokenBlock) -> bytes:
    """Return a block as `train_in_shards` reads it: each token's row of the vocabulary, and each sentence's end."""
    sentences = block.chosen_documents().flatten()
    rows = vocabulary_rows(block.words, vocabulary, lowercase)[sentences.flatten().to_numpy()]
    ends = pc.list_value_length(sentences).to_numpy().cumsum()
    return np.insert(rows, ends, _END_OF_SENTENCE).astype(_ROW).tobytes()


def train_in_shards(text_file: Path, frequencies: list[int], config: DataConfig) -> Floats:
    """Train on a file of `flat_rows`, and return a vector for each word of `frequencies`. Ray must be running."""
    rows = text_file.stat().st_size // _ROW.itemsize
    passes = config.word2vec_passes or math.ceil(_LEAST_TOKENS_TRAINED / rows)
    shards_per_pass = math.ceil(rows / _SHARD_ROWS)
    cuts = [rows * shard // shards_per_pass for shard in range(shards_per_pass + 1)]
    shards = list(pairwise(cuts)) * passes
    log.info(f"Training word2vec: {len(frequencies):,} words, {len(shards):,} shards, passes: {passes}")

    model = Word2Vec(
        vector_size=config.dimensions, alpha=_LEARNING_RATE, min_count=1, sorted_vocab=0, workers=1, seed=0
    )
    model.build_vocab_from_freq(
        dict(enumerate(frequencies))
    )  # gensim mixes up int keys and indices, so both start at 0
    input_updates, output_updates = _updates_per_pass(model, frequencies) / shards_per_pass
    progress = ProgressLog("shards", len(shards))
    with threadpool_limits(1, "blas"):  # more threads may add in another order
        for numbers in rounds(len(shards)):
            first_rate, last_rate = (_rate_at(number / len(shards)) for number in (numbers.start, numbers.stop))
            shared_model = ray.put(model)
            tasks = deque(
                _train_shard.remote(shared_model, _read_rows(text_file, *shards[number]), number, first_rate, last_rate)
                for number in numbers
            )
            changes = np.zeros((2, *model.syn1neg.shape), np.float32)
            while tasks:  # in order, and so that Ray can free each result once it is added
                changes += ray.get(tasks.popleft())
                progress.advance(1)

            rate = (first_rate + last_rate) / 2
            input_curvature = rate * _INPUT_CURVATURE * _second_moment(model.syn1neg, output_updates)
            output_curvature = rate * _OUTPUT_CURVATURE * _second_moment(model.wv.vectors, input_updates)
            model.wv.vectors += as_if_in_turn(changes[0], len(numbers), input_updates, input_curvature)
            model.syn1neg += as_if_in_turn(changes[1], len(numbers), output_updates, output_curvature)
    return model.wv.vectors


def rounds(shards: int) -> Iterator[range]:
    """Yield the numbers of each round's shards."""
    start = 0
    while start < shards:
        size = min(max(int(start * _ROUND_GROWTH), 1), _MAX_ROUND_SHARDS, shards - start)
        yield range(start, start + size)
        start += size


def as_if_in_turn(summed_changes: Floats, shards: int, updates: Floats, curvature: Floats) -> Floats:
    """Return the change [V, E] that the shards would have made one after another, from their sum side by side.

    A rare word moves only a little way in each shard, so its changes add up. A frequent word reaches the same optimum
    in every shard, so the sum would overshoot and the mean is right. And one word can be in both cases at once, as
    the loss is steep in some directions and flat in others.

    Take the loss to be quadratic. `curvature` [E, E] is its Hessian for one update, times the learning rate, and
    `updates` [V] says how often a shard updates each word. Along an eigenvector with eigenvalue h, n updates cover
    1 - exp(-nh) of the way to the optimum. So do each of S shards side by side, while in turn they cover 1 - exp(-Snh).
    """
    eigenvalues, directions = np.linalg.eigh(curvature)
    exponents = np.outer(updates, eigenvalues).clip(min=1e-9)  # [V, E]
    scale = np.expm1(-shards * exponents) / (shards * np.expm1(-exponents))
    return (summed_changes @ directions * scale) @ directions.T


@ray.remote(num_cpus=1)
def _train_shard(model: Word2Vec, rows: NDArray[np.int32], seed: int, first_rate: float, last_rate: float) -> Floats:
    """Train a copy of the model on a shard, and return the change in its weights."""
    before = (model.wv.vectors, model.syn1neg)  # read-only, in Ray's object store
    weights = np.stack(before)
    model.wv.vectors, model.syn1neg = weights
    model.random = np.random.RandomState(seed)
    tokens = (rows - (UNKNOWN_ROW + 1)).tolist()  # an unknown word becomes -1, which gensim skips
    ends = np.flatnonzero(rows == _END_OF_SENTENCE).tolist()
    sentences = [tokens[start + 1 : stop] for start, stop in pairwise([-1, *ends, len(tokens)])]
    model.train(sentences, total_examples=len(sentences), epochs=1, start_alpha=first_rate, end_alpha=last_rate)
    weights[0] -= before[0]
    weights[1] -= before[1]
    return weights


def _read_rows(text_file: Path, start: int, stop: int) -> NDArray[np.int32]:
    return np.fromfile(text_file, _ROW, count=stop - start, offset=start * _ROW.itemsize)


def _rate_at(share_done: float) -> float:
    """Return the learning rate, which falls linearly to gensim's floor."""
    return max(_LEARNING_RATE * (1 - share_done), 1e-4)


def _updates_per_pass(model: Word2Vec, frequencies: list[int]) -> Floats:
    """Return how often a pass is expected to update each input vector and each output vector: [2, V]."""
    occurrences = np.array(frequencies) * (model.wv.expandos["sample_int"] / 2**32)  # gensim skips frequent words
    share_of_negatives = np.diff(model.cum_table, prepend=0) / model.cum_table[-1]
    as_negative = model.negative * occurrences.sum() * share_of_negatives
    return np.stack([occurrences, occurrences + as_negative]).astype(np.float32)


def _second_moment(vectors: Floats, updates: Floats) -> Floats:
    """Return the mean outer product [E, E] of the vectors, with each counted as often as it is updated."""
    return (vectors.T * (updates / updates.sum())) @ vectors
