"""The models that `runs=` lists, each perhaps with decoding fields of its own, as in `A,B,B:search=greedy`."""

import os
import re

from cohlab.models.loading.registry import short_name
from cohlab.platform.config.grammar import parse, single_values
from cohlab.platform.trained.trained_model import TrainedModel

_DECODING_FIELDS = re.compile(r"(:[\w.]+=[^:/]+)+$")
_MOST_COMMAS = 8  # in the path of one folder


def split_entries(runs: str) -> list[str]:
    """Split the value of `runs=` at its commas, except for those in the name of a folder."""
    pieces = runs.removeprefix("[").removesuffix("]").split(",")
    entries = []
    while pieces:
        count = _pieces_in_first_entry(pieces)
        entries.append(",".join(pieces[:count]).strip())
        pieces = pieces[count:]
    return [entry for entry in entries if entry]


def _pieces_in_first_entry(pieces: list[str]) -> int:
    """Return the most of the first pieces that together name a folder, or else 1."""
    for count in range(min(len(pieces), _MOST_COMMAS + 1), 1, -1):
        path = _DECODING_FIELDS.sub("", ",".join(pieces[:count]))
        if os.path.isdir(os.path.expanduser(path)):
            return count
    return 1


def open_entry(entry: str) -> tuple[str, TrainedModel]:
    """Return the label of an entry's row, such as "dcm (1a2b3c4d) search=greedy", and its model."""
    named = entry if os.path.isdir(entry) else _DECODING_FIELDS.sub("", entry)
    assignments = [word.removeprefix("model.") for word in entry[len(named) :].split(":")[1:]]
    decoding = {}
    for assignment in assignments:
        field, _, value = assignment.partition("=")
        decoding[field] = parse(field, value)
    model = TrainedModel(named, decoding=single_values(decoding))
    origin = model.folder.resolve().name if model.folder else named[:8]
    return " ".join([short_name(model.job_record["model"]), f"({origin})", *assignments]), model
