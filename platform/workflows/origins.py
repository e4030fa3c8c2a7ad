"""What a finished run was trained on, whether it is in MLflow or in an exported folder."""

from contextlib import suppress

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.corpus.marks import Marks, training_marks
from cohlab.platform.corpus.own_split import prepared_corpus
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.store.damage import reading
from cohlab.platform.tracking.exported import TRAINED_ON, ExportedRun
from cohlab.platform.tracking.saved_models import ModelRun


def own_corpus(run: ModelRun) -> Corpus | None:
    """The very corpus, prepared again if it has been removed and its input still gives it."""
    fingerprint = run.config()["corpus"]
    if not prepared_corpus(fingerprint):
        from cohlab.platform.execution.preparing import prepare

        with suppress(UserError):
            prepare(DataConfig.within(run.data_settings()))
    return prepared_corpus(fingerprint)


def trained_on(run: ModelRun) -> Marks | None:
    """None if that can no longer be known."""
    if isinstance(run, ExportedRun) and (path := run.folder / TRAINED_ON).exists():
        with reading(path, "Export the run again."):
            return np.load(path)
    return training_marks(corpus) if (corpus := own_corpus(run)) else None
