"""What the commands that use a trained model share: the model of a run, and a user's records."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.featurizer import has_earlier_rules
from cohlab.platform.corpus.own_split import prepared_corpus, prepared_records
from cohlab.platform.corpus.reading import locate, read_records
from cohlab.platform.corpus.records import SPLITS, Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig, SplitConfig
from cohlab.platform.store.storage import home
from cohlab.platform.tracking.exported import open_run
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.training.predictor import Predictor
from cohlab.platform.workflows.requests import Request


def open_model(request: Request[Any]) -> tuple[ModelRun, Predictor]:
    run, decoding = open_run(request.settings.run), request.model
    if decoding:  # Hydra loads only if there is a value to read
        from cohlab.platform.search.grammar import single_values

        decoding = single_values(decoding)
    return run, run.predictor(**decoding, model_file=request.settings.model)


def corpus_settings(request: Request[Any], run: ModelRun) -> dict[str, Any]:
    """The `data.*` values: those that were given, over the run's own unless `data=` names other data."""
    given = {name: value for name, value in request.data.items() if name != "source" or value}
    return ({} if request.data.get("source") else run.data_settings()) | given


def is_held_out(request: Request[Any], run: ModelRun) -> bool:
    """Whether `corpus_records` gives the dev or test of the very corpus that the run was trained on."""
    own = not any(request.data.values()) and request.settings.split in ("dev", "test")
    return own and prepared_corpus(run.config()["corpus"]) is not None


def corpus_records(request: Request[Any], run: ModelRun) -> tuple[str, Iterator[Record]]:
    """The source that `data=` names, by default the run's own, and its records of `split=`."""
    data = corpus_settings(request, run)
    reading = SplitConfig.within(data)
    source, split = data["source"], request.settings.split
    if not any(request.data.values()) and (own := _prepared_records(run, source, split)):
        return source, own
    if split == "all":
        return source, records(source, reading)
    from cohlab.platform.corpus.selection import records_as_trained, split_records
    from cohlab.platform.execution.preparing import RayCluster

    stored = records_as_trained(run.config()["corpus"], run.data_settings() | data, split)
    return source, stored or split_records(source, reading, split, RayCluster())


def training_warnings(run: ModelRun, model: Predictor) -> list[str]:
    """Those of the corpus that the model was trained on."""
    if not has_earlier_rules(model.featurizer.settings):
        return model.warnings
    if corpus := prepared_corpus(run.config()["corpus"]):
        from cohlab.platform.corpus.earlier import warnings_of

        return warnings_of(corpus)
    gone = (
        "The model's corpus was prepared by an earlier cohlab and is no longer stored, so it cannot be checked. "
        "Today's rules may divide the same input otherwise, and put training documents into test. Train again."
    )
    return [*model.warnings, gone]


def _prepared_records(run: ModelRun, source: str, split: Any) -> Iterator[Record] | None:
    """A run's prepared corpus has all of its dev and test. Of the rest it may lack some, so the input is first."""
    corpus = prepared_corpus(run.config()["corpus"])
    if corpus and split in ("dev", "test"):
        return prepared_records(corpus, split)
    try:
        locate(source)
    except UserError as error:
        if not corpus:
            raise UserError(
                f"{error} It is the run's own data, and {home()} has no whole corpus prepared from it. "
                "Say where it is now with data=."
            ) from error
        logging.getLogger("cohlab").warning(f"{error} The documents of the run's prepared corpus stand in for it.")
        return prepared_records(corpus, *(SPLITS if split == "all" else [split]))
    return None


def records(
    source: str, config: ReadConfig, further: tuple[str, ...] = (), skipped: Counter[str] | None = None
) -> Iterator[Record]:
    """Malformed records that `data.on_error=skip` passes over are counted on stderr, and in `skipped`."""
    if source == "-" and sys.stdin.isatty():
        logging.getLogger("cohlab").info("Reading the text from stdin; end it with Ctrl-D.")
    skipped = Counter() if skipped is None else skipped
    for each in read_records(source, config, further):
        if isinstance(each, Skipped):
            skipped[each.reason] += 1
        else:
            yield each
    for reason, count in skipped.items():
        logging.getLogger("cohlab").warning(f"skipped {count:,}: {reason}")
