"""From raw abstracts to stored token ids: `prepare` against Ray Data calling NLTK row by row.

    python benchmarks/prepare_speed.py [--documents N]

Both read the Parquet files of $COHLAB_DATA/arxiv on the same cores, and both times include starting Ray.
word2vec, which the plain pipeline does not do, is timed apart. The leak guard reads a sample of fixed size,
so its share falls as the corpus grows. Exits 1 if either target is missed.
"""

import argparse
import logging
import os
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import cohlab.platform.store  # noqa: F401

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

TARGET = 6
GUARD_SHARE = 0.05
DEFAULTS = DataConfig()


def plain(files: list[Path], punkt: PunktSentenceTokenizer, output: Path) -> None:
    words = NLTKWordTokenizer()

    def tokenize(batch: pa.Table) -> pa.Table:
        split = [punkt.tokenize(abstract) for abstract in batch["abstract"].to_pylist()]
        tokens = [[[word.lower() for word in words.tokenize(each)] for each in row] for row in split]
        return pa.table({"id": batch["id"], "sentences": split, "tokens": tokens})

    def encode(batch: pa.Table) -> pa.Table:
        ids = [
            [[rows.get(word, 1) for word in sentence[: DEFAULTS.max_tokens]] for sentence in document]
            for document in batch["tokens"].to_pylist()
        ]
        return batch.drop_columns("tokens").append_column("ids", pa.array(ids))

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    with ray_session():
        ray.data.DataContext.get_current().enable_progress_bars = False
        # Cut evenly first, so that every core has work to the end.
        blocks = 8 * int(ray.cluster_resources()["CPU"])
        raw = ray.data.read_parquet([str(each) for each in files]).repartition(blocks).materialize()
        tokenized = raw.map_batches(tokenize, batch_size=500, batch_format="pyarrow").materialize()
        counts: Counter[str] = Counter()
        for batch in tokenized.iter_batches(batch_size=20_000, batch_format="pyarrow"):
            found = pc.value_counts(pc.list_flatten(batch["tokens"], recursive=True))
            counts.update(dict(zip(*(each.to_pylist() for each in found.flatten()), strict=True)))
        rows = {word: row for row, (word, _) in enumerate(counts.most_common(DEFAULTS.max_words), 2)}
        tokenized.map_batches(encode, batch_size=2000, batch_format="pyarrow").write_parquet(str(output))


def timed(function: Callable[..., Any], seconds: dict[str, float], name: str) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        seconds[name] = time.perf_counter() - start
        return result

    return run


def sample(files: list[Path], documents: int, folder: Path) -> list[Path]:
    folder.mkdir()
    for file in files:
        pq.write_table(pq.read_table(file).slice(0, documents // len(files)), folder / file.name)
    return sorted(folder.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, help="about this many instead of all")
    arguments = parser.parse_args()
    files = sorted(Path(os.environ["COHLAB_DATA"], "arxiv").glob("*.parquet"))
    seconds: dict[str, float] = {}
    with TemporaryDirectory() as scratch:
        os.environ["COHLAB_HOME"] = scratch
        if arguments.documents:
            files = sample(files, arguments.documents, Path(scratch, "sample"))
        documents = sum(pq.read_metadata(each).num_rows for each in files)
        # Punkt learns its abbreviations from the corpus, off the clock, so nothing is downloaded.
        punkt = PunktSentenceTokenizer(" ".join(pq.read_table(files[-1])["abstract"][:2000].to_pylist()))
        with (
            patch.object(assembly, "train_word2vec", timed(assembly.train_word2vec, seconds, "word2vec")),
            patch.object(assembly, "check_prepared", timed(assembly.check_prepared, seconds, "guard")),
            patch.object(tokenized_input, "find_removal", timed(tokenized_input.find_removal, seconds, "first look")),
            patch.object(assembly, "assemble", timed(assembly.assemble, seconds, "second stage")),
        ):
            corpus = timed(prepare, seconds, "prepare")(DataConfig(source=str(files[0].parent))).corpus
        warnings = corpus.warnings
        timed(plain, seconds, "plain")(files, punkt, Path(scratch, "plain"))
        stored = sum(pq.read_metadata(each).num_rows for each in Path(scratch, "plain").glob("*.parquet"))
        assert stored == documents, f"the plain pipeline stored {stored} of {documents}"

    ours = seconds["prepare"] - seconds["word2vec"]
    print(f"{documents:,} abstracts, {os.cpu_count()} cores")
    print(f"plain pipeline                  {seconds['plain']:7.1f} s")
    print(f"prepare, without word2vec       {ours:7.1f} s")
    print(f"  start Ray, split, tokenize    {seconds['prepare'] - seconds['second stage']:7.1f} s")
    print(f"    of which the leak guard     {seconds['first look']:7.2f} s")
    print(f"  splits, vocabulary, ids       {seconds['second stage'] - seconds['word2vec']:7.1f} s")
    print(f"    of which the leak guard     {seconds['guard']:7.2f} s, warnings: {len(warnings)}")
    print(f"word2vec                        {seconds['word2vec']:7.1f} s")
    print(f"speed-up                        {seconds['plain'] / ours:7.1f} x (target: at least {TARGET})")
    share = (seconds["first look"] + seconds["guard"]) / ours
    print(f"the guard's share               {share:9.1%} (target: at most {GUARD_SHARE:.0%})")
    raise SystemExit(seconds["plain"] / ours < TARGET or share > GUARD_SHARE)


if __name__ == "__main__":
    main()
