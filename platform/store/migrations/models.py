"""Upgrade a saved or exported model in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohlab.platform.store.migrations.corpora import upgraded_featurizer


def upgraded_description(description: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a `model.json`, with every key that today's models have.

    What was not recorded is None: `input`, and the `files` that a user's `code` opens. A user's model of the first
    release has no `code` at all, only the path of its file and that file's hash, `source`.
    """
    upgraded: dict[str, Any] = {"input": None, "warnings": []} | _upgraded_network(description)
    upgraded["featurizer"] = upgraded_featurizer(description["featurizer"])
    return upgraded


def _upgraded_network(description: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the keys that a model and its base both have."""
    upgraded = dict(description)
    if description["config"].get("pretrained") and not description.get("revisions"):
        # Only the first release recorded no revisions. It summed a sentence up by its first word piece, even with a
        # causal language model, and the weights were trained to that.
        upgraded["first_piece"] = True
    if "code" in description:
        upgraded["code"] = {"files": None, "unstored_packages": {}} | description["code"]
    if "base" in description:
        upgraded["base"] = _upgraded_network(description["base"])
    return upgraded


def upgraded_job_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return the content of the `config.json` that is logged with a model. The first release had no fine-tuning."""
    return {"lineage": None} | record


def upgraded_hashes(stored: NDArray[Any], unpack: Callable[[bytes], NDArray[Any]]) -> NDArray[Any]:
    """Return the document hashes in a model's file. The second release did not pack them into bytes."""
    return unpack(stored.tobytes()) if stored.dtype == np.uint8 else stored
