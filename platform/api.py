"""cohlab from Python: a function for each command, with the command's keys as keywords. See docs/reference.md.

`model.*` keys go in `params=`, and `data.*` keys in `data_options=`. Libraries are imported at the first call.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.platform.cli.caller_state import preserving_caller_state, unwinding_on_sigterm
from cohlab.platform.commands import run_command
from cohlab.platform.config.commands import COMMANDS, Command
from cohlab.platform.config.keywords import as_keys, as_plain_data, describe_keywords
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.store.interrupts import finishing_imports

if TYPE_CHECKING:
    from cohlab.platform.commands.ablate import AblateResult
    from cohlab.platform.commands.compare import CompareResult
    from cohlab.platform.commands.evaluate import EvaluateResult
    from cohlab.platform.commands.experiment import ExperimentResult
    from cohlab.platform.commands.explain import ExplainResult
    from cohlab.platform.commands.export import ExportResult
    from cohlab.platform.commands.prepare import PrepareResult
    from cohlab.platform.commands.reproduce import ReproduceResult
    from cohlab.platform.commands.stored import ListingResult, RemovalResult
    from cohlab.platform.commands.train import TrainResult
    from cohlab.platform.commands.tune import TuneResult
    from cohlab.platform.evaluation.report import report
    from cohlab.platform.reports.results import Lines
    from cohlab.platform.trained.predictor import Ordering, Predictor, Score

__all__ = [
    "Ordering",
    "Predictor",
    "RunFailed",
    "Score",
    "UserError",
    "ablate",
    "compare",
    "evaluate",
    "experiment",
    "explain",
    "export",
    "load",
    "order",
    "prepare",
    "report",
    "reproduce",
    "score",
    "stored",
    "train",
    "tune",
]

_LOCK = threading.RLock()
_IMPORTED_ON_USE = {  # their modules take seconds to import
    "Ordering": "cohlab.platform.trained.predictor",
    "Predictor": "cohlab.platform.trained.predictor",
    "Score": "cohlab.platform.trained.predictor",
    "report": "cohlab.platform.evaluation.report",
}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    with finishing_imports():
        return getattr(import_module(_IMPORTED_ON_USE[name]), name)


def prepare(data: Any = None, **keys: Any) -> "PrepareResult":
    """Turn a corpus into its cached, training-ready form."""
    return _call("prepare", data=data, **keys)


def train(model: Any = None, data: Any = None, **keys: Any) -> "TrainResult":
    """Train one configuration, and score it on dev and test."""
    return _call("train", model=model, data=data, **keys)


def tune(model: Any = None, data: Any = None, **keys: Any) -> "TuneResult":
    """Search a model's hyperparameters on dev, then score the winner on test."""
    return _call("tune", model=model, data=data, **keys)


def ablate(model: Any = None, data: Any = None, **keys: Any) -> "AblateResult":
    """Find which parts of a model matter, by how much, and how sure that is."""
    return _call("ablate", model=model, data=data, **keys)


def experiment(file: Any = None, out: Any = None, **keys: Any) -> "ExperimentResult":
    """Run a paper's experiments from one file, or from a dict of the same form, and write its tables and appendix."""
    return _call("experiment", file=file, out=out, **keys)


def compare(runs: Any = None, **keys: Any) -> "CompareResult":
    """Compare finished runs on the same documents."""
    return _call("compare", runs=runs, **keys)


def export(run: Any = None, to: Any = None, **keys: Any) -> "ExportResult":
    """Write a trained model as a folder that stands alone."""
    return _call("export", run=run, to=to, **keys)


def evaluate(run: Any = None, data: Any = None, **keys: Any) -> "EvaluateResult":
    """Score a trained model on a corpus."""
    return _call("evaluate", run=run, data=data, **keys)


def order(run: Any = None, input: Any = None, **keys: Any) -> "Lines[Ordering]":
    """Put the sentences of each text in order."""
    return _call("order", run=run, input=input, **keys)


def score(run: Any = None, input: Any = None, **keys: Any) -> "Lines[Score]":
    """Score how coherent each text is as given."""
    return _call("score", run=run, input=input, **keys)


def explain(run: Any = None, input: Any = None, **keys: Any) -> "ExplainResult":
    """Show what a trained model relies on, in an HTML page."""
    return _call("explain", run=run, input=input, **keys)


def reproduce(paper: str | None = None, **keys: Any) -> "ReproduceResult":
    """Run every row of a paper's table, and show the published scores beside ours."""
    return _call("reproduce", paper=paper, **keys)


def stored(kind: str | None = None, **keys: Any) -> "ListingResult | RemovalResult":
    """List what is stored, with sizes, or remove some of it."""
    return _call("stored", kind=kind, **keys)


