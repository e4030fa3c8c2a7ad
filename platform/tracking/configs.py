"""The configuration that a run's model was trained with."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cohlab.platform.runtime.storage import read_json
from cohlab.platform.tracking.saved_models import ModelRun


def logged_config(run: ModelRun) -> dict[str, Any]:
    """The job's identity, with its decoding fields as they were set."""
    with TemporaryDirectory() as scratch:
        return read_json(Path(run.client.download_artifacts(run.id, "config.json", scratch)))
