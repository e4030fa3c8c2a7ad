"""The hashes by which a saved model knows the documents that it has seen, without its corpus."""

from pathlib import Path

import numpy as np

from cohlab.platform.corpus.document_hashes import dev_hashes, pack_hashes, training_hashes, unpack_hashes
from cohlab.platform.corpus.pieces import Hashes
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.store.damage import reading
from cohlab.platform.store.migrations.models import upgraded_hashes
from cohlab.platform.training.inventory import MODEL_REMEDY

# Each file covers the model's ancestors too.
TRAINED_ON = "trained_on.npy"  # train
CHOSEN_ON = "chosen_on.npy"  # dev, by which its epoch and its hyperparameters were chosen


def write_seen_documents(corpus: Corpus, folder: Path) -> None:
    """Write both files into the folder of a model that was trained on `corpus`."""
    np.save(folder / TRAINED_ON, np.frombuffer(pack_hashes(training_hashes(corpus)), np.uint8))
    np.save(folder / CHOSEN_ON, np.frombuffer(pack_hashes(dev_hashes(corpus)), np.uint8))


def read_hashes(path: Path) -> Hashes:
    """Read one of the two files."""
    with reading(path, MODEL_REMEDY):
        return upgraded_hashes(np.load(path), unpack_hashes)
