"""What `runs=` lists: models, perhaps with decoding fields, and files of predictions, as `A,A:search=greedy,B.csv`."""

import os
import re
from collections.abc import Sequence

from cohlab.models.loading.registry import short_name
from cohlab.platform.config.grammar import parse, single_values
from cohlab.platform.evaluation.predictions import Predictions
from cohlab.platform.reports.labels import without_folders
from cohlab.platform.trained.trained_model import TrainedModel

_DECODING_FIELDS = re.compile(r"(:[\w.]+=[^:/]+)+$")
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
            systems.append(_open_model(entry))
    return systems


def name_of(system: System) -> str:
    """Return the name of the model or file, as a caption gives it."""
    return system.name if isinstance(system, Predictions) else short_name(system.job_record["model"])


def _names_a_file(entry: str) -> bool:
    """Tell whether an entry is meant as a file, even if it is misspelt."""
    path = os.path.expanduser(entry)
    if os.path.exists(path):
        return not os.path.isdir(path)
    return path.lower().endswith(_PREDICTION_SUFFIXES)


def _open_model(entry: str) -> tuple[str, TrainedModel]:
    """Return the label of an entry's row, such as "dcm (1a2b3c4d) search=greedy", and its model."""
    named = entry if os.path.isdir(entry) else _DECODING_FIELDS.sub("", entry)
    assignments = [word.removeprefix("model.") for word in entry[len(named) :].split(":")[1:]]
    decoding = {}
    for assignment in assignments:
        field, _, value = assignment.partition("=")
        decoding[field] = parse(field, value)
    model = TrainedModel(named, decoding=single_values(decoding))
    origin = model.folder.resolve().name if model.folder else named[:8]
    return " ".join([name_of(model), f"({origin})", *assignments]), model
