"""What `runs=` lists: models, perhaps with fields, and files of predictions, as `A,A:search=greedy,graph,B.csv`."""

import os
import re
from collections.abc import Sequence
from typing import Any

from cohlab.models.loading import plugins
from cohlab.models.loading.registry import model_names, short_name
from cohlab.platform.config.grammar import parse, single_values
from cohlab.platform.evaluation.predictions import Predictions
from cohlab.platform.reports.labels import without_folders
from cohlab.platform.trained.trained_model import ModelWithoutRun, TrainedModel

_DECODING_FIELDS = re.compile(r"(:[\w.]+=[^:/]+)+$")
_NEXT_FIELD = re.compile(r":(?=[\w.]+=)")
_MOST_COMMAS = 8  # in the path of one folder or file
_PREDICTION_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".txt")

System = TrainedModel | Predictions


def split_entries(runs: str) -> list[str]:
    """Split the value of `runs=` at its commas, except for those in the name of a folder or file."""
    pieces = runs.removeprefix("[").removesuffix("]").split(",")
    entries = []
    while pieces:
        count = _pieces_in_first_entry(pieces)
        entries.append(",".join(pieces[:count]).strip())
        pieces = pieces[count:]
    return [entry for entry in entries if entry]


def _pieces_in_first_entry(pieces: list[str]) -> int:
    """Return the most of the first pieces that together name a folder or file, or else 1."""
    for count in range(min(len(pieces), _MOST_COMMAS + 1), 1, -1):
        path = _DECODING_FIELDS.sub("", ",".join(pieces[:count]))
        if os.path.exists(os.path.expanduser(path)):
            return count
    return 1


def open_entries(entries: Sequence[str]) -> list[tuple[str, System]]:
    """Return the label of each entry's row, and its model or predictions. No label holds a whole path."""
    files = {entry: os.path.abspath(os.path.expanduser(entry)) for entry in entries if _names_a_file(entry)}
    file_labels = without_folders(files.values())
    systems: list[tuple[str, System]] = []
    for entry in entries:
        if entry in files:
            systems.append((file_labels[files[entry]], Predictions.read(entry)))
        else:
            systems.append(open_model(entry))
    return systems


def name_of(system: System) -> str:
    """Return the name of the model or file, as a caption gives it."""
    return system.name if isinstance(system, Predictions) else short_name(system.job_record["model"])


def _names_a_file(entry: str) -> bool:
    """Tell whether an entry is meant as a file, even if it is misspelt."""
    path = os.path.expanduser(entry)
    if _names_a_model(entry):
        return False
    if os.path.exists(path):
        return not os.path.isdir(path)
    return path.lower().endswith(_PREDICTION_SUFFIXES)


def _names_a_model(entry: str) -> bool:
    """Tell whether an entry is a model's name or Python file, rather than a run. A folder of that name comes first."""
    named = _NEXT_FIELD.split(entry)[0]
    if plugins.is_file(named):
        return not os.path.isdir(os.path.expanduser(named))
    return not os.path.exists(named) and named.lower() in (*model_names(), *plugins.entry_points())


def open_model(entry: str) -> tuple[str, TrainedModel]:
    """Return the label of an entry's row, such as "dcm (1a2b3c4d) search=greedy", and its model."""
    if _names_a_model(entry):
        named, *assignments = _NEXT_FIELD.split(entry)
        model: TrainedModel = ModelWithoutRun(named, _field_values(assignments))
        return " ".join([name_of(model), *map(_shown, assignments)]), model
    named = entry if os.path.isdir(entry) else _DECODING_FIELDS.sub("", entry)
    assignments = entry[len(named) :].split(":")[1:]
    model = TrainedModel(named, decoding=_field_values(assignments))
    origin = model.folder.resolve().name if model.folder else named[:8]
    return " ".join([name_of(model), f"({origin})", *map(_shown, assignments)]), model


def _field_values(assignments: Sequence[str]) -> dict[str, Any]:
    """Parse assignments such as `beam_width=1` or `model.beam_width=1`."""
    values = {}
    for assignment in assignments:
        field, _, value = assignment.removeprefix("model.").partition("=")
        values[field] = parse(field, value)
    return single_values(values)


def _shown(assignment: str) -> str:
    """Return an assignment as a label has it: without `model.`, and with only the last part of a path."""
    field, _, value = assignment.removeprefix("model.").partition("=")
    return f"{field}={os.path.basename(value.rstrip(os.sep))}"
