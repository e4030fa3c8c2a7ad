"""cohlab from Python: a function for each command, with the command's keys as keywords. See docs/reference.md.

`model.*` keys go in `params=`, and `data.*` keys in `data_options=`. Libraries load at the first call.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.platform.commands import run_command
from cohlab.platform.config.commands import COMMANDS, Command
from cohlab.platform.config.keywords import as_keys, as_plain_data, describe_keywords
from cohlab.platform.store.failure import RunFailed

if TYPE_CHECKING:
    from cohlab.platform.commands.ablate import AblateResult
    from cohlab.platform.commands.compare import CompareResult
    from cohlab.platform.commands.evaluate import EvaluateResult
    from cohlab.platform.commands.explain import ExplainResult
    from cohlab.platform.commands.export import ExportResult
    from cohlab.platform.commands.prepare import PrepareResult
    from cohlab.platform.commands.reproduce import ReproduceResult
    from cohlab.platform.commands.stored import ListingResult, RemovalResult
    from cohlab.platform.commands.train import TrainResult
    from cohlab.platform.commands.tune import TuneResult
    from cohlab.platform.evaluation.report import report
    from cohlab.platform.reports.results import Lines
    from cohlab.platform.training.predictor import Ordering, Predictor, Score

__all__ = [
    "Ordering",
    "Predictor",
    "RunFailed",
    "Score",
    "UserError",
    "ablate",
    "compare",
    "evaluate",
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
_LATE = dict.fromkeys(("Ordering", "Predictor", "Score"), "training.predictor") | {"report": "evaluation.report"}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return resolve_name(f"cohlab.platform.{_LATE[name]}:{name}")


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


def load(run_id: Any, **changes: Any) -> "Predictor":
    """The model of a run or a result. `changes` are decoding fields such as `beam_width`, or `model_file`.

    `model_file="stored"` trusts the code that a model from elsewhere holds.
    """
    from cohlab.platform.cli.hosting import preserving_caller_state

    with _turn(), preserving_caller_state("cohlab.platform.trained.exported"):
        from cohlab.platform.trained.exported import open_run

        return open_run(str(as_plain_data(run_id))).predictor(**as_plain_data(changes))


@contextmanager
def _turn() -> Iterator[None]:
    """One call at a time, since each borrows settings of the whole process."""
    with _LOCK:
        plugins.forget()  # a model's files may have been edited since the last call
        yield


@_turn()
def _call(name: str, /, **keywords: Any) -> Any:
    command = COMMANDS[name]
    try:
        given = as_keys(command.keys, keywords)
        held = {key: given.pop(key) for key in ("data.source", "input") if not isinstance(given.get(key, ""), str)}
        command.keys.request(given)  # a mistake shows before a library loads, or any text is stored
        if "input" in command.keys.options() and not {"input", "data.source", "split"} & {*given, *held}:
            raise UserError("input= is needed: a list of texts, a DataFrame or a path.")
        return _run(command, given, held)
    except UserError as error:
        if found := re.search(r"\b(data|model)\.(\w+)=", str(error)):
            group = "params" if found[1] == "model" else "data_options"
            error.add_note(f"In Python, {found[0]} is written {group}={{'{found[2]}': ...}}.")
        raise


def _run(command: Command, given: dict[str, Any], held: dict[str, Any]) -> Any:
    """`held` are the keys whose values are the texts themselves."""
    from cohlab.platform.cli.hosting import preserving_caller_state
    from cohlab.platform.cli.progress import progress
    from cohlab.platform.reports.results import Lines

    with preserving_caller_state(f"cohlab.platform.commands.{command.name}"), ExitStack() as stack:
        if held:
            from cohlab.platform.corpus import in_memory

            named = [each for each in given.values() if isinstance(each, str)]
            columns = given.get("data.text_field"), named, _further_columns(given)
        if "data.source" in held:
            given["data.source"] = in_memory.keep(held["data.source"], *columns)
        if "input" in held:
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            given["input"] = str(in_memory.write(held["input"], scratch, *columns))
        result = run_command(command.name, given, progress)
        return Lines(result.all) if isinstance(result, Lines) else result


def _further_columns(given: dict[str, Any]) -> list[str]:
    """Return the columns that a table in memory must keep beside its text."""
    from cohlab.platform.corpus.reading.fields import OTHER_TEXTS
    from cohlab.platform.corpus.reading.split_columns import NO_SPLIT_FIELD

    columns = [given[key] for key in ("rating", "data.group") if key in given]
    if given.get("data.split_field") not in (None, NO_SPLIT_FIELD):
        columns.append(given["data.split_field"])
    if "rating" in given:
        columns.append(OTHER_TEXTS)  # to tell whether the text that is scored is the one that was rated
    return columns


for _name in COMMANDS.keys() & __all__:  # for help() and a notebook's `?`
    globals()[_name].__doc__ = f"{globals()[_name].__doc__}\n\n{describe_keywords(COMMANDS[_name].keys)}"
