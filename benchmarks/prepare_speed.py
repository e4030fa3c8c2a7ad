"""Time the way from raw abstracts to stored token ids: `prepare` against Ray Data calling NLTK row by row.

    python benchmarks/prepare_speed.py [--documents N]

Both read the Parquet files of $COHLAB_DATA/arxiv on the same cores, and both times include starting Ray.
word2vec, which the plain pipeline does not do, is timed apart. The search for position leaks reads a sample of
fixed size, so its share falls as the corpus grows. Exits 1 if either target is missed.
"""

import argparse
import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cohlab.platform.store  # noqa: F401 (first, since it sets Ray's variables)

# isort: split
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import ray.data
from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages import assembly, tokenized_input
from cohlab.platform.execution.preparing import prepare
from cohlab.platform.execution.session import ray_session

# The targets
LEAST_SPEED_UP = 6
MOST_LEAK_SHARE = 0.05

UNKNOWN_WORD, FIRST_WORD = 1, 2  # token ids
DEFAULTS = DataConfig()


class Stopwatch:
    """Adds up the time of named steps."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        """Time a block, or, as a decorator, every call of a function."""
        start = time.perf_counter()
        yield
        self.seconds[step] = self.seconds.get(step, 0) + time.perf_counter() - start


def run_plain_pipeline(files: list[Path], punkt: PunktSentenceTokenizer, output: Path) -> None:
    """Split, tokenize, count and encode the abstracts as one would first write it, and store them in `output`."""
    tokenizer = NLTKWordTokenizer()
    word_ids: dict[str, int] = {}  # filled between the two passes

    def words_of(sentence: str) -> list[str]:
        return [word.lower() for word in tokenizer.tokenize(sentence)]

    def ids_of(words: list[str]) -> list[int]:
        return [word_ids.get(word, UNKNOWN_WORD) for word in words[: DEFAULTS.max_tokens]]

    def tokenize(batch: pa.Table) -> pa.Table:
        documents = [punkt.tokenize(abstract) for abstract in batch["abstract"].to_pylist()]
        tokens = [list(map(words_of, sentences)) for sentences in documents]
        return pa.table({"id": batch["id"], "sentences": documents, "tokens": tokens})

    def encode(batch: pa.Table) -> pa.Table:
        ids = [list(map(ids_of, document)) for document in batch["tokens"].to_pylist()]
        return batch.drop_columns("tokens").append_column("ids", pa.array(ids))

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    with ray_session():
        ray.data.DataContext.get_current().enable_progress_bars = False
        # Cut evenly first, so that every core has work to the end.
        blocks = 8 * int(ray.cluster_resources()["CPU"])
        raw = ray.data.read_parquet([str(file) for file in files]).repartition(blocks).materialize()
        tokenized = raw.map_batches(tokenize, batch_size=500, batch_format="pyarrow").materialize()
        counts: Counter[str] = Counter()
        for batch in tokenized.iter_batches(batch_size=20_000, batch_format="pyarrow"):
            words, occurrences = pc.value_counts(pc.list_flatten(batch["tokens"], recursive=True)).flatten()
            counts.update(dict(zip(words.to_pylist(), occurrences.to_pylist(), strict=True)))
        for word_id, (word, _) in enumerate(counts.most_common(DEFAULTS.max_words), FIRST_WORD):
            word_ids[word] = word_id
        tokenized.map_batches(encode, batch_size=2000, batch_format="pyarrow").write_parquet(str(output))


def run_prepare(folder: Path, stopwatch: Stopwatch) -> None:
    """Prepare the corpus in `folder`, and time the whole and some of its steps."""
    with (
        patch.object(tokenized_input, "find_removal", stopwatch.timing("find leaks")(tokenized_input.find_removal)),
        patch.object(assembly, "assemble", stopwatch.timing("second stage")(assembly.assemble)),
        patch.object(assembly, "train_word2vec", stopwatch.timing("word2vec")(assembly.train_word2vec)),
        patch.object(assembly, "check_prepared", stopwatch.timing("check leaks")(assembly.check_prepared)),
        stopwatch.timing("prepare"),
    ):
        corpus = prepare(DataConfig(source=str(folder))).corpus
    for warning in corpus.warnings:
        print(f"Warning: {warning}")


def count_rows(files: list[Path]) -> int:
    """Return the number of rows in these Parquet files."""
    return sum(pq.read_metadata(file).num_rows for file in files)


def write_sample(files: list[Path], documents: int, folder: Path) -> list[Path]:
    """Copy the first rows of each file into a new folder, about this many in all, and return the new files."""
    folder.mkdir()
    for file in files:
        pq.write_table(pq.read_table(file).slice(0, documents // len(files)), folder / file.name)
    return sorted(folder.iterdir())


def main() -> None:
    """Run both pipelines in a temporary home, and judge the targets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, help="about this many instead of all")
    arguments = parser.parse_args()
    files = sorted(Path(os.environ["COHLAB_DATA"], "arxiv").glob("*.parquet"))
    stopwatch = Stopwatch()
    with TemporaryDirectory() as scratch:
        os.environ["COHLAB_HOME"] = scratch
        if arguments.documents:
            files = write_sample(files, arguments.documents, Path(scratch, "sample"))
        documents = count_rows(files)
        # Punkt learns its abbreviations from the corpus, off the clock, so nothing is downloaded.
        punkt = PunktSentenceTokenizer(" ".join(pq.read_table(files[-1])["abstract"][:2000].to_pylist()))
        run_prepare(files[0].parent, stopwatch)
        output = Path(scratch, "plain")
        with stopwatch.timing("plain"):
            run_plain_pipeline(files, punkt, output)
        stored = count_rows(list(output.glob("*.parquet")))
        assert stored == documents, f"the plain pipeline stored {stored} of {documents}"

    seconds = stopwatch.seconds
    without_word2vec = seconds["prepare"] - seconds["word2vec"]
    speed_up = seconds["plain"] / without_word2vec
    leak_share = (seconds["find leaks"] + seconds["check leaks"]) / without_word2vec
    print(f"{documents:,} abstracts, {os.cpu_count()} cores")
    print(f"plain pipeline                  {seconds['plain']:7.1f} s")
    print(f"prepare, without word2vec       {without_word2vec:7.1f} s")
    print(f"  start Ray, split, tokenize    {seconds['prepare'] - seconds['second stage']:7.1f} s")
    print(f"    of which finding leaks      {seconds['find leaks']:7.2f} s")
    print(f"  splits, vocabulary, ids       {seconds['second stage'] - seconds['word2vec']:7.1f} s")
    print(f"    of which checking for leaks {seconds['check leaks']:7.2f} s")
    print(f"word2vec                        {seconds['word2vec']:7.1f} s")
    print(f"speed-up                        {speed_up:7.1f} x (target: at least {LEAST_SPEED_UP})")
    print(f"share spent on leaks            {leak_share:9.1%} (target: at most {MOST_LEAK_SHARE:.0%})")
    if speed_up < LEAST_SPEED_UP or leak_share > MOST_LEAK_SHARE:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
