"""Measure the time and memory of `prepare` on 1,106,141 synthetic abstracts, on a tenth of them, and from the cache.

    python benchmarks/prepare_scale.py FOLDER [--documents N]

The abstracts are SYNTHETIC: real sentences of $COHLAB_DATA/arxiv, recombined. The corpus has the size of the
real one but no coherence beyond a sentence's usual place, and its vocabulary does not grow with it.
The CPU time that cannot spread over cores is the driver's. From it comes an ESTIMATE of the time on 64 cores.
FOLDER keeps the inputs and the prepared corpora. Linux only. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cohlab.platform.corpus.text.sentences import split_sentences
from cohlab.platform.corpus.text.tokens import offsets_of

# The targets
MOST_TIME_RATIO = 12
MOST_GIBIBYTES = 4
MOST_DRIVER_SHARE = 0.1
MOST_CACHED_SECONDS = 3

DOCUMENTS_PER_FILE = 50_000
# By default a smaller corpus gets more passes of word2vec, which would flatter the ratio.
SETTINGS = ["data.word2vec_passes=1"]


class Measurement(NamedTuple):
    """What one call of `prepare` took."""

    seconds: float
    peak_gibibytes: float
    driver_cpu_seconds: float
    main_thread_seconds: float  # a part of that; the driver's other threads mostly poll Ray, for as long as it runs
    ray_cpu_seconds: float  # of Ray's workers and services
    cached: bool


class Recombiner:
    """Makes abstracts in which each sentence comes from the same place in a random real abstract of that length."""

    def __init__(self, most_real_abstracts: int) -> None:
        files = sorted(Path(os.environ["COHLAB_DATA"], "arxiv").glob("train*.parquet"))
        real = pa.array(map(split_sentences, pq.read_table(files)["abstract"][:most_real_abstracts].to_pylist()))
        sizes = pc.list_value_length(real).to_numpy()
        has_common_size = np.bincount(sizes)[sizes] >= 20
        donors = np.flatnonzero((sizes > 1) & has_common_size)
        donors = donors[np.argsort(sizes[donors], kind="stable")]
        self.sentences = real.values
        self.sizes = sizes[donors]  # of the real abstracts that give sentences, in ascending order
        self.starts = real.offsets.to_numpy()[donors]  # where each of those begins in `sentences`
        self.random = np.random.default_rng(0)

    def abstracts(self, count: int) -> pa.Array:
        """Draw this many abstracts."""
        sizes = self.random.choice(self.sizes, count)
        offsets = offsets_of(sizes)
        # From here on, arrays have an entry for each new sentence.
        abstract_sizes = np.repeat(sizes, sizes)
        first_donors = np.searchsorted(self.sizes, abstract_sizes, "left")
        donor_ends = np.searchsorted(self.sizes, abstract_sizes, "right")
        donors = self.random.integers(first_donors, donor_ends)
        places = np.arange(len(donors)) - np.repeat(offsets[:-1], sizes)
        sentences = self.sentences.take(self.starts[donors] + places)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, sentences), " ")

    def write(self, documents: int, folder: Path) -> None:
        """Write this many abstracts as Parquet files in a new folder."""
        folder.mkdir(parents=True)
        for start in range(0, documents, DOCUMENTS_PER_FILE):
            ids = [f"synthetic-{number}" for number in range(start, min(start + DOCUMENTS_PER_FILE, documents))]
            table = pa.table({"id": ids, "abstract": self.abstracts(len(ids))})
            pq.write_table(table, folder / f"synthetic-{start:07}.parquet", row_group_size=10_000)


def read_kibibytes(path: Path) -> dict[str, int]:
    """Return the sizes that a file of /proc lists, by name."""
    rows = [line.split() for line in path.read_text().splitlines()]
    return {row[0].rstrip(":"): int(row[1]) for row in rows if row[-1] == "kB"}


def shared_kibibytes() -> int:
    """Return the shared memory in use on this machine, which is where Ray keeps its object store."""
    return read_kibibytes(Path("/proc/meminfo"))["Shmem"]


def session_members(session: int) -> list[int]:
    """Return the ids of a session's processes."""
    members = []
    for pid in psutil.pids():
        with suppress(OSError):  # the process has just ended
            if os.getsid(pid) == session:
                members.append(pid)
    return members


