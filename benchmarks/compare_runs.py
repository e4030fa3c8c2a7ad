"""Markdown rows for trained runs with 95% intervals, and each one's gain over the first on the same documents.

    python benchmarks/compare_runs.py RUN...            # the test split of the first run's corpus
    python benchmarks/compare_runs.py --data FILE... -- RUN...

A run after the first may change decoding fields, as RUN,search=greedy.
With --data, all documents of those files are scored, but for any that opens or ends as one of the run's corpus does.
Intervals resample documents; they say nothing of other seeds.
"""

import argparse
import re

import numpy as np
from scipy.stats import bootstrap

from cohlab.platform.api import load
from cohlab.platform.corpus.featurizer import sentences_of
from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.selection import split_records
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.execution.preparing import RayCluster
from cohlab.platform.search.grammar import parse
from cohlab.platform.tracking.saved_models import ModelRun


def ends(text):
    letters = re.sub("[^a-z]", "", (text if isinstance(text, str) else " ".join(text)).lower())
    return {letters[:60], letters[-60:]}


def unseen(files, corpus):
    seen = {end for record in read_records(corpus, ReadConfig()) for end in ends(record.text)}
    for record in (each for file in files for each in read_records(file, ReadConfig())):
        if not ends(record.text) & seen:
            seen |= ends(record.text)
            yield sentences_of(record)


def cell(values, sign=""):
    if not values.any():
        return ""
    low, high = bootstrap((values,), np.mean, n_resamples=2000, method="percentile", rng=0).confidence_interval
    return f"{values.mean():{sign}.3f} [{low:{sign}.3f}, {high:{sign}.3f}]"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", nargs="+")
    parser.add_argument("runs", nargs="+")
    given = parser.parse_args()
    corpus = ModelRun(given.runs[0]).data_settings()["source"]
    texts = list(
        unseen(given.data, corpus) if given.data else split_records(corpus, ReadConfig(), "test", RayCluster())
    )
    print("| model | documents | tau | PMR | gain in tau | gain in PMR |")
    first = None
    for run in given.runs:
        run_id, *changes = run.split(",")
        predictor = load(run_id, **{key: parse(key, text) for key, text in (each.split("=") for each in changes)})
        results = predictor.evaluate(texts)
        taus = results.column("tau")[np.argsort(results.column("row"))]
        scores = np.stack([taus, taus > 1 - 1e-9])
        first = scores if first is None else first
        cells = [*map(cell, scores), *(cell(each, "+") for each in scores - first)]
        print(f"| `{' '.join([predictor.name, *changes])}` | {len(results):,} |", " | ".join(cells), "|", flush=True)
