"""The hashes by which a saved model knows the documents that it has seen, without its corpus."""

from pathlib import Path

import numpy as np

from cohlab.platform.corpus.document_hashes import Hashes, dev_hashes, pack_hashes, training_hashes, unpack_hashes
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.store.damage import reading
from cohlab.platform.training.inventory import MODEL_REMEDY

TRAINED_ON = "trained_on.npy"  # train, and all that the model's ancestors were trained on
CHOSEN_ON = "chosen_on.npy"  # dev, by which its epoch and its hyperparameters were chosen
MARKS_OF_CORPUS = {TRAINED_ON: training_hashes, CHOSEN_ON: dev_hashes}


def write_seen(corpus: Corpus, folder: Path) -> None:
    """Write both files into the folder of a model that was trained on `corpus`."""
    for name, marks_of in MARKS_OF_CORPUS.items():
        np.save(folder / name, np.frombuffer(pack_hashes(marks_of(corpus)), np.uint8))


def read_seen(path: Path) -> Hashes:
    """Read one of the files. An export of an earlier release holds the hashes as they are, not packed into bytes."""
    with reading(path, MODEL_REMEDY):
        stored = np.load(path)
        return unpack_hashes(stored.tobytes()) if stored.dtype == np.uint8 else stored