def gibibytes_of(pids: list[int], shared_before: int) -> float:
    """Return the memory of these processes (PSS), with all of Ray's object store whether it is mapped or not."""
    private = mapped_shared = 0
    for pid in pids:
        with suppress(OSError, KeyError):
            usage = read_kibibytes(Path(f"/proc/{pid}/smaps_rollup"))
            private += usage["Pss"] - usage["Pss_Shmem"]
            mapped_shared += usage["Pss_Shmem"]
    return (private + max(mapped_shared, shared_kibibytes() - shared_before)) / 2**20


def cpu_seconds_of(pids: list[int]) -> dict[int, float]:
    """Return the CPU time that each of these processes has used so far."""
    seconds = {}
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            times = psutil.Process(pid).cpu_times()
            seconds[pid] = times.user + times.system
    return seconds


def measure_prepare(data: Path, home: Path) -> Measurement:
    """Run `prepare` in a session of its own, and read its memory and CPU time every second."""
    command = [sys.executable, "-m", "platform.prepare", f"data={data}", "format=json", *SETTINGS]
    environment = os.environ | {"COHLAB_HOME": str(home)}
    shared_before = shared_kibibytes()
    peak = main_thread = 0.0
    cpu_seconds: dict[int, float] = {}
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, start_new_session=True) as process:
        while True:
            members = session_members(process.pid)
            peak = max(peak, gibibytes_of(members, shared_before))
            cpu_seconds |= cpu_seconds_of(members)
            with suppress(psutil.NoSuchProcess, StopIteration):
                thread = next(thread for thread in psutil.Process(process.pid).threads() if thread.id == process.pid)
                main_thread = thread.user_time + thread.system_time
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=1)
                break
    if process.returncode:
        raise SystemExit(f"prepare exited with {process.returncode}")
    seconds = time.perf_counter() - start
    driver = cpu_seconds.pop(process.pid)
    return Measurement(seconds, peak, driver, main_thread, sum(cpu_seconds.values()), json.loads(output)["cached"])


def main() -> None:
    """Write both corpora, prepare them, and judge the targets."""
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
    del recombiner  # to free its memory

    small = measure_prepare(tenth, home)
    large = measure_prepare(whole, home)
    again = measure_prepare(whole, home)
    assert (small.cached, large.cached, again.cached) == (False, False, True)
    ratio = large.seconds / small.seconds
    driver_share = large.driver_cpu_seconds / (large.driver_cpu_seconds + large.ray_cpu_seconds)
    print(f"synthetic abstracts, {os.cpu_count()} cores, one pass of word2vec included")
    for count, run in ((documents // 10, small), (documents, large)):
        driver = f"{run.driver_cpu_seconds:.0f} s ({run.main_thread_seconds:.0f} s in its main thread)"
        cpu_time = f"CPU time: driver {driver}, Ray {run.ray_cpu_seconds:.0f} s"
        print(f"{count:>10,} {run.seconds:7.1f} s {run.peak_gibibytes:5.2f} GiB; {cpu_time}")
    print(f"memory     {large.peak_gibibytes:7.2f} GiB (target: under {MOST_GIBIBYTES})")
    print(f"driver     {driver_share:7.1%} of the CPU time (target: under {MOST_DRIVER_SHARE:.0%})")
    print(f"64 cores   {large.driver_cpu_seconds + large.ray_cpu_seconds / 64:7.1f} s at best, by Amdahl's law")
    print(f"time ratio {ratio:7.1f} x (target: at most {MOST_TIME_RATIO})")
    print(f"again      {again.seconds:7.1f} s (target: under {MOST_CACHED_SECONDS})")
    train = ["env", f"COHLAB_HOME={home}", "cohlab", "train", "model=dcm", f"data={whole}", *SETTINGS]
    print("To train:", shlex.join(train))
    is_slow = ratio > MOST_TIME_RATIO or again.seconds >= MOST_CACHED_SECONDS
    if is_slow or large.peak_gibibytes >= MOST_GIBIBYTES or driver_share >= MOST_DRIVER_SHARE:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
