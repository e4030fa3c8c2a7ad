"""What the commands that use a trained model share: the model of a run, and a user's records."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.records import Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig, SplitConfig
from cohlab.platform.search.grammar import single_values
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.training.predictor import Predictor
from cohlab.platform.workflows.requests import Request


def open_model(request: Request[Any]) -> tuple[ModelRun, Predictor]:
    run = ModelRun(request.settings.run)
    return run, run.predictor(**single_values(request.model), model_file=request.settings.model)


def corpus_records(request: Request[Any], run: ModelRun) -> tuple[str, Iterator[Record]]:
    """The source that `data=` names, by default the run's own, and its records of `split=`."""
    from cohlab.platform.corpus.selection import split_records
    from cohlab.platform.execution.preparing import RayCluster

    data = ({} if request.data.get("source") else run.data_settings()) | {
        name: value for name, value in request.data.items() if name != "source" or value
    }
    reading = SplitConfig.within(data)
    source, split = data["source"], request.settings.split
    return source, records(source, reading) if split == "all" else split_records(source, reading, split, RayCluster())


def records(source: str, config: ReadConfig) -> Iterator[Record]:
    """Malformed records that `data.on_error=skip` passes over are counted on stderr."""
    if source == "-" and sys.stdin.isatty():
        logging.getLogger("cohlab").info("Reading the text from stdin; end it with Ctrl-D.")
    skipped: Counter[str] = Counter()
    for each in read_records(source, config):
        if isinstance(each, Skipped):
            skipped[each.reason] += 1
        else:
            yield each
    for reason, count in skipped.items():
        logging.getLogger("cohlab").warning(f"skipped {count:,}: {reason}")