def load(run_id: Any = None, *, model: Any = None, **changes: Any) -> "Predictor":
    """Return the model of a run, an exported folder or a result, ready to order, score and evaluate texts.

    `changes` are decoding fields such as `beam_width`. For a model of your own, `model_file=` names a file to run in
    place of its stored code, and `model_file="stored"` trusts the code that a model from elsewhere holds.

    `model=` in place of a run names a model that needs no training. `changes` may then be any of its fields.
    """
    if (run_id is None) == (model is None):
        raise UserError("Give either a run, or model= for a model that needs no training.")
    with _as_one_call(), preserving_caller_state("cohlab.platform.trained.trained_model"):
        from cohlab.platform.trained.trained_model import ModelWithoutRun, TrainedModel

        fields = as_plain_data(changes)
        if model is not None:
            return ModelWithoutRun(str(model), fields).predictor
        model_file = fields.pop("model_file", None)
        return TrainedModel(str(as_plain_data(run_id)), model_file, fields).predictor


@contextmanager
def _as_one_call() -> Iterator[None]:
    """Make the block safe to interrupt. Other threads' calls wait, since each borrows settings of the whole process."""
    with _LOCK, unwinding_on_sigterm(), finishing_imports():
        plugins.forget()  # a model's files may have been edited since the last call
        yield


@_as_one_call()
def _call(name: str, /, **keywords: Any) -> Any:
    """Turn Python's keywords into the keys of the command `name`, and run it."""
    command = COMMANDS[name]
    try:
        keys = as_keys(command.keys, keywords)
        texts = {key: keys.pop(key) for key in ("data.source", "input") if not isinstance(keys.get(key, ""), str)}
        command.keys.request(keys)  # a mistake shows before a library is imported, or any text is stored
        says_what_to_read = {"input", "data.source", "split"} & {*keys, *texts}
        if "input" in command.keys.options() and not says_what_to_read:  # the command line would read stdin
            raise UserError("input= is needed: a list of texts, a DataFrame or a path.")
        return _run(command, keys, texts)
    except UserError as error:
        _add_python_spelling(error)
        raise


def _add_python_spelling(error: UserError) -> None:
    """If the message names a `model.*` or `data.*` key, add how that is written in Python."""
    if key := re.search(r"\b(data|model)\.(\w+)=", str(error)):
        keyword = "params" if key[1] == "model" else "data_options"
        error.add_note(f"In Python, {key[0]} is written {keyword}={{'{key[2]}': ...}}.")


def _run(command: Command, keys: dict[str, Any], texts: dict[str, Any]) -> Any:
    """Run a command. `texts` holds the keys whose values are lists or tables of texts in place of paths."""
    from cohlab.platform.cli.progress import progress
    from cohlab.platform.reports.results import Lines

    with preserving_caller_state(f"cohlab.platform.commands.{command.name}"), ExitStack() as cleanup:
        if texts:
            keys = keys | _write_texts(texts, keys, cleanup)
        result = run_command(command.name, keys, progress)
        return Lines(result.all) if isinstance(result, Lines) else result  # computed before the input is removed


def _write_texts(texts: dict[str, Any], keys: dict[str, Any], cleanup: ExitStack) -> dict[str, str]:
    """Write texts to files, and return their paths by key. A corpus stays in the home, so that its run can find it."""
    from cohlab.platform.corpus import in_memory

    text_field = keys.get("data.text_field")
    possible_columns = [value for value in keys.values() if isinstance(value, str)]
    columns = (text_field, possible_columns, _further_columns(keys))
    paths = {}
    if "data.source" in texts:
        paths["data.source"] = in_memory.keep(texts["data.source"], *columns)
    if "input" in texts:
        scratch = Path(cleanup.enter_context(TemporaryDirectory()))
        paths["input"] = str(in_memory.write(texts["input"], scratch, *columns))
    return paths


def _further_columns(keys: dict[str, Any]) -> list[str]:
    """Return the columns that a table in memory must keep beside its text."""
    from cohlab.platform.corpus.reading.columns.fields import OTHER_TEXTS
    from cohlab.platform.corpus.reading.columns.split_columns import NO_SPLIT_FIELD

    columns = [keys[key] for key in ("data.rating", "data.group") if key in keys]
    if keys.get("data.split_field") not in (None, NO_SPLIT_FIELD):
        columns.append(keys["data.split_field"])
    if "data.rating" in keys:
        columns.append(OTHER_TEXTS)  # to tell whether the text that is scored is the one that was rated
    return columns


for _name in COMMANDS.keys() & __all__:  # for help() and a notebook's `?`
    globals()[_name].__doc__ = f"{globals()[_name].__doc__}\n\n{describe_keywords(COMMANDS[_name].keys)}"
