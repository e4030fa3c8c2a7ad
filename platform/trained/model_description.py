"""model.json, which says what the model in a folder is: its name, configuration, featurizer and code."""

from pathlib import Path
from typing import Any

from cohlab.platform.store.damage import require
from cohlab.platform.store.migrations.models import upgraded_description
from cohlab.platform.store.storage import check_format, read_json
from cohlab.platform.training.inventory import MODEL_REMEDY

FORMAT = 1
DESCRIPTION = "model.json"


def read_description(folder: Path) -> dict[str, Any]:
    """Return the description of the saved model in `folder`, in today's format."""
    require(folder, [DESCRIPTION], MODEL_REMEDY)
    description = read_json(folder / DESCRIPTION)
    check_format(f"The model at {folder}", description.get("format"), FORMAT)
    return upgraded_description(description)
