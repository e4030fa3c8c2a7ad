"""Upgrade a prepared corpus in memory."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from cohlab.platform.store.damage import flaws
from cohlab.platform.store.storage import read_json


def upgraded_manifest(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the manifest of the corpus in `folder`, with every key that today's manifests have.

    What was not recorded is None: `input`, `groups`, and the `warnings` of a corpus that was never searched for leaks.
    """
    upgraded = {"input": None, "groups": None, "warnings": None} | manifest
    upgraded["featurizer"] = upgraded_featurizer(manifest["featurizer"])
    warnings = warnings_file(folder)
    if upgraded["warnings"] is None and not flaws(warnings.parent, [warnings.name]):
        upgraded["warnings"] = read_json(warnings)
    return upgraded


def upgraded_featurizer(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the `featurizer` entry of a corpus or a model. The first release did not number its text rules."""
    return settings | {"text_rules": settings.get("text_rules", 1)}


def is_uncleaned(featurizer: dict[str, Any]) -> bool:
    """Return whether a corpus may hold position leaks, and near copies in two splits, as those of both releases may."""
    return bool(upgraded_featurizer(featurizer)["text_rules"] <= 2)


def upgraded_text(text: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return a split's table of text with today's `schema`. Neither release had `group` or `judgement`."""
    for column in schema:
        if column.name not in text.column_names:
            text = text.append_column(column, pa.nulls(len(text), column.type))
    return text


def upgraded_results(results: pa.Table) -> pa.Table:
    """Return a table of per-document results with a `group` column, which neither release had."""
    return upgraded_text(results, pa.schema({"group": pa.string()}))


def warnings_file(folder: Path) -> Path:
    """Return where the second release kept the leaks that it found in a corpus of the first."""
    return folder.parent / ".warnings" / f"{folder.name}.json"
