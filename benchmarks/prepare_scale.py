"""`prepare` on 1,106,141 synthetic abstracts against a tenth of them: time, memory, and the second call.

    python benchmarks/prepare_scale.py FOLDER [--documents N]

The abstracts are SYNTHETIC: real sentences of $COHLAB_DATA/arxiv, recombined. The corpus has the size of the
real one but no coherence beyond a sentence's usual place, and its vocabulary does not grow with it.
FOLDER keeps the inputs and the prepared corpora. Linux only. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cohlab.platform.corpus.text.sentences import split_sentences
from cohlab.platform.corpus.text.tokens import offsets_of

TIME_RATIO, GIBIBYTES, SECOND_CALL_SECONDS = 12, 8, 3
DOCUMENTS_A_FILE = 50_000
# By default a smaller corpus gets more passes, which would flatter the ratio.
SETTINGS = ["data.word2vec_passes=1"]


class Recombiner:
    """Each sentence comes from the same place in a different real abstract of the same length."""

    def __init__(self, at_most: int) -> None:
        files = sorted(Path(os.environ["COHLAB_DATA"], "arxiv").glob("train*.parquet"))
        real = pa.array(map(split_sentences, pq.read_table(files)["abstract"][:at_most].to_pylist()))
        sizes = pc.list_value_length(real).to_numpy()
        usable = np.flatnonzero((sizes > 1) & (np.bincount(sizes)[sizes] >= 20))
        usable = usable[np.argsort(sizes[usable], kind="stable")]
        self.sentences, self.sizes, self.starts = real.values, sizes[usable], real.offsets.to_numpy()[usable]
        self.random = np.random.default_rng(0)

    def abstracts(self, count: int) -> pa.Array:
        sizes = self.random.choice(self.sizes, count)
        offsets, wanted = offsets_of(sizes), np.repeat(sizes, sizes)
        donors = self.random.integers(*(np.searchsorted(self.sizes, wanted, side) for side in ("left", "right")))
        places = np.arange(len(wanted)) - np.repeat(offsets[:-1], sizes)
        chosen = self.sentences.take(self.starts[donors] + places)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, chosen), " ")

    def write(self, documents: int, folder: Path) -> None:
        folder.mkdir(parents=True)
        for start in range(0, documents, DOCUMENTS_A_FILE):
            ids = [f"synthetic-{number}" for number in range(start, min(start + DOCUMENTS_A_FILE, documents))]
            table = pa.table({"id": ids, "abstract": self.abstracts(len(ids))})
            pq.write_table(table, folder / f"synthetic-{start:07}.parquet", row_group_size=10_000)


def kibibytes(path: Path) -> dict[str, int]:
    lines = (each.split() for each in path.read_text().splitlines())
    return {each[0].rstrip(":"): int(each[1]) for each in lines if each[-1] == "kB"}


def memory(session: int, shared_before: int) -> float:
    """GiB of the session's processes (PSS), with all of Ray's object store whether it is mapped or not."""
    private = shared = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, KeyError):  # the process has just ended
            if os.getsid(int(process.name)) == session:
                usage = kibibytes(process / "smaps_rollup")
                private, shared = private + usage["Pss"] - usage["Pss_Shmem"], shared + usage["Pss_Shmem"]
    return (private + max(shared, kibibytes(Path("/proc/meminfo"))["Shmem"] - shared_before)) / 2**20


def run_prepare(data: Path, home: Path) -> tuple[float, float, bool]:
    """Seconds, peak GiB, and whether the corpus was cached."""
    command = [sys.executable, "-m", "platform.prepare", f"data={data}", "format=json", *SETTINGS]
    shared_before, start, peak = kibibytes(Path("/proc/meminfo"))["Shmem"], time.perf_counter(), 0.0
    environment = os.environ | {"COHLAB_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, start_new_session=True) as process:
        while True:
            peak = max(peak, memory(process.pid, shared_before))
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=0.5)
                break
    if process.returncode:
        raise SystemExit(f"prepare exited with {process.returncode}")
    return time.perf_counter() - start, peak, json.loads(output)["cached"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder; it takes about 7 GB")
    parser.add_argument("--documents", type=int, default=1_106_141)
    arguments = parser.parse_args()
    folder, documents = arguments.folder.resolve(), arguments.documents
    if folder.exists() and any(folder.iterdir()):
        parser.error(f"{folder} is not empty")
    tenth, whole, home = folder / "synthetic-tenth", folder / "synthetic", folder / "home"
    recombiner = Recombiner(documents)
    recombiner.write(documents // 10, tenth)
    recombiner.write(documents, whole)
    del recombiner

    small, large, again = (run_prepare(each, home) for each in (tenth, whole, whole))
    assert (small[2], large[2], again[2]) == (False, False, True)
    print(f"synthetic abstracts, {os.cpu_count()} cores, one pass of word2vec included")
    print(f"{documents // 10:>10,} {small[0]:7.1f} s {small[1]:5.2f} GiB")
    print(f"{documents:>10,} {large[0]:7.1f} s {large[1]:5.2f} GiB (target: at most {GIBIBYTES})")
    print(f"time ratio {large[0] / small[0]:7.1f} x (target: at most {TIME_RATIO})")
    print(f"again      {again[0]:7.1f} s (target: under {SECOND_CALL_SECONDS})")
    print(f"To train: COHLAB_HOME={home} python -m platform.train model=dcm data={whole}", *SETTINGS)
    raise SystemExit(large[0] > TIME_RATIO * small[0] or large[1] > GIBIBYTES or again[0] >= SECOND_CALL_SECONDS)


if __name__ == "__main__":
    main()
